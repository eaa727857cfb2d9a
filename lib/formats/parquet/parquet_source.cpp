#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>
#include <fmt/format.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/exception.h>
#include <parquet/metadata.h>
#include <parquet/page_index.h>

#include <algorithm>
#include <map>

#include "base/require.hpp"
#include "data/arrow/geo_metadata.hpp"
#include "data/arrow/pandas_index.hpp"
#include "formats/parquet/arrow_file.hpp"
#include "formats/parquet/flat_column.hpp"
#include "formats/parquet/float_lists.hpp"
#include "formats/parquet/spark_calendar.hpp"
#include "headrace/arrow.hpp"
#include "headrace/files.hpp"
#include "headrace/parquet.hpp"

namespace headrace {
namespace {

// Labels know a batch by its first row, so batches must have these sizes in every release.
constexpr std::int64_t batch_bytes = 512 << 10;
constexpr std::int64_t most_batch_rows = 4096;

constexpr std::int64_t most_buffered_bytes = 32 << 20;
constexpr std::size_t remote_block_bytes = std::size_t{4} << 20;

struct ParquetFile {
    std::shared_ptr<const ParquetInput> input;
    std::optional<RangeIndex> index{};
    std::vector<bool> used{};  ///< For each wanted field, whether its values are read. Empty is all.

