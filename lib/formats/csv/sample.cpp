#include "formats/csv/sample.hpp"

#include <algorithm>
#include <map>

#include "base/buffer.hpp"
#include "base/strings.hpp"
#include "data/values/numbers.hpp"
#include "data/values/value_format.hpp"
#include "data/values/written_number.hpp"
#include "formats/csv/scan.hpp"
#include "formats/csv/unescape.hpp"

namespace headrace {
namespace {

constexpr std::size_t most_records = 200;
constexpr std::size_t most_sampled_fields = 100'000;
/// The first records are nearly always within so many bytes, and scanning more would only cost time.
constexpr std::size_t usual_sample_bytes = std::size_t{64} << 10;

std::string content_of(std::string_view field, const Dialect& dialect, Buffer& scratch) {
    if (dialect.has_quotes() && trim(field).starts_with(dialect.quote)) field = trim(field);
    if (field == "\\N" || !needs_unescaping(field, dialect)) return std::string(field);
    char* start = scratch.room(field.size());
    char* end = unescape(field, dialect, start);
    return end != nullptr ? std::string(start, end) : std::string(field);
}

}  // namespace

std::size_t each_record(std::string_view text, const Dialect& dialect,
                        const std::function<bool(std::string_view, std::span<const std::string_view>)>& use) {
    const std::size_t capacity = std::min(text.size(), most_sampled_fields);
    Buffer positions;
    Buffer record_ends;
    positions.resize((capacity + Separators::spare) * sizeof(std::uint32_t));
    record_ends.resize(positions.size());
    Separators found{.positions = positions.as<std::uint32_t>(),
                     .record_ends = record_ends.as<std::uint32_t>(),
                     .capacity = capacity};
    find_separators(text, dialect, found);

    std::vector<std::string_view> fields;
    std::size_t at = 0;
    for (std::size_t i = 0, separator = 0; i < found.records; ++i) {
        if (dialect.newline == '\r' && text[at] == '\n') ++at;
        const char* const start = text.data() + at;
        for (fields.clear(); separator < found.record_ends[i]; at = found.positions[separator++] + 1) {
            std::string_view field = text.substr(at, found.positions[separator] - at);
            if (separator + 1 < found.record_ends[i]) {
                field.remove_suffix(dialect.delimiter.size() - 1);
            } else if (field.ends_with('\r')) {
                field.remove_suffix(1);
            }
            fields.push_back(field);
        }
        if (!use({start, fields.back().data() + fields.back().size()}, fields)) break;
    }
    return at;
}

std::size_t SampleRecord::filled() const {
    return static_cast<std::size_t>(
        std::ranges::count_if(fields, [](const std::string& field) { return !trim(field).empty(); }));
}

Sample::Sample(std::string_view text, const Dialect& read_as) : dialect(read_as) {
    Buffer scratch;
    bool after_gap = false;
    const auto add = [&](std::string_view raw, std::span<const std::string_view> fields) {
        if (dialect.syntax == Syntax::text && raw == "\\.") return false;
        const auto start = static_cast<std::size_t>(raw.data() - text.data());
        SampleRecord record{.fields = {},
                            .raw = raw,
                            .start = start,
                            .end = text.find(dialect.newline, start + raw.size()) + 1,
                            .after_gap = after_gap};
        record.fields.reserve(fields.size());
        for (const std::string_view field : fields) record.fields.push_back(content_of(field, dialect, scratch));
        after_gap = record.filled() == 0;
        if (!after_gap) records.push_back(std::move(record));
        return records.size() < most_records;
    };
    each_record(text.substr(0, usual_sample_bytes), dialect, add);
    if (records.size() >= most_records / 10 || text.size() <= usual_sample_bytes) return;
    records.clear();
    after_gap = false;
    each_record(text, dialect, add);
}

std::size_t Sample::usual_width(std::size_t first) const {
    std::map<std::size_t, std::size_t> counts;
    for (std::size_t i = first; i < records.size(); ++i) ++counts[records[i].fields.size()];
    std::size_t usual = 0;
    std::size_t most = 0;
    for (const auto& [width, count] : counts) {
        if (count >= most) std::tie(usual, most) = std::pair(width, count);
    }
    return usual;
}

std::size_t Sample::count_of_width(std::size_t width) const {
    return static_cast<std::size_t>(
        std::ranges::count_if(records, [&](const SampleRecord& record) { return record.fields.size() == width; }));
}

bool could_be(Type type, std::string_view text) {
    text = trim(text);
    if (is_null_word(text)) return true;
    if (type.list) return text.find_first_of("{[") != std::string_view::npos;
    const bool has_digit = std::ranges::any_of(text, is_digit);
    const std::string lower = ascii_lower(text);
    const bool special = trim(lower, "+-") == "inf" || trim(lower, "+-") == "infinity" || lower == "epoch";
    bool truth = false;
    switch (type.kind) {
        case Kind::boolean: return parse_bool(text, truth) || text == "1.0" || text == "0.0";
        case Kind::int16:
        case Kind::int32:
        case Kind::int64:
        case Kind::float32:
        case Kind::float64:
        case Kind::decimal:
            return special || read_number(text) ||
                   (has_digit && lower.find_first_not_of("0123456789+-_") == std::string::npos);
        case Kind::uuid:
        case Kind::date:
        case Kind::time:
        case Kind::timestamp:
        case Kind::timestamptz:
        case Kind::interval: return special || (has_digit && text.find_first_of(";|\t") == std::string_view::npos);
        default: return true;
    }
}

}  // namespace headrace
