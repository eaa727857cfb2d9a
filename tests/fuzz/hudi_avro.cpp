// Any bytes, taken as a timeline's file, as properties, or as a schema with a datum after the first line break, are
// read or refused as damaged.

#include <headrace/error.hpp>

#include "formats/avro/avro_columns.hpp"
#include "formats/avro/json.hpp"
#include "hudi/faults.hpp"
#include "hudi/format/properties.hpp"

namespace {

template <class Read>
void read_or_refuse(Read read) {
    try {
        (void)read();
    } catch (const headrace::hudi::Damaged&) {
        return;
    } catch (const headrace::Error&) {
        return;
    }
}

void read_columns(const headrace::hudi::AvroType& record, std::string_view datum) {
    std::vector<std::string> names;
    for (const headrace::hudi::AvroType::Member& field : record.members) names.push_back(field.name);
    headrace::hudi::AvroColumns columns(record, names);
    columns.append(datum);
    (void)columns.finish();
    for (const headrace::hudi::AvroType::Member& field : record.members) (void)headrace::hudi::defaults_of(field, 2);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-identifier-naming)
    const std::string_view bytes(reinterpret_cast<const char*>(data), size);
    read_or_refuse([&] { return headrace::hudi::read_metadata(bytes); });
    read_or_refuse([&] { return headrace::hudi::parse_properties(bytes); });
    read_or_refuse([&] {
        const headrace::hudi::AvroType::Pointer type =
            headrace::hudi::parse_avro_schema(bytes.substr(0, bytes.find('\n')));
        const std::string_view datum = bytes.substr(bytes.find('\n') + 1);
        read_or_refuse([&] { return headrace::hudi::read_avro_datum(*type, datum); });
        read_columns(*type, datum);
    });
    return 0;
}
