#include "formats/xlsx/sheet_text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/strings.hpp"
#include "headrace/error.hpp"

namespace headrace::xlsx {
namespace {

constexpr std::size_t most_sheet_columns = 16'384;
/// Excel's own limit is 1,048,576, but other writers go past it.
constexpr std::uint64_t most_empty_rows = std::uint64_t{1} << 24;
constexpr std::size_t longest_sheet_row = std::size_t{64} << 20;
/// A sheet leaves out the empty cells at the end of a row, so its first rows say how wide all of them are.
constexpr std::size_t width_sample_bytes = std::size_t{1} << 20;

class SheetText final : public ByteStream, XmlReader {
public:
    SheetText(std::unique_ptr<ByteStream> part, const Lookups& lookups, Budget& budget)
        : XmlReader(std::move(part), budget), lookups_(&lookups) {}

    std::optional<std::size_t> read(std::span<char> into, const ReadWait& wait) override {
        if (!width_) find_width(wait.stop);
        if (used_ == lines_.size()) {
            lines_.clear();
            used_ = 0;
            while (lines_.size() < into.size() && read_block(wait.stop)) {
            }
        }
        const std::size_t count = lines_.copy(into.data(), into.size(), used_);
        used_ += count;
        return count;
    }

private:
    void find_width(const std::stop_token& stop) {
        while (lines_.size() < width_sample_bytes && sample_rows_ * widest_ < width_sample_bytes && read_block(stop)) {
        }
        width_ = widest_;
        const std::string sample = std::exchange(lines_, {});
        for (std::string_view rest = sample; !rest.empty();) {
            const std::string_view line = rest.substr(0, rest.find('\n'));
            add_line(line, static_cast<std::size_t>(std::ranges::count(line, '\t')) + 1);
            rest.remove_prefix(line.size() + 1);
        }
    }

    void add_line(std::string_view line, std::size_t fields) {
        const std::size_t missing = !line.empty() && width_ > fields ? *width_ - fields : 0;
        budget().spend(line.size() + missing + 1);
        lines_.append(line).append(missing, '\t') += '\n';
    }

    void on_start(std::string_view element, const Attributes& attributes) override {
        if (element == "c") return begin_cell(attributes);
        if (element == "v" || (element == "t" && !in_phonetics_)) {
            keep_text(&value_);
            has_value_ = true;
        } else if (element == "f") {
            has_formula_ = true;
        } else if (element == "rPh") {
            in_phonetics_ = true;
        } else if (element == "row" && in_data_) {
            const std::uint64_t number = attributes["r"].empty() ? row_ + 1 : index_in(attributes["r"]);
            if (number <= row_ || number - written_rows_ > most_empty_rows)
                budget().refuse("its rows are out of order");
            row_ = number;
            column_ = fields_ = 0;
            line_.clear();
        }
        in_data_ |= element == "sheetData";
    }

    void begin_cell(const Attributes& attributes) {
        std::size_t column = 0;
        for (const char c : attributes["r"]) {
            if (is_letter(c) && column <= most_sheet_columns)
                column = (26 * column) + static_cast<std::size_t>(c & 0x1F);
        }
        if (column == 0) column = column_ + 1;
        if (column <= column_ || column > most_sheet_columns) budget().refuse("its cells are out of order");
        column_ = column;
        type_ = attributes["t"];
        style_ = attributes["s"].empty() ? 0 : index_in(attributes["s"]);
        value_.clear();
        has_value_ = has_formula_ = false;
    }

    void on_end(std::string_view element) override {
        if (!in_data_) return;
        if (element == "c") return end_cell();
        in_phonetics_ &= element != "rPh";
        in_data_ = element != "sheetData";
        if (element != "row" || fields_ == 0) return;
        // Empty rows are written only once another follows them.
        while (++written_rows_ < row_) add_line({}, 0);
        add_line(line_, std::exchange(fields_, 0));
        ++sample_rows_;
    }

    void end_cell() {
        const bool is_missing = value_.empty() ? !has_value_ || type_ != "str"
                                               : value_ == "0" && type_.empty() && lookups_->awaits_calculation;
        if (has_formula_ && is_missing) {
            throw Error(
                ErrorCode::input,
                fmt::format("{}: row {}, column {}: a formula has never been calculated", budget().name, row_, column_),
                "Open the workbook in a spreadsheet program, and save it.");
        }
        if (value_.empty() || column_ <= fields_) return;
        const std::size_t before = line_.size();
        const std::size_t start = line_.append(column_ - std::max<std::size_t>(fields_, 1), '\t').size();
        if (type_.empty() || type_ == "n") {
            append_number(line_, value_, style_ < lookups_->styles.size() ? lookups_->styles[style_] : NumberStyle(),
                          lookups_->counts_from_1904);
        } else if (type_ == "s") {
            if (!lookups_->strings.append_to(line_, index_in(value_))) budget().refuse("a cell's text is missing");
        } else if (type_ == "b") {
            line_ += value_ == "0" || value_ == "false" ? "false" : "true";
        } else {
            append_text(line_, value_);
        }
        if (line_.size() == start) return line_.resize(before);
        if (line_.size() > longest_sheet_row) budget().refuse("a row has more than 64 MiB");
        widest_ = std::max(widest_, fields_ = column_);
    }

    const Lookups* lookups_;
    std::string lines_;
    std::size_t used_ = 0;
    std::optional<std::size_t> width_;
    std::size_t widest_ = 0;
    std::size_t sample_rows_ = 0;

    bool in_data_ = false;
    std::uint64_t row_ = 0;
    std::uint64_t written_rows_ = 0;
    std::string line_;
    std::size_t fields_ = 0;  ///< The last column of the row that has a value.

    std::size_t column_ = 0;
    std::string type_;
    std::uint64_t style_ = 0;
    std::string value_;
    bool has_value_ = false;
    bool has_formula_ = false;
    bool in_phonetics_ = false;
};

}  // namespace

std::unique_ptr<ByteStream> sheet_text(std::unique_ptr<ByteStream> part, const Lookups& lookups, Budget& budget) {
    return std::make_unique<SheetText>(std::move(part), lookups, budget);
}

}  // namespace headrace::xlsx