    [[nodiscard]] bool wants(const std::string& field) const {
        return input->fields.empty() || std::ranges::find(input->fields, field) != input->fields.end();
    }
};

template <class Call>
auto reading(const ParquetFile& file, Call call) {
    try {
        return call();
    } catch (const parquet::ParquetException& error) {
        const std::string_view why = error.what();
        throw Error(ErrorCode::input,
                    fmt::format("{} cannot be read as Parquet: {}", file.input->name, why.substr(0, why.find('\n'))));
    }
}

template <class T>
T value_of(arrow::Result<T> result) {
    if (!result.ok()) throw parquet::ParquetException(result.status().message());
    return std::move(result).ValueUnsafe();
}

void check(const arrow::Status& status) {
    if (!status.ok()) throw parquet::ParquetException(status.message());
}

std::unique_ptr<parquet::arrow::FileReader> open_reader(const ParquetFile& file,
                                                        std::shared_ptr<parquet::FileMetaData> metadata,
                                                        std::int64_t batch_rows) {
    // Arrow's own allocator takes, and clears, tens of megabytes for each thread.
    arrow::MemoryPool* memory = arrow::system_memory_pool();
    parquet::ReaderProperties pages(memory);
    // Page by page, so that memory does not follow the size of a row group.
    pages.enable_buffered_stream();
    // Each column has a buffer of its own.
    const std::int64_t share = most_buffered_bytes / std::max(metadata ? metadata->num_columns() : 1, 1);
    pages.set_buffer_size(
        std::min(static_cast<std::int64_t>(file.input->block_bytes), std::max<std::int64_t>(share, 64 << 10)));
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties arrays;
    arrays.set_pre_buffer(false);
    arrays.set_smallest_decimal_enabled(true);
    arrays.set_batch_size(batch_rows);
    arrays.set_arrow_extensions_enabled(true);
    arrays.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
    parquet::arrow::FileReaderBuilder builder;
    check(builder.Open(arrow_file_of(file.input), pages, std::move(metadata)));
    return value_of(builder.memory_pool(memory)->properties(arrays)->Build());
}

/// Metadata as Arrow's C interface lays it out: the count of pairs, and then each text after its length.
constexpr const char* interval_extension = "\1\0\0\0\24\0\0\0ARROW:extension:name\20\0\0\0parquet.interval";

/// Arrow reads INT96, which holds instants, as times without a zone, and intervals and an enum's labels as bytes.
void restate(ArrowSchema& exported, const parquet::arrow::SchemaField& field, const parquet::SchemaDescriptor& file) {
    if (field.is_leaf()) {
        const parquet::ColumnDescriptor& column = *file.Column(field.column_index);
        const std::string_view format = exported.format;
        if (column.physical_type() == parquet::Type::INT96 && format == "tsu:") exported.format = "tsu:UTC";
        if (column.logical_type()->is_enum() && format == "z") exported.format = "u";
        if (column.logical_type()->is_interval()) exported.metadata = interval_extension;
    }
    for (std::size_t i = 0; i < field.children.size() && std::cmp_less(i, exported.n_children); ++i)
        restate(*exported.children[i], field.children[i], file);
}

using SchemaFields = std::vector<const parquet::arrow::SchemaField*>;

/// An exported schema, released when it goes.
struct Exported {
    Exported(const SchemaFields& fields, const parquet::arrow::FileReader& reader) {
        arrow::FieldVector types;
        for (const auto* field : fields) types.push_back(field->field);
        check(arrow::ExportSchema(arrow::Schema(std::move(types)), &schema));
        for (std::size_t i = 0; i < fields.size(); ++i)
            restate(*schema.children[i], *fields[i], *reader.manifest().descr);
        // This is how DuckDB names its own Arrow data, by which its infinite times are recognised.
        if (reader.parquet_reader()->metadata()->created_by().starts_with("DuckDB"))
            schema.name = "duckdb_query_result";
    }
    Exported(const Exported&) = delete;
    Exported& operator=(const Exported&) = delete;
    ~Exported() { schema.release(&schema); }
    ArrowSchema schema{};
};

SchemaFields wanted_fields(const ParquetFile& file, const parquet::arrow::FileReader& reader) {
    SchemaFields fields;
    for (const parquet::arrow::SchemaField& field : reader.manifest().schema_fields) {
        if (file.wants(field.field->name())) fields.push_back(&field);
    }
    if (fields.empty() && !reader.manifest().schema_fields.empty())
        throw parquet::ParquetException("it has none of the fields asked for");
    return fields;
}

bool has_utc_times(const parquet::arrow::SchemaField& field, const parquet::SchemaDescriptor& file) {
    if (!field.is_leaf()) return has_utc_times(field.children.at(0), file);
    const parquet::LogicalType& logical = *file.Column(field.column_index)->logical_type();
    return logical.is_time() && static_cast<const parquet::TimeLogicalType&>(logical).is_adjusted_to_utc();
}

std::string key_value(const parquet::FileMetaData& metadata, std::string_view key) {
    const auto& keys = metadata.key_value_metadata();
    return keys && keys->Contains(key) ? value_of(keys->Get(key)) : "";
}

/// GeoParquet describes its columns in the file's metadata. Parquet has since gained two types of its own for them.
std::optional<Geometry> geometry_of(const parquet::arrow::SchemaField& field, const parquet::FileMetaData& metadata) {
    if (auto described = interchange::geoparquet_geometry(key_value(metadata, "geo"), field.field->name()))
        return described;
    const parquet::LogicalType& logical = *metadata.schema()->Column(field.column_index)->logical_type();
    if (!logical.is_geometry() && !logical.is_geography()) return std::nullopt;
    std::string crs = logical.is_geometry() ? static_cast<const parquet::GeometryLogicalType&>(logical).crs()
                                            : static_cast<const parquet::GeographyLogicalType&>(logical).crs();
    if (crs.empty()) crs = "OGC:CRS84";
    if (constexpr std::string_view elsewhere = "projjson:"; crs.starts_with(elsewhere))
        crs = key_value(metadata, crs.substr(elsewhere.size()));
    return Geometry{.srid = interchange::srid_of(crs), .spherical = logical.is_geography()};
}

Schema schema_of(const ParquetFile& file, const parquet::arrow::FileReader& reader) {
    const SchemaFields stored = wanted_fields(file, reader);
    std::vector<Field> fields = from_arrow(Exported(stored, reader).schema).fields();
    // Arrow's times of day have no zone, yet its writer long marked them all as UTC.
    const bool by_arrow = reader.parquet_reader()->metadata()->created_by().starts_with("parquet-cpp");
    for (std::size_t i = 0; i < fields.size(); ++i) {
        Field& field = fields[i];
        if (field.type == Type(Kind::bytes) && !field.geometry)
            field.geometry = geometry_of(*stored[i], *reader.parquet_reader()->metadata());
        if (field.type.kind != Kind::time || !has_utc_times(*stored[i], *reader.manifest().descr)) continue;
        field.zone = "UTC";
        if (!by_arrow) field.declared = field.type.list ? "time with time zone[]" : "time with time zone";
    }
    return Schema(std::move(fields), Match::by_name);
}

void add_leaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
    if (field.is_leaf()) leaves.push_back(field.column_index);
    for (const parquet::arrow::SchemaField& child : field.children) add_leaves(child, leaves);
}

/// Those between the last part of the last row group and the footer.
std::uint64_t unused_bytes_of(const parquet::FileMetaData& metadata, std::uint64_t file_size) {
    std::int64_t end = 4;
    const auto group = metadata.num_row_groups() > 0 ? metadata.RowGroup(metadata.num_row_groups() - 1) : nullptr;
    for (int i = 0; group && i < group->num_columns(); ++i) {
        const auto column = group->ColumnChunk(i);
        const bool has_dictionary = column->has_dictionary_page() && column->dictionary_page_offset() > 0;
        const std::int64_t start = has_dictionary ? column->dictionary_page_offset() : column->data_page_offset();
        end = std::max({end, start + column->total_compressed_size(),
                        column->bloom_filter_offset().value_or(0) + column->bloom_filter_length().value_or(0)});
        if (const auto index = column->GetOffsetIndexLocation()) end = std::max(end, index->offset + index->length);
    }
    return file_size - std::min(file_size, static_cast<std::uint64_t>(end) + metadata.size() + 8);
}

struct RowGroup {
    int index = 0;
    std::uint64_t first_line = 0;
    std::uint64_t rows = 0;
    std::uint64_t bytes = 0;
    std::uint64_t batch_rows = 0;
};

std::string split_name(std::uint64_t line) {
    return fmt::format("{:015}", line);
}

/// Gives the rows of one split of a file as chunks, in order. One lane uses it.
class RowGroupReader {
public:
    RowGroupReader(ParquetFile file, std::shared_ptr<parquet::FileMetaData> metadata, const RowGroup& group,
                   bool checkpoints)
        : file_(std::move(file)),
          metadata_(std::move(metadata)),
          group_(group),
          calendar_(*metadata_),
          checkpoints_(checkpoints) {}

