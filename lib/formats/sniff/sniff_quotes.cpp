#include "formats/sniff/sniff_quotes.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "base/buffer.hpp"
#include "base/strings.hpp"
#include "data/values/value_format.hpp"
#include "formats/csv/other_lines.hpp"
#include "formats/csv/sample.hpp"
#include "formats/csv/scan.hpp"
#include "formats/csv/unescape.hpp"

namespace headrace {
namespace {

constexpr std::size_t weighed_bytes = std::size_t{256} << 10;

bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

/// The part of a text that starts with the line of its first quote, or a little earlier.
std::string_view around_first_quote(std::string_view text, char quote, char newline) {
    const std::size_t first = text.find(quote);
    if (first == std::string_view::npos || first < weighed_bytes / 2) return text.substr(0, weighed_bytes);
    return text.substr(text.rfind(newline, first - (weighed_bytes / 4)) + 1, weighed_bytes);
}

void weigh_field(std::string_view field, const Dialect& dialect, Buffer& scratch, QuoteEvidence& evidence) {
    if (dialect.spaces_before_quotes) field = trim(field, " ");
    if (!dialect.has_quotes() || !field.starts_with(dialect.quote)) {
        evidence.stray += field.find('"') != std::string_view::npos ? 1U : 0U;
        return;
    }
    char* const start = scratch.room(field.size());
    const char* const end = unescape(field, dialect, start);
    if (end == nullptr) {
        ++evidence.misquoted;
        return;
    }
    const std::string_view content(start, end);
    const bool has_delimiter = contains(content, dialect.delimiter);
    const bool has_line_end = contains(content, {&dialect.newline, 1});
    ++evidence.quoted;
    evidence.doubled += contains(content, {&dialect.quote, 1}) ? 1U : 0U;
    evidence.enclosing += has_delimiter || has_line_end ? 1U : 0U;
    evidence.swallows_rows |= has_delimiter && has_line_end;
}

/// `whole` says that the input ends with the text, so that a record that does not end has an open quote.
QuoteEvidence weigh_quoting(std::string_view text, bool whole, const Dialect& dialect) {
    QuoteEvidence evidence;
    std::map<std::size_t, std::size_t> widths;
    Buffer scratch;
    const std::size_t end = each_record(text, dialect, [&](std::string_view raw, auto fields) {
        if (trim(raw).empty() || is_plain_comment(raw)) return true;
        for (const std::string_view field : fields) weigh_field(field, dialect, scratch, evidence);
        ++widths[fields.size()];
        ++evidence.records;
        return true;
    });
    const std::string_view rest = text.substr(end);
    const auto lines_left = static_cast<std::size_t>(std::ranges::count(rest, dialect.newline));
    if (lines_left > (whole ? 0U : 100U) && find_record_ends(rest, dialect).first == 0) ++evidence.misquoted;
    const auto usual = std::ranges::max_element(widths, {}, [](const auto& width) { return width.second; });
    evidence.irregular = widths.empty() ? 0 : evidence.records - usual->second;
    return evidence;
}

/// Whether the header has quotes, or every word below it. A title or a note above or below the table has none.
bool quotes_names_or_all_words(std::string_view text, const Dialect& dialect) {
    const auto is_quoted = [&](std::string_view field) { return trim(field).starts_with(dialect.quote); };
    const auto is_bare_word = [&](std::string_view field) {
        return !is_quoted(field) && std::ranges::any_of(field, is_letter) && !is_null_word(field);
    };
    const bool has_columns = Sample(text, dialect).usual_width() > 1;
    bool is_first = true;
    bool shown = true;
    each_record(text, dialect, [&](std::string_view raw, auto fields) {
        const auto filled = std::ranges::count_if(fields, [](std::string_view field) { return !trim(field).empty(); });
        if (filled < (has_columns ? 2 : 1) || is_plain_comment(raw)) return true;
        if (std::exchange(is_first, false)) return std::ranges::none_of(fields, is_quoted);
        return shown = std::ranges::none_of(fields, is_bare_word);
    });
    return shown;
}

/// Whether each field that starts with a quote is like "Harbour" live, which no writer of quoted fields makes.
/// A field such as "a "b" c" or "abc is more likely a quoted one with a mistake.
bool has_only_leading_quotations(std::string_view text, const Dialect& unquoted) {
    bool only = true;
    each_record(text, unquoted, [&](std::string_view /*raw*/, auto fields) {
        for (const std::string_view field : fields)
            only =
                only && (!field.starts_with('"') || (!field.ends_with('"') && std::ranges::count(field, '"') % 2 == 0));
        return only;
    });
    return only;
}

/// Decides which character encloses a sample's fields, and how it is escaped.
class QuoteSniffer {
public:
    QuoteSniffer(const Head& head, std::string_view text, const Dialect& dialect)
        : options_(head.options),
          text_(around_first_quote(text, dialect.quote, dialect.newline)),
          whole_(head.whole && text_.data() + text_.size() == text.data() + text.size()) {}

