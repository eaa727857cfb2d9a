// Any bytes, taken as a Hudi log file or as a delete block's content, are read or refused as damaged.

#include <headrace/error.hpp>

#include "formats/avro/avro_columns.hpp"
#include "hudi/faults.hpp"
#include "hudi/format/deletes.hpp"
#include "hudi/format/log_blocks.hpp"

namespace {

void read_block(const headrace::hudi::LogBlock& block) {
    if (block.type == headrace::hudi::LogBlock::deletes) (void)headrace::hudi::read_deletes(block.content);
    if (block.type != headrace::hudi::LogBlock::avro) return;
    const headrace::hudi::AvroType::Pointer record = headrace::hudi::parse_avro_schema(block.schema);
    headrace::hudi::AvroColumns columns(*record, {"id", "body"});
    headrace::hudi::each_avro_record(block, [&](std::string_view datum) { columns.append(datum); });
    (void)columns.finish();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-identifier-naming)
    const std::string_view bytes(reinterpret_cast<const char*>(data), size);
    try {
        for (const headrace::hudi::LogBlock& block : headrace::hudi::read_log_blocks(bytes)) read_block(block);
        (void)headrace::hudi::read_deletes(bytes);
    } catch (const headrace::hudi::Damaged&) {
        return 0;
    } catch (const headrace::Error&) {
        return 0;
    }
    return 0;
}
