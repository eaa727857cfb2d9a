#pragma once

// The sniffer works out how a delimited input is written, once, from its first bytes. It weighs whole readings of
// them against each other and against the columns that the sink expects, and refuses an input for which two are equally
// good. Its steps are the dialect (sniff_dialect.cpp), the header (sniff_header.cpp), and then the fields and their
// spellings (first_rows.cpp). What the options say is never questioned.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "formats/csv/delimited_parser.hpp"
#include "formats/csv/totals.hpp"
#include "headrace/files.hpp"
#include "headrace/source.hpp"

namespace headrace {

/// The start of an input, and what else is known about it.
struct Head {
    std::string_view text;  ///< Padded as a Buffer is. If it is `whole`, it ends with a line end.
    bool whole = false;
    char newline = '\n';
    std::string name;
    std::string hint = Format::automatic;  ///< What its extension suggests.
    const FileOptions* options = nullptr;
    const SourceContext* context = nullptr;

    [[nodiscard]] std::uint64_t line_at(const char* place) const;
};

struct Sniffed {
    DelimitedLayout layout;      ///< Its schema is empty if the text has no record.
    std::size_t data_start = 0;  ///< Past the header, and anything above it.
    std::uint64_t lines_skipped = 0;
    std::optional<LastRowCheck> last_row_check{};  ///< For an input that is longer than the head.
    bool wants_more = false;                       ///< A longer head could settle something that this one leaves open.
    std::vector<Decision> decisions{};
    std::vector<std::string> warnings{};
};

/// Unlike a header such as [id],[name]. `hint` is what the extension suggests.
[[nodiscard]] bool starts_as_json_array(std::string_view text, const std::string& hint);

/// Format::jsonl or Format::json if the content is that, and otherwise the options' format, which may be `automatic`.
/// Throws if it is a document that has no rows, such as an HTML page.
[[nodiscard]] std::string sniff_format(const Head& head);

[[nodiscard]] Sniffed sniff(const Head& head);

}  // namespace headrace