    std::optional<Chunk> next() {
        if (rows_read_ == group_.rows) return std::nullopt;
        return reading(file_, [&] {
            if (!reader_) open();
            return chunk_of(completed(read(std::min(group_.batch_rows, group_.rows - rows_read_))));
        });
    }

private:
    void open() {
        reader_ = open_reader(file_, metadata_, static_cast<std::int64_t>(group_.batch_rows));
        schema_ = schema_of(file_, *reader_);
        pages_ = reader_->parquet_reader()->RowGroup(group_.index);
        std::vector<int> other_leaves;
        for (const parquet::arrow::SchemaField* field : wanted_fields(file_, *reader_)) {
            const Field& wanted = schema_[flat_.size()];
            if (!file_.used.empty() && !file_.used[flat_.size()]) {
                flat_.emplace_back([type = wanted.type](std::size_t rows) {
                    ColumnBuilder one(type);
                    one.append_absent();
                    return one.finish().take(std::vector<std::uint32_t>(rows));
                });
                continue;
            }
            // Text with a type of its own, such as DuckDB's BIT, is not stored as it is read.
            const bool as_stored = field->is_leaf() && !wanted.looks_like && wanted.declared.empty() &&
                                   !calendar_.applies_to(*metadata_->schema()->Column(field->column_index));
            flat_.push_back(as_stored ? flat_column_reader(*pages_, field->column_index, wanted.type)
                                      : float_lists_reader(*pages_, *field, wanted.type));
            if (flat_.back()) continue;
            other_fields_.push_back(field);
            add_leaves(*field, other_leaves);
        }
        if (other_leaves.empty()) return;
        others_ = value_of(reader_->GetRecordBatchReader({group_.index}, other_leaves));
        others_schema_ = std::make_unique<Exported>(other_fields_, *reader_);
    }

    void rebase(const parquet::arrow::SchemaField& field, const ArrowSchema& type, const ArrowArray& values) const {
        if (field.is_leaf() && calendar_.applies_to(*metadata_->schema()->Column(field.column_index)))
            calendar_.rebase(type, values);
        for (std::size_t i = 0; i < field.children.size() && std::cmp_less(i, values.n_children); ++i)
            rebase(field.children[i], *type.children[i], *values.children[i]);
    }

    Batch read_others(std::size_t rows) {
        const std::shared_ptr<arrow::RecordBatch> batch = value_of(others_->Next());
        if (!batch || std::cmp_not_equal(batch->num_rows(), rows))
            throw parquet::ParquetException("a row group does not have the rows that it says");
        check(batch->Validate());
        ArrowArray array{};
        check(arrow::ExportRecordBatch(*batch, &array));
        // If rebasing throws, nothing has taken the array over yet.
        const std::shared_ptr<void> release(nullptr, [&](void*) {
            if (array.release != nullptr) array.release(&array);
        });
        for (std::size_t i = 0; i < other_fields_.size(); ++i)
            rebase(*other_fields_[i], *others_schema_->schema.children[i], *array.children[i]);
        return from_arrow(others_schema_->schema, array);
    }

