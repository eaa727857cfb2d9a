#include "formats/rejects/reject_format.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "base/strings.hpp"
#include "data/batch/csv_record.hpp"
#include "data/values/json.hpp"
#include "formats/csv/scan.hpp"
#include "formats/folder_fields.hpp"
#include "formats/rejects/reading.hpp"
#include "formats/rejects/reject_reader.hpp"
#include "formats/sniff/first_rows.hpp"

namespace headrace {
namespace {

void add_to(Chunk& whole, Chunk part) {
    std::ranges::move(part.batches, std::back_inserter(whole.batches));
    std::ranges::move(part.rejects, std::back_inserter(whole.rejects));
}

/// The rows of a group as one text, with the line that each of its lines had in the input.
struct GroupText {
    std::string text{};
    std::vector<std::uint64_t> lines{0};  ///< The text's lines count from 1.

    void add(std::string_view raw, std::uint64_t line) {
        text.append(raw) += '\n';
        for (std::ptrdiff_t ends = std::ranges::count(raw, '\n'); ends >= 0; --ends) lines.push_back(line++);
    }

    [[nodiscard]] Chunk parsed_by(const Parser& parser) const {
        const Range range{
            .text = std::make_shared<Buffer>(), .size = text.size(), .first_line = 1, .lines = lines.size() - 1};
        // A parser puts the values that it unescapes after the text.
        range.text->room((2 * range.size) + 4);
        range.text->append(text);
        Chunk whole;
        for (RangeCursor cursor{.line = 1}; cursor.at < range.size;) add_to(whole, parser.parse(range, cursor));
        return whole;
    }

