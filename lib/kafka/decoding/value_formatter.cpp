#include "kafka/decoding/value_formatter.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <ranges>

#include "headrace/kafka/fault.hpp"
#include "kafka/decoding/unstated.hpp"
#include "kafka/spelling.hpp"
#include "kafka/values/scalars.hpp"

#include "headrace/value.hpp"

namespace headrace::kafka {
namespace {

using Family = Column::Family;
using Type = Json::Type;
using enum Encoding::Kind;

constexpr std::size_t uuid_length = 36;

/// Version 3, with no namespace, as Java makes it.
std::string uuid_named(const std::string& name) {
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    EVP_Q_digest(nullptr, "MD5", nullptr, name.data(), name.size(), digest.data(), nullptr);
    digest[6] = (digest[6] & 0x0F) | 0x30;
    digest[8] = (digest[8] & 0x3F) | 0x80;
    return uuid_text({reinterpret_cast<const char*>(digest.data()), 16});
}

void append_quoted(std::string& out, std::string_view text) {
    out += '"';
    for (const char c : text) {
        if (c == '"' || c == '\\') out += '\\';
        out += c;
    }
    out += '"';
}

std::string hstore_text(const Json& object) {
    std::string text;
    for (const Json& member : object) {
        if (!text.empty()) text += ',';
        append_quoted(text, member.name);
        text += member.is(Type::null) ? "=>NULL" : "=>";
        if (!member.is(Type::null)) append_quoted(text, member.text);
    }
    return text;
}

/// Oracle's NUMBER and doubles give whole numbers as 1.0.
std::string_view without_zero_fraction(std::string_view number) {
    const std::size_t point = number.find('.');
    const bool is_whole = point != 0 && point != std::string_view::npos && number.find_last_not_of('0') == point;
    return is_whole ? number.substr(0, point) : number;
}

int scale_in(const Json& scale) {
    int number = 0;
    if (std::from_chars(scale.text.data(), scale.text.data() + scale.text.size(), number).ec != std::errc())
        throw BadValue(shown(scale.raw) + " is not a scale");
    return number;
}

}  // namespace

ValueFormatter::ValueFormatter(const Settings& settings)
    : settings_(&settings),
      finds_placeholders_(settings.is_debezium() && !settings.unavailable_value.empty()),
      shortest_placeholder_(std::min(settings.unavailable_value.size(), uuid_length)),
      placeholder_base64_(to_base64(settings.unavailable_value)),
      placeholder_uuid_(uuid_named(settings.unavailable_value)) {}

bool ValueFormatter::matches_placeholder(const Json& value) const {
    const std::string& mark = settings_->unavailable_value;
    if (value.is(Type::string)) {
        // An hstore can come as JSON in a string.
        const bool as_map =
            value.text.size() == (2 * mark.size()) + 7 && value.text == fmt::format(R"({{"{0}":"{0}"}})", mark);
        return value.text == mark || value.text == placeholder_base64_ || as_map;
    }
    if (value.empty()) return false;
    const Json& first = *value.begin();
    if (value.is(Type::object)) return value.nodes == 2 && first.name == mark && first.text == mark;
    if (first.is(Type::string))
        return value.nodes == 2 && (matches_placeholder(first) || first.text == placeholder_uuid_);
    if (value.nodes != mark.size() + 1) return false;
    std::size_t at = 0;
    for (const Json& element : value) {
        if (element.raw != std::to_string(static_cast<signed char>(mark[at++]))) return false;
    }
    return true;
}

std::optional<std::string_view> ValueFormatter::spell(const Json& value, const Column& column,
                                                      const Encoding& encoding) {
    if (!column.list || value.is(Type::null)) return item(value, column, encoding);
    if (encoding.kind == mask) return from_labels(value.text, column, encoding);
    if (!value.is(Type::array)) return without_zeros(value.text, false);
    std::string literal;
    append_array(literal, value, column, encoding);
    return text_ = std::move(literal);
}

void ValueFormatter::append_array(std::string& literal, const Json& array, const Column& column,
                                  const Encoding& encoding) {
    literal += '{';
    for (const Json& element : array) {
        if (literal.back() != '{') literal += ',';
        if (element.is(Type::array) && column.family != Family::json) {
            append_array(literal, element, column, encoding);
        } else if (const std::optional<std::string_view> text = item(element, column, encoding)) {
            append_quoted(literal, *text);
        } else {
            literal += "NULL";
        }
    }
    literal += '}';
}

std::optional<std::string_view> ValueFormatter::item(const Json& value, const Column& column,
                                                     const Encoding& encoding) {
    if (encoding.is_unsettled) return item(value, column, settled_encoding(value, column, connector_, *settings_));
    switch (value.type) {
        case Type::null: return std::nullopt;
        case Type::number: return from_number(value.raw, column, encoding);
        case Type::string: return from_string(value, column, encoding);
        case Type::boolean:
            if (!column.is_number() && column.family != Family::bits) return value.raw;
            return value.raw == "true" ? "1" : "0";
        default: return from_nested(value, column, encoding);
    }
}

std::string_view ValueFormatter::from_number(std::string_view number, const Column& column, const Encoding& encoding) {
    if (column.family == Family::integer) return without_zero_fraction(number);
    if (column.is_number() || column.family == Family::json) return number;
    if (column.family == Family::bits && !settings_->has_plain_rows())
        return text_ = bits_of_number(number, column.precision);
    text_.clear();
    if (encoding.kind == days) {
        append_date(text_, number);
    } else if (encoding.kind == instant) {
        // Debezium counts a wall clock's time as if it were UTC.
        const bool has_own_zone = settings_->is_debezium() && !settings_->values.timezone.empty();
        append_instant(text_, number, *encoding.size, column.family == Family::timestamptz && !has_own_zone);
    } else if (encoding.kind == time_of_day || encoding.kind == duration) {
        append_duration(text_, number, *encoding.size);
    } else {
        return number;
    }
    return text_;
}

std::optional<std::string_view> ValueFormatter::from_string(const Json& value, const Column& column,
                                                            const Encoding& encoding) {
    const std::string_view text = value.text;
    if (encoding.kind >= base64 && encoding.kind <= bits) return from_bytes(text, column, encoding);
    if (!encoding.labels.empty() && !column.is_number() && column.family != Family::bits)
        return from_labels(text, column, encoding);
    if (column.encoding_is_set && is_count(text)) return from_number(text, column, encoding);
    if (column.family == Family::integer) return without_zeros(without_zero_fraction(text), false);
    if (column.is_number() && text == "POSITIVE_INFINITY") return "Infinity";
    if (column.is_number() && text == "NEGATIVE_INFINITY") return "-Infinity";
    const Format format = settings_->format;
    if (column.family == Family::json) {
        // The other formats put a JSON document into a string.
        return without_zeros(format == Format::maxwell || format == Format::json ? value.raw : text, true);
    }
    if (column.is_dated()) {
        if (settings_->zero_dates_are_null && text.starts_with("0000-00-00")) return std::nullopt;
        if (text_.clear(); append_far_year(text_, text)) return text_;
        // Maxwell writes a TIMESTAMP in UTC, and does not say so.
        if (format == Format::maxwell && column.family == Family::timestamptz && settings_->values.timezone.empty() &&
            text.size() >= 19 && text.find_first_not_of("0123456789:.", 11) == std::string_view::npos)
            return (text_ = text).append("+00");
        // Older releases of GoldenGate put a colon between date and time.
        if (text.size() > 11 && text[10] == ':' && text[4] == '-') return (text_ = text).replace(10, 1, " ");
    } else if (column.family == Family::bits && format == Format::canal) {
        return text_ = bits_of_number(text, column.precision);
    } else if (column.family == Family::hstore && text.starts_with('{')) {
        const std::string padded = std::string(text) + std::string(JsonParser::padding, ' ');
        return text_ = hstore_text(*hstore_parser_.parse({padded.data(), text.size()}).begin());
    }
    return text.size() + 2 == value.raw.size() ? text : without_zeros(text, false);
}

std::string_view ValueFormatter::from_bytes(std::string_view text, const Column& column, const Encoding& encoding) {
    if (encoding.kind == decimal) {
        try {
            const std::string bytes = from_base64(text);
            if (!encoding.size) throw BadValue("the scale of this decimal is in neither the message nor the column");
            text_ = decimal_text(bytes, *encoding.size);
        } catch (const BadValue& bad) {
            throw BadValue(fmt::format("{}; see the settings decimal_mode and scales", bad.what()));
        }
        const std::size_t last = text_.find_last_not_of('0');
        if (column.family == Family::integer && last != std::string::npos && text_[last] == '.') text_.resize(last);
        return text_;
    }
    if (encoding.kind == hex) return (text_ = "\\x").append(text);
    const std::string bytes = encoding.kind == latin1 ? from_latin1(text) : from_base64(text);
    if (column.family == Family::bytes) return text_ = bytea(bytes);
    if (encoding.kind == bits && column.is_number())
        return text_ = decimal_text('\0' + std::string(bytes.rbegin(), bytes.rend()), 0);
    if (encoding.kind == bits) return text_ = bits_text(bytes, encoding.size);
    if (column.family == Family::uuid || column.family == Family::geometry) return text_ = bytea(bytes).substr(2);
    // The sink refuses bytes that are not UTF-8.
    return text_ = std::string(without_zeros(bytes, false));
}

std::string_view ValueFormatter::from_labels(std::string_view text, const Column& column, const Encoding& encoding) {
    const std::vector<std::string>& labels = encoding.labels;
    std::uint64_t number = 0;
    std::vector<std::string_view> chosen;
    const bool is_number =
        is_digits(text) && std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc();
    if (is_number && (encoding.kind == ordinal ? number : std::uint64_t(std::bit_width(number))) <= labels.size()) {
        for (std::size_t i = 0; i < labels.size(); ++i) {
            if (encoding.kind == ordinal ? number == i + 1 : i < 64 && (number >> i & 1) != 0)
                chosen.emplace_back(labels[i]);
        }
    } else if (is_number && std::ranges::find(labels, text) == labels.end()) {
        throw BadValue(shown(text) + " stands for no label that mysqlType lists");
    } else {
        for (const auto label : std::views::split(text, ',')) chosen.emplace_back(label.begin(), label.end());
    }
    text_.clear();
    for (const std::string_view& label : chosen) {
        if (&label != chosen.data()) text_ += ',';
        column.list ? append_quoted(text_, label) : void(text_ += label);
    }
    return column.list ? text_ = '{' + text_ + '}' : text_;
}

std::string_view ValueFormatter::from_nested(const Json& value, const Column& column, const Encoding& encoding) {
    if (column.family == Family::json) return without_zeros(value.raw, true);
    if (value.is(Type::array)) {
        if (settings_->format != Format::maxwell) return value.raw;
        // MySQL's SET.
        std::string members;
        for (const Json& member : value) {
            if (!member.is(Type::string)) return value.raw;
            members.append(&member == &*value.begin() ? "" : ",").append(member.text);
        }
        return text_ = std::move(members);
    }
    const Json* scale = value.find("scale");
    const Json* unscaled = value.find("value");
    if (scale != nullptr && unscaled != nullptr && (encoding.kind == decimal || column.is_number()))
        return from_bytes(unscaled->text, column, {decimal, scale_in(*scale)});
    if (column.family == Family::hstore) return text_ = hstore_text(value);
    if (column.family == Family::point && value.find("x") != nullptr)
        return text_ = fmt::format("({},{})", value.text_of("x"), value.text_of("y"));
    const Json* shape = value.find("wkb");
    if (shape == nullptr || (column.family != Family::geometry && column.family != Family::bytes)) return value.raw;
    (void)from_bytes(shape->text, column, {base64});
    if (const Json* srid = value.find("srid"); srid != nullptr && column.family == Family::geometry)
        text_.insert(0, fmt::format("SRID={};", srid->text));
    return text_;
}

std::string_view ValueFormatter::without_zeros(std::string_view text, bool is_json) {
    using namespace std::string_view_literals;
    const std::string_view zero = is_json ? "\\u0000" : "\0"sv;
    if (text.find(zero) == std::string_view::npos) return text;
    if (!settings_->escape_zero) {
        if (is_json) return text;  // json takes it, and jsonb says why it does not.
        throw BadValue("text cannot hold a NUL character; the setting escape_zero stores it as \\0");
    }
    text_.clear();
    while (!text.empty()) {
        const bool found = text.starts_with(zero);
        const std::size_t size =
            found ? zero.size() : std::min<std::size_t>(is_json && text[0] == '\\' ? 2 : 1, text.size());
        text_ += found ? (is_json ? "\\\\0" : "\\0") : text.substr(0, size);
        text.remove_prefix(size);
    }
    return text_;
}

}  // namespace headrace::kafka
