#include "gateway/influx/line_protocol.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <deque>
#include <unordered_map>
#include <utility>

#include "base/strings.hpp"
#include "headrace/value.hpp"

namespace headrace::influx {
namespace {

using ByteSet = std::array<bool, 256>;

constexpr ByteSet set_of(std::string_view bytes) {
    ByteSet set{};
    for (const char c : bytes) set.at(static_cast<unsigned char>(c)) = true;
    return set;
}

constexpr ByteSet ends_value = set_of(", \r\n");
constexpr ByteSet ends_name = set_of(", \n\\");
constexpr ByteSet ends_key = set_of(",= \n\\");

bool is_in(const ByteSet& set, char c) {
    return set[static_cast<unsigned char>(c)];
}

/// A backslash before anything else stands for itself.
void append_unescaped(std::string& out, std::string_view text, std::string_view escaped) {
    for (std::size_t at = 0; at < text.size(); ++at) {
        if (text[at] == '\\' && at + 1 < text.size() && escaped.find(text[at + 1]) != std::string_view::npos) ++at;
        out += text[at];
    }
}

std::string checked_name(std::string_view spelling, std::string_view escaped, std::string_view what) {
    std::string name;
    append_unescaped(name, spelling, escaped);
    if (name.empty() || !is_storable(name)) throw BadValue(fmt::format("{} is empty, or is not UTF-8 text", what));
    if (name.size() > longest_name)
        throw BadValue(fmt::format("{} has more than {} bytes: {}", what, longest_name, in_quotes(name)));
    return name;
}

const char* skip_digits(const char* at) {
    while (is_digit(*at)) ++at;
    return at;
}

template <class Integer>
bool fits(std::string_view digits) {
    constexpr std::size_t always_fits = 18;
    Integer value = 0;
    return digits.size() <= always_fits ||
           std::from_chars(digits.data(), digits.data() + digits.size(), value).ec == std::errc();
}

/// The pass over one text. Each scan stops at a line end, and the text ends with one.
class Parser {
public:
    Parser(std::string_view text, const ParseOptions& options) : text_(text), options_(options), at_(text.data()) {}

    Points run() && {
        while (at_ != end() && result_.rejects.size() <= options_.max_rejects) {
            ++result_.lines;
            while (*at_ == ' ' || *at_ == '\t' || *at_ == '\r') ++at_;
            if (*at_ == '#') at_ = line_end(at_);
            if (*at_ != '\n') read_line();
            ++at_;
        }
        for (Series& series : series_) {
            if (!series.data.points.empty()) result_.measurements.push_back(std::move(series.data));
        }
        return std::move(result_);
    }

private:
    /// A measurement, with what speeds up the reading of its next point.
    struct Series {
        struct Spelt {
            std::string_view text;  ///< With its equals sign.
            std::uint32_t key = 0;
        };
        Measurement data{};
        std::unordered_map<std::string, std::uint32_t> keys{};
        std::vector<Spelt> last_keys{};          ///< Those of its last point, in order, which the next mostly repeats.
        std::vector<std::uint64_t> tag_lines{};  ///< By key: the last line in which it was a tag.
    };

    [[nodiscard]] const char* end() const { return text_.data() + text_.size(); }
    [[nodiscard]] std::uint32_t offset(const char* place) const {
        return static_cast<std::uint32_t>(place - text_.data());
    }
    [[nodiscard]] const char* line_end(const char* from) const { return text_.data() + text_.find('\n', offset(from)); }
    [[nodiscard]] bool at_line_end() const { return *at_ == '\n' || (*at_ == '\r' && at_[1] == '\n'); }

    void read_line() {
        const char* const start = at_;
        const std::uint64_t line = result_.lines;
        Series* series = nullptr;
        std::size_t known_keys = 0;
        try {
            series = &read_measurement();
            known_keys = series->data.keys.size();
            read_point(*series, start);
        } catch (const BadValue& bad) {
            if (series != nullptr) forget_point(*series, known_keys);
            at_ = end_of_bad_line(start);
            result_.lines = line + static_cast<std::uint64_t>(std::count(start, at_, '\n'));
            result_.rejects.push_back({.line = line,
                                       .column = bad.column(),
                                       .error = bad.what(),
                                       .raw = std::string(trim({start, at_}, "\r"))});
        }
    }

    /// No column is to be made for a key that only a bad line has.
    static void forget_point(Series& series, std::size_t known_keys) {
        Measurement& data = series.data;
        data.cells.resize(data.points.empty() ? 0 : data.points.back().cells_end);
        for (; data.keys.size() > known_keys; data.keys.pop_back()) series.keys.erase(data.keys.back().name);
        series.tag_lines.resize(known_keys);
        series.last_keys.clear();
    }

