#pragma once

#include <string_view>

#include "formats/csv/delimited_parser.hpp"
#include "formats/csv/sample.hpp"
#include "formats/sniff/sniff.hpp"

namespace headrace {

struct SniffedDialect {
    Sample sample;  ///< Without the lines that are certainly no rows, such as rules and trailers.
    BackslashCheck backslash_check = BackslashCheck::none;
    bool doubts_quotes = false;   ///< As in DelimitedLayout.
    bool has_null_marks = false;  ///< Its backslashes are data, but \N stands for NULL.
    bool wants_more = false;      ///< Nothing has shown yet what quotes and backslashes mean.
};

/// Works out the delimiter, the quoting and the syntax of `text`, which is the head from its first line that counts.
[[nodiscard]] SniffedDialect sniff_dialect(const Head& head, std::string_view text);

}  // namespace headrace