    Batch read(std::size_t rows) {
        const Batch others = others_ ? read_others(rows) : Batch();
        std::vector<Column> columns;
        std::vector<Field> fields = schema_.fields();
        for (std::size_t next_other = 0; const FlatColumnReader& flat : flat_) {
            Column column = flat ? flat(rows) : others.column(next_other++);
            // A value out of range turns its column into text.
            fields[columns.size()].type = column.type();
            columns.push_back(std::move(column));
        }
        return {fields == schema_.fields() ? schema_ : Schema(std::move(fields), schema_.match()), std::move(columns)};
    }

    /// Adds the field that is not stored as a column.
    [[nodiscard]] Batch completed(const Batch& stored) const {
        const std::uint64_t first_row = group_.first_line - 1 + rows_read_;
        return file_.index ? file_.index->added_to(stored, first_row) : stored;
    }

    Chunk chunk_of(const Batch& batch) {
        const std::uint64_t line = group_.first_line + std::exchange(rows_read_, rows_read_ + batch.size());
        Chunk chunk(batch.with_provenance({.input = file_.input->name, .first_line = line}));
        chunk.bytes = group_.bytes * batch.size() / group_.rows;
        if (checkpoints_)
            chunk.checkpoint = {.split = split_name(line), .offset = line + batch.size(), .counts_lines = true};
        return chunk;
    }

    ParquetFile file_;
    std::shared_ptr<parquet::FileMetaData> metadata_;
    RowGroup group_;
    SparkCalendar calendar_;
    bool checkpoints_;
    std::unique_ptr<parquet::arrow::FileReader> reader_;
    Schema schema_;
    std::shared_ptr<parquet::RowGroupReader> pages_;
    std::vector<FlatColumnReader> flat_;  ///< For each field; empty for those that `others_` reads.
    SchemaFields other_fields_;
    std::unique_ptr<arrow::RecordBatchReader> others_;
    std::unique_ptr<Exported> others_schema_;
    std::uint64_t rows_read_ = 0;
};

/// Hands out one file's row groups as splits. It reads the footer when it is made.
class ParquetSource final : public Source {
public:
    /// Without a `context`, the program reads the file by itself.
    ParquetSource(ParquetInput input, const FormatContext* context)
        : file_{std::make_shared<const ParquetInput>(std::move(input))},
          is_alone_(context == nullptr),
          bytes_after_(is_alone_ ? 0 : context->bytes_after) {
        reading(file_, [&] {
            const std::unique_ptr<parquet::arrow::FileReader> reader = open_reader(file_, nullptr, most_batch_rows);
            metadata_ = reader->parquet_reader()->metadata();
            refuse_joined_files(*file_.input, unused_bytes_of(*metadata_, file_.input->size), "PAR1");
            schema_ = schema_of(file_, *reader);
            if (!is_alone_) find_index();
            list_groups();
        });
    }

    [[nodiscard]] std::string name() const override { return file_.input->name; }
    [[nodiscard]] Schema schema() const override { return file_.index ? file_.index->added_to(schema_) : schema_; }

    SourceInfo open(const SourceContext& context) override {
        require(!is_alone_ || !context.wants_fingerprint, "a ParquetInput cannot take a `label`");
        if (file_.index && !context.guess_kind && !context.expected.empty() &&
            !context.expected.find(file_.index->name))
            file_.index.reset();
        if (file_.index && metadata_->num_rows() > 0 && std::cmp_not_equal(metadata_->num_rows(), file_.index->size))
            file_.index->refuse_other_size(name());
        file_.used = context.uses_fields ? context.uses_fields(schema_) : std::vector<bool>();
        next_ = 0;
        shared_.reset();
        checkpoints_ = context.wants_checkpoints;
        committed_.clear();
        for (const Checkpoint& checkpoint : context.resume) committed_[checkpoint.split] = checkpoint.offset;
        if (context.wants_committed_rows) committed_.clear();
        SourceInfo info{.replayable = true, .repeats_chunks = true, .rereads = true};
        for (const RowGroup& group : groups_) {
            info.bytes += group.bytes;
            info.max_splits += (group.rows + group.batch_rows - 1) / group.batch_rows;
        }
        bytes_left_ = info.bytes + bytes_after_;
        info.max_splits = std::max<std::size_t>(info.max_splits, 1);
        return info;
    }