    /// A string may hold line ends, and what follows those must not be taken for points.
    [[nodiscard]] const char* end_of_bad_line(const char* at) const {
        for (bool in_fields = false; *at != '\n'; ++at) {
            if (*at == '\\' && at[1] != '\n' && at[1] != '\\') {
                ++at;
            } else if (*at == ' ') {
                in_fields = true;
            } else if (in_fields && *at == '=' && at[1] == '"') {
                // A quote that more text follows opens a later line's string.
                if (const char* quote = closing_quote(at + 2); quote != nullptr && is_in(ends_value, quote[1]))
                    at = quote;
            }
        }
        return at;
    }

    [[nodiscard]] const char* closing_quote(const char* at) const {
        for (; at < end(); at += *at == '\\' && at + 1 < end() ? 2 : 1) {
            if (*at == '"') return at;
        }
        return nullptr;
    }

    /// Reads up to one of the bytes, unless a backslash stands before it. Returns whether there was any backslash.
    bool scan(const ByteSet& stops, std::string_view escaped) {
        for (bool has_backslash = false;; has_backslash = true) {
            const char* at = at_;
            while (!is_in(stops, *at)) ++at;
            at_ = at;
            if (*at != '\\') return has_backslash;
            at_ += escaped.find(at[1]) != std::string_view::npos ? 2 : 1;
        }
    }

    Series& read_measurement() {
        const char* const start = at_;
        scan(ends_name, ", ");
        const std::string_view spelling(start, at_);
        if (last_ != nullptr && spelling == last_spelling_) return *last_;
        auto known = by_spelling_.find(spelling);
        if (known == by_spelling_.end()) {
            std::string name = checked_name(spelling, ", ", "the measurement's name");
            if (series_.size() == most_measurements)
                throw BadValue(fmt::format("the request has more than {} measurements", most_measurements));
            series_.push_back({.data = {.name = std::move(name)}});
            known = by_spelling_.emplace(spelling, &series_.back()).first;
        }
        last_spelling_ = spelling;
        return *(last_ = known->second);
    }

    void read_point(Series& series, const char* start) {
        const std::uint64_t line = result_.lines;
        std::size_t place = 0;
        while (*at_ == ',') {
            ++at_;
            read_tag(series, read_key(series, place++, true), line);
        }
        while (*at_ == ' ') ++at_;
        if (at_line_end()) throw BadValue("the point has no field");
        for (bool has_more = true; has_more; at_ += has_more ? 1 : 0) {
            read_field(series, read_key(series, place++, false), line);
            has_more = *at_ == ',';
        }
        const std::int64_t nanoseconds = read_time();
        series.data.points.push_back({.nanoseconds = nanoseconds,
                                      .line = static_cast<std::uint32_t>(line),
                                      .start = offset(start),
                                      .end = offset(at_),
                                      .cells_end = static_cast<std::uint32_t>(series.data.cells.size())});
        if (*at_ == '\r') ++at_;
    }

    /// Reads the equals sign too.
    std::uint32_t read_key(Series& series, std::size_t place, bool is_tag) {
        if (place < series.last_keys.size()) {
            const auto [text, key] = series.last_keys[place];
            if (std::string_view(at_, end()).starts_with(text)) {
                at_ += text.size();
                return key;
            }
        }
        const char* const start = at_;
        scan(ends_key, ",= ");
        const std::string_view what = is_tag ? "tag" : "field";
        if (*at_ != '=') throw BadValue(fmt::format("the {} {} has no value", what, in_quotes({start, at_})));
        std::string name =
            checked_name({start, at_++}, is_tag ? ",= " : ",= \"", is_tag ? "a tag's key" : "a field's key");
        if (name == "time" || is_system_column(name))
            throw BadValue(fmt::format("a {} cannot be called {}", what, in_quotes(name)));
        auto known = series.keys.find(name);
        if (known == series.keys.end()) {
            if (series.keys.size() == most_keys)
                throw BadValue(fmt::format("the measurement has more than {} tags and fields", most_keys));
            known = series.keys.emplace(name, static_cast<std::uint32_t>(series.keys.size())).first;
            series.data.keys.push_back({.name = std::move(name), .kind = unknown_kind, .is_tag = is_tag});
            series.tag_lines.push_back(0);
        }
        series.last_keys.resize(std::max(series.last_keys.size(), place + 1));
        series.last_keys[place] = {.text = {start, at_}, .key = known->second};
        return known->second;
    }

    void read_tag(Series& series, std::uint32_t key, std::uint64_t line) {
        const char* const start = at_;
        const bool has_backslash = scan(ends_name, ",= ");
        const std::string& name = series.data.keys[key].name;
        if (at_ == start) throw BadValue(fmt::format("the tag {} has no value", in_quotes(name)), name);
        if (std::exchange(series.tag_lines[key], line) == line)
            throw BadValue(fmt::format("the tag {} is there twice", in_quotes(name)), name);
        add_cell(series, key, Kind::text, {start, at_}, has_backslash ? ",= " : "");
    }

