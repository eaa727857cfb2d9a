#include "formats/avro/avro_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "data/values/json.hpp"
#include "formats/avro/avro_columns.hpp"
#include "formats/avro/block_codecs.hpp"
#include "headrace/files.hpp"
#include "io/byte_stream.hpp"

namespace headrace::avro {
namespace {

// Labels count splits and chunks, so they must have these sizes in every release.
constexpr std::size_t split_bytes = std::size_t{256} << 10;
constexpr std::size_t chunk_bytes = std::size_t{256} << 10;
constexpr std::size_t most_chunk_rows = 8192;
constexpr std::size_t most_split_blocks = 4096;

constexpr std::size_t most_header_bytes = std::size_t{16} << 20;
/// Some values take no bytes, so only a count bounds the memory of a chunk.
constexpr std::size_t most_chunk_values = std::size_t{1} << 24;
constexpr std::size_t sync_bytes = 16;

/// What the header of a file says, and what its splits share.
struct ContainerFile {
    std::string name{};
    std::size_t most_block_bytes = 0;
    std::uint64_t max_expansion = 0;
    AvroType::Pointer type{};
    std::vector<std::string> fields{};
    Schema schema{};
    std::string codec = "null";
    std::string sync{};
    std::atomic<std::uint64_t> packed_bytes = 0;
    std::atomic<std::uint64_t> unpacked_bytes = 0;

    template <class Call>
    auto reading(Call call) const {
        try {
            return call();
        } catch (const Damaged& damage) {
            throw Error(ErrorCode::input, fmt::format("{} cannot be read as Avro: {}", name, damage.what()));
        }
    }
};

/// A union of several types is decoded as a struct with one member for each. A file's field has just that value.
Batch with_chosen_members(const Batch& rows, const AvroType& record) {
    std::vector<Column> columns = rows.columns();
    for (std::size_t field = 0; field < columns.size(); ++field) {
        const AvroType& type = record.members[field].type->without_null();
        if (type.form != AvroType::Form::choice || columns[field].type() != Type(Kind::json)) continue;
        ColumnBuilder values(Kind::json);
        JsonFinder finder;
        for (std::size_t row = 0; row < rows.size(); ++row) {
            for (std::size_t member = 0;
                 member < type.members.size() && !columns[field].is_null(row) && values.size() == row; ++member) {
                const auto value = finder.find(columns[field].text(row), std::array{fmt::format("member{}", member)});
                if (value && *value != "null") values.append_text(*value);
            }
            if (values.size() == row) values.append_null();
        }
        columns[field] = values.finish();
    }
    return rows.with_columns(rows.schema(), std::move(columns));
}

struct PackedBlock {
    std::uint64_t records = 0;
    std::string bytes{};
};

/// Decodes some blocks that follow each other. One lane uses it.
class BlockReader {
public:
    BlockReader(std::shared_ptr<ContainerFile> file, std::vector<PackedBlock> blocks, std::uint64_t first_line)
        : file_(std::move(file)),
          blocks_(std::move(blocks)),
          line_(first_line),
          columns_(*file_->type, file_->fields) {}

