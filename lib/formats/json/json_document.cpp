#include "formats/json/json_document.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "base/buffer.hpp"
#include "base/require.hpp"
#include "base/strings.hpp"
#include "data/values/json.hpp"
#include "headrace/value.hpp"

namespace headrace {
namespace {

constexpr std::size_t document_block = std::size_t{128} << 10;
constexpr std::size_t longest_path_key = 4096;

/// A key, an index such as 0, or * for any.
using PathSteps = std::vector<std::string>;

PathSteps steps_of(std::string_view path) {
    const std::string whole(path);
    PathSteps steps;
    if (path == "$" || path.starts_with("$.") || path.starts_with("$[")) path.remove_prefix(1);
    const char separator = path.starts_with('/') ? '/' : '.';
    while (!path.empty()) {
        std::size_t end = std::min({path.find(separator), path.find('['), path.size()});
        if (path[0] == '[') {
            end = path.find(']');
            require(end != std::string_view::npos, "`json_path` " + in_quotes(whole) + " has a [ that is never closed");
            steps.emplace_back(end == 1 ? "*" : trim(path.substr(1, end - 1), "'\""));
            ++end;
        } else if (end > 0) {
            steps.emplace_back(path.substr(0, end));
        }
        path.remove_prefix(std::max<std::size_t>(end, 1));
    }
    // An array's elements are the rows anyway.
    if (!steps.empty() && steps.back() == "*" && whole.ends_with(']')) steps.pop_back();
    return steps;
}

constexpr bool is_json_space(char c) {
    return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

constexpr std::array<bool, 256> table_of(std::string_view characters) {
    std::array<bool, 256> table{};
    for (const char c : characters) table[static_cast<unsigned char>(c)] = true;
    return table;
}

/// Follows the structure of documents outside their rows, and copies the rows, which the parser of lines then checks.
class DocumentScanner {
public:
    DocumentScanner(std::string name, PathSteps path, std::size_t max_depth)
        : name_(std::move(name)), path_(std::move(path)), max_depth_(max_depth) {}

    void scan(std::string_view text, Buffer& out) {
        for (const char *at = text.data(), *end = at + text.size(); at != end;) {
            if (row_depth_ > 0) {
                at = copy_row(at, end, out);
            } else if (take(*at, out)) {
                ++at;
            }
        }
    }

    void finish(Buffer& out) {
        if (in_word_) end_value(out);
        if (row_depth_ > 0 || in_string_ || !open_.empty()) refuse("it ends too soon, as if it had been cut");
        if (!has_found_ && !path_.empty()) refuse_missing_rows();
    }

    [[nodiscard]] const std::optional<std::string>& first_rows() const { return first_rows_; }

private:
    enum class Next { value, key, colon, comma };
    struct Container {
        bool is_array = false;
        bool is_on_path = false;
        bool has_step = false;  ///< One of its values is on the path.
        std::size_t index = 0;
        std::string key{};
    };

    [[noreturn]] void refuse(std::string_view why) const {
        throw Error(ErrorCode::input, fmt::format("{}: line {}: the JSON is not valid: {}", name_, line_, why));
    }

    /// One page of many may be an error message, and then the others are not all the rows.
    [[noreturn]] void refuse_missing_rows() const {
        throw Error(
            ErrorCode::input, fmt::format("{}: line {}: there is no array or object at `json_path`", name_, line_),
            first_rows_ && !has_found_ ? fmt::format("It has rows at `json_path` {}.", in_quotes(*first_rows_)) : "");
    }

    /// Whether the innermost container is on the path, which goes on with one particular key or index.
    [[nodiscard]] bool expects_step() const {
        return open_.back().is_on_path && open_.size() <= path_.size() && path_[open_.size() - 1] != "*";
    }

    /// The hot loop. Line ends become spaces.
    const char* copy_row(const char* at, const char* end, Buffer& out) {
        static constexpr std::array in_string = table_of("\"\\\n");
        static constexpr std::array outside = table_of("\"{}[]\n\r");
        char* to = out.room(static_cast<std::size_t>(end - at) + 1);
        while (at != end && row_depth_ > 0) {
            if (std::exchange(is_escaped_, false) && *at != '\n') *to++ = *at++;
            const std::array<bool, 256>& stops = in_string_ ? in_string : outside;
            while (at != end && !stops[static_cast<unsigned char>(*at)]) *to++ = *at++;
            if (at == end) break;
            const char c = *at++;
            *to++ = is_json_space(c) ? ' ' : c;
            if (c == '"') {
                in_string_ = !in_string_;
            } else if (c == '\\') {
                is_escaped_ = true;
            } else if (c == '\n') {
                if (in_string_) refuse("a string is never closed");
                ++line_;
            } else if (c != '\r') {
                c == '{' || c == '[' ? ++row_depth_ : --row_depth_;
            }
        }
        out.advance_to(to);
        if (row_depth_ == 0) end_value(out);
        return at;
    }

    /// Takes one byte outside the rows that are objects or arrays. Returns false if it must be given again.
    bool take(char c, Buffer& out) {
        if (in_string_) {
            take_in_string(c, out);
            return true;
        }
        if (in_word_) {
            const bool goes_on = !is_json_space(c) && std::string_view(",:]}[{\"").find(c) == std::string_view::npos;
            if (goes_on && is_row_) out.push(c);
            if (!goes_on) end_value(out);
            return goes_on;
        }
        if (is_json_space(c)) {
            line_ += c == '\n' ? 1 : 0;
        } else if (c == ']' || c == '}') {
            const bool may_end = !open_.empty() && open_.back().is_array == (c == ']') &&
                                 (next_ == Next::comma || next_ == (c == ']' ? Next::value : Next::key));
            if (!may_end) refuse(fmt::format("a {} closes nothing", c));
            if (expects_step() && !open_.back().has_step) refuse_missing_rows();
            open_.pop_back();
            end_value(out);
        } else if (next_ == Next::comma) {
            if (c != ',') refuse("a comma is missing");
            ++open_.back().index;
            next_ = open_.back().is_array ? Next::value : Next::key;
        } else if (next_ == Next::colon) {
            if (c != ':') refuse("a colon is missing");
            next_ = Next::value;
        } else if (next_ == Next::key) {
            if (c != '"') refuse("a key is missing, or is not in double quotes");
            in_string_ = true;
            open_.back().key = c;
        } else {
            begin_value(c, out);
        }
        return true;
    }

    void take_in_string(char c, Buffer& out) {
        if (c == '\n') refuse("a string is never closed");
        in_string_ = is_escaped_ || c != '"';
        is_escaped_ = !is_escaped_ && c == '\\';
        if (next_ != Next::key) {
            if (is_row_) out.push(c == '\r' ? ' ' : c);
            if (!in_string_) end_value(out);
            return;
        }
        std::string& key = open_.back().key;
        if (key.size() < longest_path_key) key += c;
        if (in_string_) return;
        next_ = Next::colon;
        try {
            key = json_unquote(key);
        } catch (const BadValue&) {
            key.clear();
        }
    }

    [[nodiscard]] bool value_is_on_path() const {
        if (open_.empty()) return true;
        const Container& parent = open_.back();
        if (!parent.is_on_path || open_.size() > path_.size()) return false;
        const std::string& step = path_[open_.size() - 1];
        return step == "*" || step == (parent.is_array ? std::to_string(parent.index) : parent.key);
    }

    void note_rows() {
        std::string path;
        for (const Container& each : std::span(open_).first(open_.size() - 1)) {
            const bool is_plain = each.key.find_first_of(".[/") == std::string::npos;
            path += each.is_array ? "[*]" : (is_plain ? (path.empty() ? "" : ".") + each.key : "['" + each.key + "']");
        }
        first_rows_ = path.empty() ? "$" : path;
    }

    void begin_value(char c, Buffer& out) {
        const bool is_nested = c == '{' || c == '[';
        if (c == ',' || c == ':' || (open_.empty() && !is_nested)) refuse("an object or an array is missing");
        const bool in_array = !open_.empty() && open_.back().is_array;
        const bool is_on_path = value_is_on_path();
        const bool is_at_path = is_on_path && open_.size() == path_.size();
        if (c == '{' && in_array && !first_rows_) note_rows();
        if (is_on_path && !open_.empty()) {
            if (expects_step() && !is_nested && c != 'n') refuse_missing_rows();
            open_.back().has_step = true;
        }
        has_found_ |= is_at_path && is_nested;
        is_row_ = (is_at_path && c == '{') || (in_array && open_.back().is_on_path && open_.size() > path_.size());
        if (is_row_) {
            for (; out_line_ < line_; ++out_line_) out.push('\n');
            out.push(c);
        }
        if (!is_nested) {
            (c == '"' ? in_string_ : in_word_) = true;
        } else if (is_row_) {
            row_depth_ = 1;
        } else {
            if (open_.size() == max_depth_)
                refuse(fmt::format("it is nested more than {} deep (see `max_json_depth`)", max_depth_));
            open_.push_back({.is_array = c == '[', .is_on_path = is_on_path});
            next_ = c == '[' ? Next::value : Next::key;
        }
    }

    void end_value(Buffer& out) {
        if (std::exchange(is_row_, false)) {
            out.push('\n');
            ++out_line_;
        }
        in_word_ = false;
        next_ = open_.empty() ? Next::value : Next::comma;
    }

    std::string name_;
    PathSteps path_;
    std::size_t max_depth_;

    std::vector<Container> open_;
    Next next_ = Next::value;
    bool in_string_ = false;
    bool is_escaped_ = false;
    bool in_word_ = false;  ///< In a number, true, false or null.
    bool is_row_ = false;
    std::size_t row_depth_ = 0;
    std::uint64_t line_ = 1;
    std::uint64_t out_line_ = 1;
    bool has_found_ = false;
    std::optional<std::string> first_rows_;
};

class DocumentStream final : public ByteStream {
public:
    DocumentStream(std::unique_ptr<ByteStream> documents, DocumentScanner scanner)
        : documents_(std::move(documents)), scanner_(std::move(scanner)) {}

    std::optional<std::size_t> read(std::span<char> into, const ReadWait& wait) override {
        while (rest_.empty() && !has_ended_) {
            const std::optional<std::size_t> count = documents_->read({in_.room(document_block), document_block}, wait);
            if (!count) return std::nullopt;
            out_.resize(0);
            has_ended_ = *count == 0;
            has_ended_ ? scanner_.finish(out_) : scanner_.scan({in_.data(), *count}, out_);
            rest_ = out_.view();
        }
        const std::size_t count = rest_.copy(into.data(), into.size());
        rest_.remove_prefix(count);
        return count;
    }

private:
    std::unique_ptr<ByteStream> documents_;
    DocumentScanner scanner_;
    Buffer in_;
    Buffer out_;
    std::string_view rest_;
    bool has_ended_ = false;
};

}  // namespace

void check_json_path(const std::string& path) {
    (void)steps_of(path);
}

std::unique_ptr<ByteStream> as_json_lines(std::unique_ptr<ByteStream> documents, std::string name,
                                          const std::string& path, std::size_t max_depth) {
    return std::make_unique<DocumentStream>(std::move(documents),
                                            DocumentScanner(std::move(name), steps_of(path), max_depth));
}

std::optional<std::string> likely_json_path(std::string_view start) {
    constexpr std::size_t deep_enough = 100;
    // No document is this deep, so nothing is taken for a row.
    DocumentScanner scanner({}, PathSteps(deep_enough + 1, "*"), deep_enough);
    Buffer none;
    try {
        scanner.scan(start.substr(0, std::size_t{1} << 20), none);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): reading it will say what is wrong
    }
    return scanner.first_rows();
}

}  // namespace headrace