    void read_field(Series& series, std::uint32_t key, std::uint64_t line) {
        const std::string& name = series.data.keys[key].name;
        if (series.tag_lines[key] == line)
            throw BadValue(fmt::format("{} is both a tag and a field", in_quotes(name)), name);
        const char* const start = at_;
        if (*start == '"') {
            const char* const quote = closing_quote(start + 1);
            if (quote == nullptr || !is_in(ends_value, quote[1]))
                throw BadValue(fmt::format("the string in {} has no closing quote at its end", in_quotes(name)), name);
            const std::string_view text(start + 1, quote);
            at_ = quote + 1;
            result_.lines += static_cast<std::uint64_t>(std::ranges::count(text, '\n'));
            return add_cell(series, key, Kind::text, text, text.find('\\') != std::string_view::npos ? "\"\\" : "");
        }
        if (read_number(series, key)) return;
        while (!is_in(ends_value, *at_)) ++at_;
        static constexpr std::array<std::string_view, 10> truths{"t", "T", "true",  "True",  "TRUE",
                                                                 "f", "F", "false", "False", "FALSE"};
        if (std::ranges::find(truths, std::string_view(start, at_)) == truths.end())
            throw BadValue(fmt::format("{} in {} is not a number that fits, true, false or a quoted string",
                                       in_quotes({start, at_}), in_quotes(name)),
                           name);
        add_cell(series, key, Kind::boolean, {start, at_}, "");
    }

    bool read_number(Series& series, std::uint32_t key) {
        const char* const digits = at_ + (*at_ == '-' ? 1 : 0);
        const char* at = skip_digits(digits);
        if (at != digits && (*at == 'i' || *at == 'u') && is_in(ends_value, at[1])) {
            const std::string_view number(at_, at);
            if (*at == 'i' ? !fits<std::int64_t>(number) : (digits != at_ || !fits<std::uint64_t>(number)))
                return false;
            add_cell(series, key, *at == 'i' ? Kind::int64 : Kind::decimal, number, "");
            at_ = at + 1;
            return true;
        }
        if (*at == '.') at = skip_digits(at + 1);
        if (at == digits || (at == digits + 1 && *digits == '.')) return false;
        if (*at == 'e' || *at == 'E') {
            const char* const exponent = at + (at[1] == '+' || at[1] == '-' ? 2 : 1);
            if ((at = skip_digits(exponent)) == exponent) return false;
        }
        if (!is_in(ends_value, *at)) return false;
        add_cell(series, key, Kind::float64, {std::exchange(at_, at), at}, "");
        return true;
    }

    std::int64_t read_time() {
        while (*at_ == ' ') ++at_;
        if (at_line_end()) return options_.now;
        const char* const start = at_;
        std::int64_t time = 0;
        const auto [stop, error] = std::from_chars(start, end(), time);
        for (at_ = stop; *at_ == ' ';) ++at_;
        if (stop == start || !at_line_end())
            throw BadValue(in_quotes(trim({start, line_end(start)})) +
                           " is not a valid timestamp, which must be a whole number");
        if (error != std::errc() || __builtin_mul_overflow(time, options_.precision.count(), &time))
            throw BadValue(in_quotes({start, stop}) +
                           " is not between the years 1677 and 2262; is the precision right?");
        return time;
    }

    void add_cell(Series& series, std::uint32_t key, Kind kind, std::string_view text, std::string_view escaped) {
        if (Kind& known = series.data.keys[key].kind; known != kind) {
            const auto is_number = [](Kind each) { return each >= Kind::int64 && each <= Kind::decimal; };
            if (known == unknown_kind) {
                known = kind;
            } else if (is_number(known) && is_number(kind)) {
                known = Kind::decimal;
            }
        }
        std::size_t start = offset(text.data());
        std::size_t stop = start + text.size();
        if (!escaped.empty()) {
            start = text_.size() + result_.unescaped.size();
            append_unescaped(result_.unescaped, text, escaped);
            stop = text_.size() + result_.unescaped.size();
        }
        series.data.cells.push_back(
            {.key = key, .start = static_cast<std::uint32_t>(start), .end = static_cast<std::uint32_t>(stop)});
    }

    /// A key has this until its first value has been read.
    static constexpr Kind unknown_kind = Kind::bytes;

    std::string_view text_;
    ParseOptions options_;
    const char* at_;
    Points result_;
    std::deque<Series> series_;
    std::unordered_map<std::string_view, Series*> by_spelling_;
    Series* last_ = nullptr;
    std::string_view last_spelling_;
};

}  // namespace

Points parse(std::string_view text, const ParseOptions& options) {
    return Parser(text, options).run();
}

}  // namespace headrace::influx