    void restore_origins(Chunk& chunk, const Reject& first) const {
        const auto line_of = [&](std::uint64_t line) { return lines[std::min<std::size_t>(line, lines.size() - 1)]; };
        for (Batch& batch : chunk.batches) {
            ColumnBuilder numbers(Kind::int64);
            for (std::size_t row = 0; row < batch.size(); ++row)
                numbers.append(static_cast<std::int64_t>(line_of(batch.line(row))));
            batch = batch.with_provenance({.input = first.input,
                                           .lines = numbers.finish(),
                                           .raw = batch.provenance().raw,
                                           .header = first.header,
                                           .reading = first.reading});
        }
        for (Reject& reject : chunk.rejects) {
            reject.input = first.input;
            reject.line = line_of(reject.line);
            reject.header = first.header;
            reject.reading = first.reading;
        }
    }
};

Reject rejected_again(Reject row, std::string error, std::string remedy = {}) {
    row.error = std::move(error);
    row.remedy = std::move(remedy);
    return row;
}

Chunk read_delimited(const RejectGroup& group, DelimitedLayout layout, const Log& log) {
    GroupText all;
    std::vector<Reject> unclosed;
    for (const Reject& row : group.rows) {
        Buffer record;
        record.append(row.raw + '\n');
        record.room(0);
        // An open quote would swallow the rows that follow.
        if (find_record_ends(record.view(), layout.dialect).last == record.size()) {
            all.add(row.raw, row.line);
        } else {
            const bool is_csv = layout.dialect.syntax == Syntax::csv;
            unclosed.push_back(
                rejected_again(row, is_csv ? "a quote in this row is never closed" : "the row ends in a backslash"));
        }
    }
    Chunk chunk = all.parsed_by(DelimitedParser(group.rows[0].input, std::move(layout), log));
    all.restore_origins(chunk, group.rows[0]);
    std::ranges::move(unclosed, std::back_inserter(chunk.rejects));
    return chunk;
}

Chunk read_json_lines(const RejectGroup& group, const FileOptions& options, const SourceContext& context) {
    GroupText all;
    for (const Reject& row : group.rows) {
        std::string line = row.raw;
        // Someone may have laid the object out over several lines. In valid JSON, no line ends inside a string.
        if (line.find('\n') != std::string::npos && is_json(line)) std::ranges::replace(line, '\n', ' ');
        all.add(line, row.line);
    }
    Buffer padded;
    padded.append(all.text);
    padded.room(0);
    JsonLinesParser::Setup setup{.expected = context.expected,
                                 .max_depth = options.max_json_depth,
                                 .guesses_types = static_cast<bool>(context.guess_kind)};
    bool is_open = false;
    setup.schema = json_lines_schema(
        {.text = padded.view(), .whole = true, .name = {}, .options = &options, .context = &context}, setup, is_open);
    Chunk chunk = all.parsed_by(JsonLinesParser(std::move(setup)));
    all.restore_origins(chunk, group.rows[0]);
    return chunk;
}

/// For rows that have no reading, as those of release 0.1 or of a program's own source.
Chunk read_as_file(const RejectGroup& group, const FileOptions& given, const SourceContext& context) {
    FileOptions options = given;
    const Reject& first = group.rows[0];
    GroupText all;
    if (!first.header.empty()) all.add(first.header, 1);
    for (const Reject& row : group.rows) all.add(row.raw, row.line);
    options.format = Format::automatic;
    options.header = first.header.empty() ? std::optional(false) : std::nullopt;
    options.keep_lines = true;
    options.skip_lines = std::nullopt;
    options.encoding = options.json_path = "";
    const std::shared_ptr<Source> source = read_inputs({borrowed_input("rejected rows", all.text)}, options);
    (void)source->open(
        {.log = context.log, .stop = context.stop, .expected = context.expected, .guess_kind = context.guess_kind});
    Chunk whole;
    while (const Split split = source->next_split(context.stop)) {
        while (std::optional<Chunk> chunk = split(context.stop)) add_to(whole, std::move(*chunk));
    }
    all.restore_origins(whole, first);
    return whole;
}

/// Gives the fields the date orders and decimal marks of their whole input. Those guessed from the rejects alone are
/// dropped, since a bad row may be the one that is written differently.
Batch with_spellings_of(const Schema& stored, bool is_complete, const Batch& batch) {
    std::vector<Field> fields = batch.schema().fields();
    for (Field& field : fields) {
        const auto known = std::ranges::find(stored.fields(), field.name, &Field::name);
        field.spelling =
            known != stored.fields().end() ? known->spelling : Spelling{.sampled = true, .mixed = !is_complete};
    }
    return batch.with_columns(Schema(std::move(fields), batch.schema().match()), batch.columns());
}

Column with_offset(const Column& column, std::int32_t seconds) {
    ColumnBuilder offsets(Kind::int32);
    while (offsets.size() < column.size()) offsets.append(seconds);
    ColumnLayout layout = column.layout();
    layout.items = std::make_shared<const Column>(offsets.finish());
    return {column.type(), column.size(), std::move(layout)};
}

/// Gives the values the types that they had in their input.
Batch with_types(const StoredFields& stored, const Batch& texts, std::vector<Reject>& rejects) {
    std::map<std::uint32_t, Reject> refused;
    std::vector<Column> columns;
    for (std::size_t i = 0; i < stored.schema.size(); ++i) {
        const Field& field = stored.schema[i];
        const ValueNote& note = stored.notes[i];
        ColumnBuilder values(field.type);
        for (std::uint32_t row = 0; row < texts.size(); ++row) {
            try {
                if (!texts.column(i).is_null(row)) append_record_value(values, field.type, texts.column(i).text(row));
            } catch (const BadValue& bad) {
                refused.try_emplace(row, texts.reject(row, bad.what(), field.name));
            }
            if (values.size() == row) note.is_absent ? values.append_absent() : values.append_null();
        }
        columns.push_back(note.offset && !field.type.list ? with_offset(values.finish(), *note.offset)
                                                          : values.finish());
    }
    std::vector<std::uint32_t> good;
    for (std::uint32_t row = 0; row < texts.size(); ++row) {
        if (!refused.contains(row)) good.push_back(row);
    }
    for (auto& [row, reject] : refused) rejects.push_back(std::move(reject));
    const Batch typed = texts.with_columns(stored.schema, std::move(columns));
    return refused.empty() ? typed : typed.take(good);
}

class RejectSource final : public Source {
public:
    RejectSource(std::shared_ptr<const Input> input, const FileOptions& options)
        : input_(std::move(input)), options_(&options) {}

