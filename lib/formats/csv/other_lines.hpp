#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/csv/dialect.hpp"

namespace headrace {

/// Tells the rows of a delimited file from the other lines among them: empty rows, comments, a repeated header, and
/// what a query tool prints after its result. It goes by each line alone, so it does not matter where ranges are cut.
class OtherLines {
public:
    enum class Verdict {
        row,
        no_row,
        row_or_comment,  ///< It starts as the file's comments do, but has a row's fields.
        other_header,    ///< It has the header's names in another order.
    };

    struct Setup {
        Dialect dialect{};
        std::size_t width = 0;
        std::vector<std::string> names{};  ///< The header's, if there is one.
        std::vector<std::string> known{};  ///< The titles, and the rule under the header. They may come again.
        std::string comment{};             ///< What the options say that comments start with.
        bool only_comments = false;        ///< Every other line is a row.
        bool has_hash_comments = false;    ///< Lines that start with # stand above the first row.
        bool rows_start_with_digits = false;
        bool rows_start_with_hash = false;   ///< Some do, as colours and order numbers may.
        bool first_column_is_typed = false;  ///< It could not hold a value that starts with #.
    };

    /// Every line is a row.
    OtherLines() { setup_.only_comments = true; }
    explicit OtherLines(Setup setup);

    /// False if every line that has a row's width and starts with these two bytes is a row. That spares most a look.
    [[nodiscard]] bool may_start(const char* line) const {
        const Start start = starts_[static_cast<std::uint8_t>(line[0])];
        return start != Start::none && (start == Start::any || second_bytes_[static_cast<std::uint8_t>(line[1])]);
    }
    /// `raw` is without its line end.
    [[nodiscard]] Verdict judge(std::string_view raw, std::size_t fields) const;
    /// Whether a line that is no row is a comment, as opposed to a title or a header.
    [[nodiscard]] bool is_comment(std::string_view raw) const {
        return raw.starts_with(setup_.comment.empty() ? "#" : setup_.comment);
    }

private:
    [[nodiscard]] Verdict judge_hash_line(std::string_view raw, std::size_t fields) const;
    [[nodiscard]] Verdict judge_as_header(std::string_view raw) const;

    enum class Start : std::uint8_t { none, of_name, any };

    Setup setup_;
    std::array<Start, 256> starts_{};
    std::array<bool, 256> second_bytes_{};  ///< Of the names and titles.
    std::string filler_;                    ///< The bytes of an empty row.
    std::size_t header_bytes_ = 0;
};

/// Whether a line is dashes, as in ----,---- or +---+---+.
[[nodiscard]] bool is_rule(std::string_view raw, std::string_view delimiter);
/// Whether a line is what a query tool prints below its rows, such as (2 rows affected).
[[nodiscard]] bool is_trailer(std::string_view raw, std::string_view delimiter);
/// Whether a line starts as only a comment would: with ##, or with # and a space.
[[nodiscard]] bool is_plain_comment(std::string_view raw);

}  // namespace headrace
