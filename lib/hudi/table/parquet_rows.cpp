#include "hudi/table/parquet_rows.hpp"

#include <arrow/io/memory.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>
#include <parquet/schema.h>

#include "hudi/faults.hpp"

#include "headrace/parquet.hpp"

namespace headrace::hudi {
namespace {

/// Each read of S3 is a request.
constexpr std::size_t remote_block_bytes = std::size_t{4} << 20;

}  // namespace

ParquetRows::ParquetRows(const Storage& storage, const std::string& path, const std::vector<std::string>& fields)
    : file_(storage.open(path)) {
    open(&storage, path, fields);
}

ParquetRows::ParquetRows(std::string_view bytes, const std::string& name, const std::vector<std::string>& fields)
    : file_(std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(bytes))) {
    open(nullptr, name, fields);
}

void ParquetRows::open(const Storage* storage, const std::string& name, const std::vector<std::string>& fields) {
    ParquetInput input{.name = name, .size = static_cast<std::uint64_t>(file_->GetSize().ValueOr(0))};
    input.read = [file = file_, storage, name](std::uint64_t offset, std::span<char> into) {
        const auto count = file->ReadAt(static_cast<std::int64_t>(offset), std::ssize(into), into.data());
        if (count.ok() && *count == std::ssize(into)) return;
        const std::string why = count.ok() ? "it has become shorter" : count.status().message();
        storage != nullptr ? storage->fail(name, why) : refuse(name + " cannot be read: " + why);
    };
    if (storage != nullptr && storage->is_remote()) input.block_bytes = remote_block_bytes;
    input.fields = fields;
    source_ = read_parquet_input(std::move(input));
    source_->open({});
}

std::optional<Batch> ParquetRows::next() {
    while (split_ || (split_ = source_->next_split({}))) {
        if (std::optional<Chunk> chunk = split_({})) return std::move(chunk->batches.front());
        split_ = {};
    }
    return std::nullopt;
}

std::string ParquetRows::time_unit(const std::string& field) {
    if (!units_) {
        units_.emplace();
        const std::shared_ptr<parquet::FileMetaData> footer = parquet::ReadMetaData(file_);
        const parquet::schema::GroupNode& columns = *footer->schema()->group_node();
        for (int i = 0; i < columns.field_count(); ++i) {
            const parquet::LogicalType& type = *columns.field(i)->logical_type();
            if (!type.is_timestamp()) continue;
            using Unit = parquet::LogicalType::TimeUnit;
            const Unit::unit unit = static_cast<const parquet::TimestampLogicalType&>(type).time_unit();
            (*units_)[columns.field(i)->name()] =
                unit == Unit::MILLIS ? "millis" : (unit == Unit::MICROS ? "micros" : "nanos");
        }
    }
    return (*units_)[field];
}

}  // namespace headrace::hudi
