#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/strings.hpp"
#include "formats/rejects/reading.hpp"
#include "formats/xlsx/workbook.hpp"
#include "headrace/files.hpp"
#include "headrace/inputs/archives.hpp"
#include "io/byte_stream.hpp"

namespace headrace {
namespace xlsx {
namespace {

using Sheets = std::vector<const Workbook::Sheet*>;

constexpr std::size_t sheet_start_bytes = std::size_t{64} << 10;
constexpr int most_title_rows = 100;

/// Whether one of the first rows is mostly names of the columns.
bool has_header_of(std::string_view text, const Schema& columns) {
    for (const auto line : trim(text, "\n") | std::views::split('\n') | std::views::take(most_title_rows)) {
        std::size_t cells = 0;
        std::size_t names = 0;
        for (const auto cell : line | std::views::split('\t')) {
            cells += cell.empty() ? 0U : 1U;
            names += !cell.empty() && columns.find(std::string_view(cell.begin(), cell.end())) ? 1U : 0U;
        }
        if (2 * names > cells) return true;
    }
    return false;
}

std::string names_of(const Sheets& sheets) {
    std::string names;
    for (const Workbook::Sheet* sheet : sheets) names += (names.empty() ? "" : ", ") + in_quotes(sheet->name);
    return printable(names, 500);
}

class SheetInput final : public Input {
public:
    SheetInput(std::string name, std::shared_ptr<Workbook> workbook, const Workbook::Sheet& sheet)
        : name_(std::move(name)), workbook_(std::move(workbook)), sheet_(&sheet) {}

    [[nodiscard]] std::string path() const override { return {}; }
    [[nodiscard]] std::string name() const override { return name_; }
    [[nodiscard]] std::optional<std::uint64_t> size() const override { return std::nullopt; }
    [[nodiscard]] std::unique_ptr<ByteStream> open(std::uint64_t /*offset*/) const override {
        return workbook_->open(*sheet_, {});
    }

private:
    std::string name_;
    std::shared_ptr<Workbook> workbook_;
    const Workbook::Sheet* sheet_;
};

/// Chooses a sheet, and has the reader of delimited text read it.
class WorkbookSource final : public Source {
public:
    WorkbookSource(std::shared_ptr<const Input> input, const FileOptions& options)
        : input_(std::move(input)), options_(&options) {}

    [[nodiscard]] Schema schema() const override { return schema_; }

    SourceInfo open(const SourceContext& context) override {
        const auto workbook = std::make_shared<Workbook>(input_, options_->max_expansion, context.stop);
        const Workbook::Sheet& sheet =
            options_->sheet.empty() ? only_sheet(*workbook, context) : named_sheet(*workbook);
        FileOptions text{.format = Format::text,
                         .delimiter = '\t',
                         .header = options_->header,
                         .skip_lines = options_->skip_lines,
                         .comment = options_->comment,
                         .keep_lines = options_->keep_lines,
                         .null_as = options_->null_as,
                         .trim = options_->trim,
                         .encoding = "UTF8",
                         .max_row_bytes = options_->max_row_bytes};
        text.null_as.words.emplace_back();
        rows_ = read_inputs({std::make_shared<SheetInput>(input_->name(), workbook, sheet)}, std::move(text));
        SourceContext own = context;
        if (context.guess_kind) {
            own.guess_kind = [guess = context.guess_kind](const Field& field, std::span<const Column> sample) {
                return guess(with_own_numbers(field), sample);
            };
        }
        const SourceInfo info = rows_->open(own);
        const Schema read = rows_->schema();
        std::vector<Field> fields;
        std::ranges::transform(read.fields(), std::back_inserter(fields), with_own_numbers);
        schema_ = Schema(std::move(fields), read.match());
        return {.max_splits = info.max_splits};
    }

    Split next_split(std::stop_token stop) override {
        Split split = rows_->next_split(std::move(stop));
        if (!split) return {};
        return [split = std::move(split), schema = schema_](std::stop_token own_stop) {
            std::optional<Chunk> chunk = split(std::move(own_stop));
            if (!chunk) return chunk;
            for (Batch& batch : chunk->batches) {
                Provenance origin = batch.provenance();
                origin.reading = from_workbook(std::move(origin.reading));
                batch = batch.with_columns(schema, batch.columns()).with_provenance(std::move(origin));
            }
            for (Reject& reject : chunk->rejects) reject.reading = from_workbook(std::move(reject.reading));
            // They are the text's, and not the file's.
            chunk->bytes = 0;
            return chunk;
        };
    }

    void close() noexcept override {
        if (rows_) rows_->close();
    }

private:
    [[nodiscard]] const Workbook::Sheet& named_sheet(const Workbook& workbook) const {
        Sheets all;
        for (const Workbook::Sheet& sheet : workbook.sheets()) {
            if (equal_in_any_case(trim(sheet.name), trim(options_->sheet))) return sheet;
            all.push_back(&sheet);
        }
        if (is_digits(options_->sheet) && index_in(options_->sheet) - 1 < all.size())
            return *all[index_in(options_->sheet) - 1];
        throw Error(ErrorCode::input, fmt::format("{} has no sheet {}; it has {}", input_->name(),
                                                  in_quotes(options_->sheet), names_of(all)));
    }

    [[nodiscard]] const Workbook::Sheet& only_sheet(Workbook& workbook, const SourceContext& context) const {
        if (workbook.sheets().size() == 1) return workbook.sheets().front();
        Sheets filled;
        Sheets fitting;
        for (const Workbook::Sheet& sheet : workbook.sheets()) {
            if (sheet.is_hidden) continue;
            Lookahead text(workbook.open(sheet, context.stop));
            const std::string_view start = text.peek(sheet_start_bytes, {.stop = context.stop});
            if (!start.empty()) filled.push_back(&sheet);
            if (has_header_of(start, context.expected)) fitting.push_back(&sheet);
        }
        const Sheets& candidates = fitting.empty() ? filled : fitting;
        if (candidates.size() > 1) {
            throw Error(ErrorCode::input,
                        fmt::format("{} has several sheets with rows: {}", input_->name(), names_of(candidates)),
                        fmt::format("Choose one, as with `sheet` {}.", in_quotes(candidates[0]->name)));
        }
        const Workbook::Sheet& chosen = candidates.empty() ? workbook.sheets().front() : *candidates[0];
        std::erase(filled, &chosen);
        if (!filled.empty()) {
            context.log(LogLevel::warning,
                        fmt::format("{}: only the sheet {} has the table's header, so these are not loaded: {}",
                                    input_->name(), in_quotes(chosen.name), names_of(filled)));
        }
        context.decided({.input = input_->name(), .option = "sheet", .value = chosen.name});
        return chosen;
    }

    std::shared_ptr<const Input> input_;
    const FileOptions* options_;
    std::shared_ptr<Source> rows_;
    Schema schema_;
};

class XlsxFormat final : public Format {
public:
    [[nodiscard]] std::string name() const override { return Format::xlsx; }
    [[nodiscard]] bool needs_ranges() const override { return true; }
    [[nodiscard]] std::shared_ptr<Source> read(std::shared_ptr<const Input> input,
                                               const FormatContext& context) const override {
        return std::make_shared<WorkbookSource>(std::move(input), *context.options);
    }
};

}  // namespace
}  // namespace xlsx

std::shared_ptr<const Format> xlsx_format() {
    return std::make_shared<xlsx::XlsxFormat>();
}

}  // namespace headrace