    std::optional<Chunk> next() {
        for (std::size_t bytes = 0; bytes < chunk_bytes && columns_.size() < most_chunk_rows;) {
            if (records_left_ == 0) {
                if (!rest_.empty()) throw Damaged("a block has more records than it says");
                if (next_ == blocks_.size()) break;
                open_block(std::exchange(blocks_[next_++], {}));
                continue;
            }
            Cursor records(rest_, std::min(most_chunk_values, 100'000 + (64 * rest_.size())));
            const std::size_t before = rest_.size();
            for (; records_left_ > 0 && columns_.size() < most_chunk_rows &&
                   bytes + before - records.rest().size() < chunk_bytes;
                 --records_left_)
                columns_.append_next(records);
            rest_ = records.rest();
            bytes += before - rest_.size();
        }
        if (columns_.size() == 0) return std::nullopt;
        const Batch rows = with_chosen_members(columns_.finish(), *file_->type);
        return Batch(rows.schema().fields() == file_->schema.fields() ? file_->schema
                                                                      : Schema(rows.schema().fields(), Match::by_name),
                     rows.columns(),
                     Provenance{.input = file_->name, .first_line = std::exchange(line_, line_ + rows.size())});
    }

private:
    void open_block(const PackedBlock& block) {
        rest_ = bytes_ = unpack_block(file_->codec, block.bytes, file_->most_block_bytes);
        if (block.records > bytes_.size() + 1) throw Damaged("a block has fewer records than it says");
        records_left_ = block.records;
        check_expansion(file_->name, file_->packed_bytes += block.bytes.size(), file_->unpacked_bytes += bytes_.size(),
                        file_->max_expansion);
    }

    std::shared_ptr<ContainerFile> file_;
    std::vector<PackedBlock> blocks_;
    std::uint64_t line_;
    AvroColumns columns_;
    std::size_t next_ = 0;
    std::string bytes_;
    std::string_view rest_;
    std::uint64_t records_left_ = 0;
};

/// Takes blocks off a file in order. Lanes unpack and decode them side by side.
class AvroSource final : public Source {
public:
    AvroSource(std::shared_ptr<const Input> input, const FileOptions& options)
        : input_(std::move(input)), bytes_(input_->open(0)), file_(std::make_shared<ContainerFile>()) {
        file_->name = input_->name();
        file_->most_block_bytes = options.max_row_bytes;
        file_->max_expansion = options.max_expansion;
        file_->reading([&] { read_header(); });
    }

    [[nodiscard]] Schema schema() const override { return file_->schema; }

    Split next_split(std::stop_token stop) override {
        wait_.stop = std::move(stop);
        std::vector<PackedBlock> blocks;
        const std::uint64_t first_line = line_;
        file_->reading([&] {
            for (std::size_t size = 0;
                 size < split_bytes && blocks.size() < most_split_blocks && !bytes_.peek(1, wait_).empty();)
                size += blocks.emplace_back(read_block()).bytes.size();
        });
        if (blocks.empty()) return {};
        return [file = file_, reader = std::make_shared<BlockReader>(file_, std::move(blocks), first_line)](
                   const std::stop_token&) { return file->reading([&] { return reader->next(); }); };
    }

private:
    std::string take(std::int64_t count, std::size_t most) {
        if (count < 0 || std::cmp_greater(count, most))
            throw Damaged("a block or the header is too large; for a block, raise `max_row_bytes`");
        const auto size = static_cast<std::size_t>(count);
        std::string bytes(bytes_.peek(size, wait_).substr(0, size));
        if (bytes.size() < size) throw Damaged("it ends too soon");
        bytes_.skip(size);
        return bytes;
    }

    std::int64_t take_number() {
        constexpr std::size_t longest_number = 10;
        const std::string_view ahead = bytes_.peek(longest_number, wait_);
        Cursor number(ahead);
        const std::int64_t value = number.zigzag();
        bytes_.skip(ahead.size() - number.rest().size());
        return value;
    }

    void read_header() {
        if (take(4, 4) != "Obj\x01") throw Damaged("it does not start as an Avro file does");
        std::string schema;
        std::size_t room = most_header_bytes;
        while (const std::int64_t count = take_number()) {
            if (count < 0) take_number();
            for (std::int64_t i = count; i != 0; count < 0 ? ++i : --i) {
                const std::string key = take(take_number(), room);
                std::string value = take(take_number(), room - key.size());
                if (key.size() + value.size() + 2 > room) throw Damaged("its header has more than 16 MiB");
                room -= key.size() + value.size() + 2;
                if (key == "avro.schema" || key == "avro.codec")
                    (key == "avro.schema" ? schema : file_->codec) = std::move(value);
            }
        }
        check_codec(file_->codec);
        file_->sync = take(sync_bytes, sync_bytes);
        file_->type = parse_avro_schema(schema);
        for (const AvroType::Member& field : file_->type->members) file_->fields.push_back(field.name);
        if (file_->fields.empty()) throw Damaged("its schema is not that of a record with fields");
        file_->schema = Schema(AvroColumns(*file_->type, file_->fields).finish().schema().fields(), Match::by_name);
    }

    PackedBlock read_block() {
        const std::int64_t records = take_number();
        if (records < 0) throw Damaged("a block has a negative number of records");
        PackedBlock block{.records = static_cast<std::uint64_t>(records),
                          .bytes = take(take_number(), file_->most_block_bytes)};
        if (take(sync_bytes, sync_bytes) != file_->sync) throw Damaged("a block does not end with the file's marker");
        line_ += block.records;
        return block;
    }

    std::shared_ptr<const Input> input_;
    Lookahead bytes_;
    ReadWait wait_;
    std::shared_ptr<ContainerFile> file_;
    std::uint64_t line_ = 1;
};

class AvroFormat final : public Format {
public:
    [[nodiscard]] std::string name() const override { return Format::avro; }
    [[nodiscard]] std::shared_ptr<Source> read(std::shared_ptr<const Input> input,
                                               const FormatContext& context) const override {
        return std::make_shared<AvroSource>(std::move(input), *context.options);
    }
};

}  // namespace

std::shared_ptr<const Format> file_format() {
    return std::make_shared<AvroFormat>();
}

}  // namespace headrace::avro