    /// A row group is a split. But the load's last ones are shared out batch by batch, so that all lanes end together.
    Split next_split(std::stop_token /*stop*/) override {
        while (true) {
            if (std::optional<Chunk> chunk = shared_ ? shared_->next() : std::nullopt)
                return split_of([rows = std::move(*chunk)] { return rows; });
            shared_.reset();
            if (next_ == groups_.size()) return {};
            const RowGroup& group = groups_[next_++];
            bytes_left_ -= group.bytes;
            if (is_committed(group)) continue;
            const auto reader = std::make_shared<RowGroupReader>(file_, metadata_, group, checkpoints_);
            if (2 * bytes_left_ >= largest_group_) return [reader](const std::stop_token&) { return reader->next(); };
            shared_ = reader;
        }
    }

    void close() noexcept override { shared_.reset(); }

private:
    void find_index() {
        const auto& keys = metadata_->key_value_metadata();
        if (!keys || !keys->Contains("pandas")) return;
        std::vector<Field> stored;
        const parquet::schema::GroupNode& root = *metadata_->schema()->group_node();
        for (int i = 0; i < root.field_count(); ++i) stored.push_back({.name = root.field(i)->name()});
        file_.index = RangeIndex::from_metadata(value_of(keys->Get("pandas")), Schema(std::move(stored)));
    }

    void list_groups() {
        std::uint64_t line = 1;
        for (int index = 0; index < metadata_->num_row_groups(); ++index) {
            const auto group = metadata_->RowGroup(index);
            if (group->num_rows() <= 0) continue;
            const std::int64_t row_bytes = std::max<std::int64_t>(group->total_byte_size() / group->num_rows(),
                                                                  std::int64_t{8} * group->num_columns());
            groups_.push_back(
                {.index = index,
                 .first_line = line,
                 .rows = static_cast<std::uint64_t>(group->num_rows()),
                 .bytes = static_cast<std::uint64_t>(std::max<std::int64_t>(group->total_compressed_size(), 0)),
                 .batch_rows = static_cast<std::uint64_t>(std::clamp<std::int64_t>(
                     batch_bytes / std::max<std::int64_t>(row_bytes, 1), 1, most_batch_rows))});
            line += groups_.back().rows;
            largest_group_ = std::max(largest_group_, groups_.back().bytes);
        }
    }

    [[nodiscard]] bool is_committed(const RowGroup& group) const {
        for (std::uint64_t line = group.first_line; line < group.first_line + group.rows;) {
            const auto reached = committed_.find(split_name(line));
            if (reached == committed_.end() || reached->second <= line) return false;
            line = reached->second;
        }
        return true;
    }

    ParquetFile file_;
    bool is_alone_;
    std::uint64_t bytes_after_;
    std::shared_ptr<parquet::FileMetaData> metadata_;
    Schema schema_;  ///< The columns that the file stores.
    std::vector<RowGroup> groups_;
    std::uint64_t largest_group_ = 0;  ///< In bytes.

    bool checkpoints_ = false;
    std::map<std::string, std::uint64_t> committed_;
    std::size_t next_ = 0;
    std::uint64_t bytes_left_ = 0;
    std::shared_ptr<RowGroupReader> shared_;
};

class ParquetFormat final : public Format {
public:
    [[nodiscard]] std::string name() const override { return Format::parquet; }
    [[nodiscard]] bool needs_ranges() const override { return true; }

    [[nodiscard]] std::shared_ptr<Source> read(std::shared_ptr<const Input> input,
                                               const FormatContext& context) const override {
        ParquetInput file{.name = input->name(), .size = input->size().value()};
        if (input->is_remote()) file.block_bytes = remote_block_bytes;
        file.read = [input, ranges = input->open_ranges()](std::uint64_t offset, std::span<char> into) {
            ranges(offset, into);
        };
        return std::make_shared<ParquetSource>(std::move(file), &context);
    }
};

}  // namespace

std::shared_ptr<const Format> parquet_format() {
    return std::make_shared<ParquetFormat>();
}

std::shared_ptr<Source> read_parquet(const std::vector<std::filesystem::path>& paths) {
    FileOptions options{.format = Format::parquet};
    options.formats.add(parquet_format());
    return read_files(paths, std::move(options));
}

std::shared_ptr<Source> read_parquet_input(ParquetInput input) {
    require(input.read && input.block_bytes > 0, "a ParquetInput needs `read`, and `block_bytes` above 0");
    return std::make_shared<ParquetSource>(std::move(input), nullptr);
}

}  // namespace headrace