    [[nodiscard]] Schema schema() const override { return schema_; }

    SourceInfo open(const SourceContext& context) override {
        context_ = context;
        reader_.emplace(*input_, options_->max_row_bytes, context);
        first_ = read_group();
        if (first_ && !first_->batches.empty()) schema_ = first_->batches[0].schema();
        return {};
    }

    Split next_split(std::stop_token stop) override {
        context_.stop = std::move(stop);
        std::optional<Chunk> chunk = first_ ? std::exchange(first_, std::nullopt) : read_group();
        return chunk ? split_of([whole = std::move(*chunk)] { return whole; }) : Split();
    }

private:
    [[nodiscard]] StoredReading reading_in(const RejectGroup& group) const {
        const auto damaged = [&](std::string_view why) {
            return Error(ErrorCode::input,
                         fmt::format("{}: the key reading in line {} is damaged: {}", input_->name(), group.first_line,
                                     printable(why, 200)),
                         "Change only the key raw.");
        };
        try {
            return stored_reading(group.rows[0].reading, *options_);
        } catch (const nlohmann::json::exception& error) {
            throw damaged(error.what());
        } catch (const BadValue& bad) {
            throw damaged(bad.what());
        }
    }

    [[nodiscard]] Chunk parse(const RejectGroup& group, const StoredReading& stored) const {
        using enum StoredReading::Form;
        const bool is_stored = !group.rows[0].reading.empty();
        Chunk chunk;
        if (!group.rows[0].error.empty()) {
            chunk.rejects = group.rows;
        } else if (stored.is_no_row && !options_->keep_lines) {
            for (const Reject& row : group.rows) {
                chunk.rejects.push_back(rejected_again(row, "the line could be totals or a comment",
                                                       "Remove it or, if it is data, load it with `keep_lines`."));
            }
        } else if (!is_stored || stored.form == json_lines) {
            chunk = (is_stored ? read_json_lines : read_as_file)(group, *options_, context_);
            for (Batch& batch : chunk.batches) batch = with_spellings_of(stored.fields.schema, is_stored, batch);
        } else {
            chunk = read_delimited(group, stored.layout, context_.log);
            for (Batch& batch : chunk.batches) {
                if (stored.form == values) {
                    batch = with_types(stored.fields, batch, chunk.rejects);
                } else if (context_.guess_kind) {
                    batch = batch.with_columns(with_guessed_types(batch.schema(), {&batch, 1}, context_.guess_kind),
                                               batch.columns());
                }
            }
        }
        return chunk;
    }

    [[nodiscard]] std::optional<Chunk> read_group() {
        const std::optional<RejectGroup> group = reader_.value().next(context_.stop);
        if (!group) return std::nullopt;
        const StoredReading stored = reading_in(*group);
        Chunk chunk = parse(*group, stored);
        // A typed row was stored with the fields of its folders, so it has them already.
        if (stored.form == StoredReading::Form::values) return chunk;
        const std::vector<HiveFolder> folders = hive_folders(stored.path.value_or(group->rows[0].input));
        const FolderFields fields = FolderFields({}, context_).with(folders, context_);
        for (Batch& batch : chunk.batches) batch = fields.added_to(batch, folders);
        return chunk;
    }

    std::shared_ptr<const Input> input_;
    const FileOptions* options_;
    SourceContext context_;
    std::optional<RejectReader> reader_;
    std::optional<Chunk> first_;  ///< It is read early, for its schema.
    Schema schema_;
};

class RejectFormat final : public Format {
public:
    [[nodiscard]] std::string name() const override { return Format::rejects; }
    [[nodiscard]] std::shared_ptr<Source> read(std::shared_ptr<const Input> input,
                                               const FormatContext& context) const override {
        return std::make_shared<RejectSource>(std::move(input), *context.options);
    }
};

}  // namespace

std::shared_ptr<const Format> reject_format() {
    return std::make_shared<RejectFormat>();
}

}  // namespace headrace
