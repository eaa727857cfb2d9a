#include "formats/text/record_splitter.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/strings.hpp"
#include "formats/csv/scan.hpp"
#include "formats/csv/totals.hpp"
#include "headrace/error.hpp"

namespace headrace {
namespace {

constexpr std::chrono::milliseconds quiet_time{100};
constexpr std::size_t longest_tail = std::size_t{1} << 20;

std::uint64_t count_lines(std::string_view text, char newline) {
    return static_cast<std::uint64_t>(std::ranges::count(text, newline));
}

}  // namespace

void end_last_line(Buffer& text, char newline) {
    if (text.view().back() == newline) return;
    char* end = text.data() + text.size();
    if (end[-1] == '\x1A') *--end = newline;
    if (end > text.data() && newline == '\r' && end[-1] == '\n') end[-1] = newline;
    text.push(newline);
}

/// Returns false at the end of the input.
bool RecordSplitter::fill(Buffer& text, std::size_t size, const std::stop_token& stop) {
    ReadWait wait{.stop = stop};
    while (text.size() < size) {
        const std::size_t missing = size - text.size();
        const std::optional<std::size_t> count = input_->read({text.room(missing), missing}, wait);
        if (count == 0) return false;
        if (count) text.resize(text.size() + *count);
        if (!count && find_record_ends(text.view(), setup_.dialect).last > 0) break;
        wait.limit = count && setup_.eager ? std::optional(quiet_time) : std::nullopt;
    }
    return true;
}

void RecordSplitter::refuse_long_row() const {
    const bool quotes = setup_.dialect.has_quotes();
    throw Error(ErrorCode::input,
                fmt::format("{}: line {}: the row is longer than {} bytes{}", setup_.name, setup_.line,
                            setup_.max_row_bytes, quotes ? ", or a quote in it is never closed" : ""),
                "If rows really are that long, raise `max_row_bytes`.");
}

void RecordSplitter::close_last_record(Range& range) const {
    Buffer& text = *range.text;
    const Dialect& dialect = setup_.dialect;
    const bool one_line = count_lines(text.view().substr(0, text.size() - 1), dialect.newline) == 0;
    end_last_line(text, dialect.newline);
    if (find_record_ends(text.view(), dialect).last == 0) {
        if (!dialect.has_quotes()) {
            text.push(dialect.newline);  // The last byte was a backslash.
        } else if (one_line) {
            range.unclosed = true;
        } else {
            throw Error(ErrorCode::input,
                        fmt::format("{}: line {}: a quote in this row is never closed", setup_.name, setup_.line),
                        R"(Close it or, if the file's quotes are data, use `quote` "none".)");
        }
    }
    range.size = text.size();
    range.lines = count_lines(text.view(), dialect.newline);
}

void RecordSplitter::read_records(Range& range, const std::stop_token& stop) {
    Buffer& text = *range.text;
    const std::size_t longest = setup_.max_row_bytes + 2;
    for (std::size_t size = std::min(setup_.range_bytes, longest);; size = std::min(size * 2, longest)) {
        const bool more = fill(text, size, stop);
        if (text.size() == 0) return;
        const RecordEnds ends = find_record_ends(text.view(), setup_.dialect);
        if (ends.last > 0) {
            range.size = range.one_record ? ends.first : ends.last;
            range.lines =
                range.one_record ? count_lines(text.view().substr(0, range.size), setup_.dialect.newline) : ends.lines;
            input_->give_back(text.view().substr(range.size));
            return text.resize(range.size);
        }
        if (!more) return close_last_record(range);
        if (size == longest) refuse_long_row();
        range.one_record = true;
    }
}

void RecordSplitter::shorten(Range& range, std::size_t size) {
    range.lines -= count_lines(range.text->view().substr(size), setup_.dialect.newline);
    range.text->resize(range.size = size);
    ended_ = true;
}

/// In the text format, a line that holds only \. ends the data.
void RecordSplitter::stop_at_end_marker(Range& range, const std::stop_token& stop) {
    const std::string_view text = range.text->view();
    for (std::size_t at = text.find("\\."); at != std::string_view::npos; at = text.find("\\.", at + 1)) {
        if ((at > 0 && text[at - 1] != setup_.dialect.newline) || (text[at + 2] != '\n' && text[at + 2] != '\r'))
            continue;
        if (find_record_ends(text.substr(0, at), setup_.dialect).last != at) continue;
        const bool more = !trim(text.substr(at + 2)).empty() || !trim(input_->peek(4096, {.stop = stop})).empty();
        shorten(range, at);
        if (more) {
            setup_.log(LogLevel::warning,
                       fmt::format("{}: line {} ends the data with \\. and what follows is not loaded", setup_.name,
                                   range.first_line + range.lines));
        }
        return;
    }
}

void RecordSplitter::check_last_row(const LastRowCheck& check, Range& range, const std::stop_token& stop) {
    const std::string_view text = range.text->view();
    const std::optional<std::size_t> start = check.totals_at_end(text, setup_.dialect);
    if (!start) return;
    for (std::size_t size = 1; size <= longest_tail; size *= 8) {
        if (!check.has_only_notes(input_->peek(size, {.stop = stop}), setup_.dialect)) return;
        if (!input_->sees_end()) continue;
        range.totals_line = range.first_line + count_lines(text.substr(0, *start), setup_.dialect.newline);
        return;
    }
}

std::optional<Range> RecordSplitter::next(const std::stop_token& stop) {
    if (ended_) return std::nullopt;
    Range range{.text = pool_.take(), .offset = setup_.offset, .first_line = setup_.line};
    range.text->room((2 * setup_.range_bytes) + 4);
    read_records(range, stop);
    if (setup_.dialect.syntax == Syntax::text) stop_at_end_marker(range, stop);
    if (setup_.last_row_check) check_last_row(*setup_.last_row_check, range, stop);
    if (range.size == 0) return std::nullopt;
    // A sink holds many small ranges at once, as those of small files, and goes by the size of their rows.
    if (range.size < setup_.range_bytes / 8) {
        const std::shared_ptr<Buffer> large = std::exchange(range.text, std::make_shared<Buffer>());
        range.text->room((2 * range.size) + 4);
        range.text->append(large->view());
    }
    range.text->room(range.size);
    setup_.offset += range.size;
    setup_.line += range.lines;
    return range;
}

}  // namespace headrace
