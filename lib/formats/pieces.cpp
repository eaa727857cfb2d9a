// Rows that arrive in pieces, such as messages.

#include <algorithm>

#include "base/require.hpp"
#include "data/batch/cells.hpp"
#include "formats/csv/delimited_parser.hpp"
#include "formats/csv/scan.hpp"
#include "formats/text/text_input.hpp"
#include "headrace/files.hpp"
#include "io/inputs.hpp"

namespace headrace {
namespace {

constexpr std::size_t most_bytes = std::size_t{1} << 30;

/// Puts the pieces into one range, and returns for each of its lines the piece that it is from.
std::vector<std::uint32_t> pack(const Column& pieces, const Dialect& dialect, Range& range,
                                std::vector<std::uint32_t>& unclosed) {
    std::vector<std::uint32_t> piece_of_line;
    Buffer& text = *range.text;
    for (std::uint32_t row = 0; row < pieces.size(); ++row) {
        std::string_view piece = pieces.is_null(row) ? "" : pieces.text(row);
        if (piece.starts_with("\xEF\xBB\xBF")) piece.remove_prefix(3);
        if (piece.empty()) continue;
        const std::size_t start = text.size();
        require(start + piece.size() < most_bytes, "the pieces of one call may have at most 1 GiB");
        text.append(piece);
        if (!piece.ends_with('\n')) text.push('\n');
        const RecordEnds ends = find_record_ends(text.view().substr(start), dialect);
        // An open quote would swallow the pieces that follow.
        if (start + ends.last < text.size()) {
            text.resize(start);
            unclosed.push_back(row);
        } else {
            piece_of_line.insert(piece_of_line.end(), ends.lines, row);
        }
    }
    range.size = text.size();
    range.lines = piece_of_line.size();
    text.room(range.size + 4);
    return piece_of_line;
}

/// Adds one piece's rows as text, or throws and adds none.
void read_piece(std::string_view piece, const Schema& schema, const FileOptions& options, std::vector<Batch>& batches) {
    const std::shared_ptr<Source> source = read_inputs({borrowed_input("the message", piece)}, options);
    (void)source->open({});
    while (const Split split = source->next_split({})) {
        while (std::optional<Chunk> chunk = split({})) {
            if (!chunk->rejects.empty()) throw Error(ErrorCode::input, chunk->rejects.front().error);
            for (Batch& batch : chunk->batches) {
                for (const Field& field : batch.schema().fields()) (void)schema.index_of(field.name);
                batches.push_back(std::move(batch));
            }
        }
    }
}

Chunk read_pieces(const Column& pieces, const Schema& schema, const FileOptions& options) {
    Chunk chunk;
    std::vector<ColumnBuilder> builders;
    while (builders.size() < schema.size()) builders.emplace_back(Kind::text);
    ColumnBuilder lines(Kind::int64);
    for (std::uint32_t piece = 0; piece < pieces.size(); ++piece) {
        std::vector<Batch> batches;
        try {
            if (!pieces.is_null(piece) && !pieces.text(piece).empty())
                read_piece(pieces.text(piece), schema, options, batches);
        } catch (const std::runtime_error& error) {
            chunk.rejects.push_back({.line = piece, .error = error.what(), .raw = std::string(pieces.text(piece))});
            continue;
        }
        for (const Batch& batch : batches) {
            for (std::size_t field = 0; field < schema.size(); ++field) {
                const std::optional<std::size_t> given = batch.schema().find(schema[field].name);
                for (std::size_t row = 0; row < batch.size(); ++row)
                    given ? append_text_cell(builders[field], batch.column(*given), row)
                          : builders[field].append_absent();
            }
            for (std::size_t row = 0; row < batch.size(); ++row) lines.append(std::int64_t{piece});
        }
    }
    std::vector<Column> columns;
    for (ColumnBuilder& builder : builders) columns.push_back(builder.finish());
    chunk.batches.push_back(Batch(schema, std::move(columns)).with_provenance({.lines = lines.finish()}));
    return chunk;
}

}  // namespace

Chunk parse_pieces(const Column& pieces, const std::vector<std::string>& fields, const FileOptions& options) {
    require(holds_bytes(pieces.type()), "the pieces must be text or bytes");
    require(options.format != Format::jsonl && options.format != Format::json, "the pieces cannot be JSON Lines");
    require(!fields.empty(), "the rows must have a field");
    std::vector<Field> named;
    for (const std::string& name : fields) named.push_back({.name = name});
    if (options.formats.named(options.format)) return read_pieces(pieces, Schema(named, Match::by_name), options);
    const Dialect dialect = dialect_of(options);
    DelimitedLayout layout = layout_of(options, dialect);
    layout.schema = Schema(std::move(named), Match::by_name);
    const DelimitedParser parser({}, std::move(layout), [](LogLevel, std::string_view) {});
    Range range{.text = std::make_shared<Buffer>(), .first_line = 0};
    std::vector<std::uint32_t> unclosed;
    const std::vector<std::uint32_t> piece_of_line = pack(pieces, dialect, range, unclosed);
    RangeCursor cursor;
    Chunk chunk = range.size > 0 ? parser.parse(range, cursor) : Chunk();
    for (Batch& batch : chunk.batches) {
        const auto lines = std::make_shared<std::vector<std::int64_t>>(batch.size());
        for (std::size_t row = 0; row < batch.size(); ++row) (*lines)[row] = piece_of_line[batch.line(row)];
        batch = batch.with_provenance(
            {.lines = Column(Kind::int64, batch.size(), {.values = lines->data(), .owner = lines}),
             .raw = batch.provenance().raw});
    }
    for (Reject& reject : chunk.rejects) reject.line = piece_of_line[reject.line];
    for (const std::uint32_t row : unclosed) {
        chunk.rejects.push_back(
            {.line = row,
             .error = dialect.syntax == Syntax::csv ? "a quote is never closed" : "the row ends in a backslash",
             .raw = std::string(pieces.text(row))});
    }
    std::ranges::stable_sort(chunk.rejects, {}, &Reject::line);
    return chunk;
}

}  // namespace headrace