    [[nodiscard]] Quoting run(const Dialect& dialect) const {
        Quoting best = with_best_escapes(dialect);
        if (options_->quote) return best;
        if (std::optional<Quoting> single = with_single_quotes(best)) return *single;
        const bool tabs = dialect.delimiter == "\t";
        if (best.evidence.misquoted == 0 && !(tabs && best.evidence.swallows_rows)) return best;

        Dialect unquoted = dialect;
        unquoted.quote = '\0';
        const Quoting none = weighed(unquoted);
        const QuoteEvidence& with = best.evidence;
        if (with.misquoted == 0) {
            best.has_rival = none.evidence.irregular == 0;
            return best;
        }
        // Many writers of tab-separated text never quote, so a quote at the start of a field is just a quote.
        const bool is_unquoted =
            tabs ? with.doubled == 0 && (with.quoted <= with.misquoted || 2 * with.quoted < with.records)
                 : has_only_leading_quotations(text_, unquoted);
        return is_unquoted && none.evidence.irregular <= with.irregular ? none : best;
    }

private:
    [[nodiscard]] Quoting weighed(const Dialect& dialect) const {
        return {.dialect = dialect, .evidence = weigh_quoting(text_, whole_, dialect)};
    }

    [[nodiscard]] bool opens_fields(char quote, const Dialect& dialect) const {
        // Looking for one rare character is much quicker than stopping at every delimiter.
        if (!contains(text_, {&quote, 1})) return false;
        return text_.starts_with(quote) || contains(text_, dialect.delimiter + quote) ||
               contains(text_, dialect.delimiter + ' ' + quote) || contains(text_, std::string{dialect.newline, quote});
    }

    /// Tries spaces before the quotes, and backslashes before those inside.
    [[nodiscard]] Quoting with_best_escapes(const Dialect& dialect) const {
        const bool has_backslash = contains(text_, "\\");
        if (!has_backslash && !contains(text_, {&dialect.quote, 1})) return {.dialect = dialect, .evidence = {}};
        Quoting best = weighed(dialect);
        if (!options_->trim && dialect.delimiter != " " && contains(text_, std::string{' ', dialect.quote})) {
            Dialect spaced = dialect;
            spaced.spaces_before_quotes = true;
            const Quoting other = weighed(spaced);
            const bool opens_more =
                other.evidence.quoted + other.evidence.misquoted > best.evidence.quoted + best.evidence.misquoted;
            const bool may_be_escaped = has_backslash && !options_->escape;
            if (opens_more && (other.evidence.faults() <= best.evidence.faults() || may_be_escaped)) {
                Quoting escaped = with_backslashes(other);
                if (escaped.evidence.faults() <= best.evidence.faults()) return escaped;
            }
        }
        return has_backslash ? with_backslashes(best) : best;
    }

    /// A backslash is data unless only escapes make sense of the text.
    [[nodiscard]] Quoting with_backslashes(const Quoting& plain) const {
        if (options_->escape || plain.evidence.faults() == 0) return plain;
        Dialect escaped = plain.dialect;
        escaped.backslash_escapes = true;
        const Quoting other = weighed(escaped);
        // One short row that happens to have a backslash must not change how every other is read.
        const bool mends = plain.evidence.misquoted > 0 ? 10 * other.evidence.misquoted < plain.evidence.misquoted
                                                        : other.evidence.faults() == 0;
        return mends && other.evidence.irregular <= plain.evidence.irregular ? other : plain;
    }

    /// Apostrophes enclose fields if the header has them, if they hide delimiters, or if every word has them.
    [[nodiscard]] std::optional<Quoting> with_single_quotes(const Quoting& usual) const {
        if (!opens_fields('\'', usual.dialect)) return std::nullopt;
        Dialect single = usual.dialect;
        single.quote = '\'';
        single.backslash_escapes = options_->escape == '\\';
        const Quoting other = with_best_escapes(single);
        const QuoteEvidence& with = other.evidence;
        const QuoteEvidence without = weigh_quoting(text_, whole_, usual.dialect);
        const bool is_shown = with.irregular < without.irregular || quotes_names_or_all_words(text_, other.dialect);
        const bool fits = with.misquoted == 0 && with.quoted > without.quoted && with.irregular <= without.irregular;
        return fits && is_shown && (without.quoted == 0 || with.stray == 0) ? std::optional(other) : std::nullopt;
    }

    const FileOptions* options_;
    std::string_view text_;
    bool whole_;
};

}  // namespace

Quoting sniff_quoting(const Head& head, std::string_view text, Dialect dialect) {
    if (!dialect.has_quotes()) return {.dialect = std::move(dialect), .evidence = {}};
    return QuoteSniffer(head, text, dialect).run(dialect);
}

}  // namespace headrace
