#include "formats/csv/other_lines.hpp"

#include <algorithm>
#include <utility>

#include "base/strings.hpp"

namespace headrace {
namespace {

constexpr std::string_view utf8_order_mark = "\xEF\xBB\xBF";
constexpr std::size_t longest_trailer = 200;

}  // namespace

bool is_rule(std::string_view raw, std::string_view delimiter) {
    const bool has_dashes = raw.find("--") != std::string_view::npos || raw.find("==") != std::string_view::npos;
    return has_dashes && raw.find_first_not_of("-=+:| " + std::string(delimiter)) == std::string_view::npos;
}

bool is_trailer(std::string_view raw, std::string_view delimiter) {
    if (raw.size() > longest_trailer) return false;
    raw = trim(raw, " \r\n" + std::string(delimiter));
    if (raw == "\x1A" || (raw.starts_with("Completion time: 2") && raw.find(delimiter, 17) == std::string_view::npos))
        return true;
    if (raw.starts_with("SQL> ") || raw.starts_with("Elapsed: 0")) return true;
    const bool bracketed = raw.starts_with('(') && raw.ends_with(')');
    if (bracketed) raw = raw.substr(1, raw.size() - 2);
    if (raw.empty() || !is_digit(raw[0])) return false;
    const std::string rest = ascii_lower(raw.substr(std::min(raw.find_first_not_of("0123456789"), raw.size())));
    for (const std::string_view words :
         {" zeilen betroffen", " lignes affectées", " filas afectadas", " linhas afetadas"}) {
        if (bracketed && rest == words) return true;
    }
    for (const std::string_view noun : {" row(s)", " rows", " row", " record(s)"}) {
        if (!rest.starts_with(noun)) continue;
        const std::string_view verb = std::string_view(rest).substr(noun.size());
        return bracketed ? verb.empty() || verb == " affected" : verb == " selected." || verb.starts_with(" in set");
    }
    return false;
}

bool is_plain_comment(std::string_view raw) {
    return raw.starts_with("##") || raw.starts_with("# ") || trim(raw) == "#";
}

OtherLines::OtherLines(Setup setup) : setup_(std::move(setup)) {
    const Dialect& dialect = setup_.dialect;
    const auto note = [&](char first) { starts_[static_cast<std::uint8_t>(first)] = Start::any; };
    const auto note_name = [&](std::string_view name) {
        for (const int letter_case : {0, 0x20}) {
            const auto byte = [&](char c) { return static_cast<std::uint8_t>(is_letter(c) ? c ^ letter_case : c); };
            Start& start = starts_[byte(name[0])];
            start = std::max(start, name.size() > 1 ? Start::of_name : Start::any);
            if (name.size() > 1) second_bytes_[byte(name[1])] = true;
        }
    };
    if (!setup_.comment.empty()) note(setup_.comment[0]);
    if (setup_.only_comments) return;
    // In the text format, a row of empty fields has values.
    if (dialect.syntax == Syntax::csv) filler_ = dialect.delimiter + ' ' + dialect.quote;
    for (const char first : filler_ + "#(\n" + utf8_order_mark[0]) note(first);
    for (const std::string& line : setup_.known) note_name(line);
    // In one column, a value may well equal the name.
    if (setup_.names.size() < 2) setup_.names.clear();
    for (std::string& name : setup_.names) {
        name = ascii_lower(trim(name));
        if (!name.empty()) note_name(name);
        header_bytes_ += name.size();
    }
}

OtherLines::Verdict OtherLines::judge(std::string_view raw, std::size_t fields) const {
    if (!setup_.comment.empty() && raw.starts_with(setup_.comment)) return Verdict::no_row;
    if (setup_.only_comments || raw.empty()) return Verdict::row;
    if (raw.starts_with(utf8_order_mark)) raw.remove_prefix(utf8_order_mark.size());
    const Dialect& dialect = setup_.dialect;
    if (fields > 1 && raw.find_first_not_of(filler_) == std::string_view::npos) {
        // Quotes may hold spaces, separators and other quotes, all of which are values.
        std::size_t at = 0;
        while ((at = raw.find(dialect.quote, at)) != std::string_view::npos) {
            if (!raw.substr(at + 1).starts_with(dialect.quote) || raw.substr(at + 2).starts_with(dialect.quote))
                return Verdict::row;
            at += 2;
        }
        return Verdict::no_row;
    }
    if (std::ranges::find(setup_.known, raw) != setup_.known.end()) return Verdict::no_row;
    if ((fields == 1 || raw.starts_with('(')) && is_trailer(raw, dialect.delimiter)) return Verdict::no_row;
    const Verdict as_header = fields >= setup_.names.size() ? judge_as_header(raw) : Verdict::row;
    return as_header == Verdict::row && raw.starts_with('#') ? judge_hash_line(raw, fields) : as_header;
}

OtherLines::Verdict OtherLines::judge_hash_line(std::string_view raw, std::size_t fields) const {
    if (!setup_.comment.empty()) return Verdict::row;
    const bool is_plain = is_plain_comment(raw);
    if (fields != setup_.width) {
        const bool is_words =
            fields == 1 && !setup_.rows_start_with_hash && (setup_.has_hash_comments || setup_.rows_start_with_digits);
        return is_plain || is_words ? Verdict::no_row : Verdict::row;
    }
    if (!setup_.has_hash_comments) return Verdict::row;
    // Spreadsheets write errors such as #N/A in place of a number.
    const bool may_be_disabled_row = setup_.rows_start_with_digits && raw.size() > 1 && is_digit(raw[1]);
    if (may_be_disabled_row) return setup_.first_column_is_typed ? Verdict::no_row : Verdict::row_or_comment;
    if (!is_plain) return Verdict::row;
    return setup_.rows_start_with_digits ? Verdict::no_row : Verdict::row_or_comment;
}

OtherLines::Verdict OtherLines::judge_as_header(std::string_view raw) const {
    const std::vector<std::string>& names = setup_.names;
    if (names.empty() || raw.size() < header_bytes_) return Verdict::row;
    const std::string_view delimiter = setup_.dialect.delimiter;
    const std::array<char, 2> padding{' ', setup_.dialect.quote};
    const auto next_name = [&] {
        const std::string_view field = raw.substr(0, raw.find(delimiter));
        raw.remove_prefix(std::min(field.size() + delimiter.size(), raw.size()));
        const std::string_view name = trim(field, {padding.data(), padding.size()});
        return std::ranges::find_if(names, [&](const std::string& each) { return equal_in_any_case(each, name); });
    };
    std::vector<std::string> found;
    while (found.size() < names.size()) {
        const auto name = next_name();
        if (name == names.end()) return Verdict::row;
        found.push_back(*name);
    }
    if (!trim(raw).empty()) return Verdict::row;
    if (found == names) return Verdict::no_row;
    return std::ranges::is_permutation(found, names) ? Verdict::other_header : Verdict::row;
}

}  // namespace headrace
