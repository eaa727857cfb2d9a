#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "base/buffer.hpp"
#include "base/strings.hpp"
#include "data/batch/cells.hpp"
#include "data/values/datetime.hpp"
#include "data/values/json.hpp"
#include "data/values/numbers.hpp"
#include "headrace/column.hpp"

namespace headrace {
namespace {

struct Storage {
    Buffer values;
    std::vector<std::uint32_t> offsets{0};
    std::vector<std::uint8_t> bits;
    /// These two end after their last set bit while rows are added. Until then the first marks the NULLs.
    std::vector<std::uint8_t> validity;
    std::vector<std::uint8_t> absent;
};

void put_bit(std::vector<std::uint8_t>& bits, std::size_t index, bool value) {
    if (index / 8 >= bits.size()) bits.resize((index / 8) + 1);
    set_bit(bits.data(), index, value);
}

void clear_bits_from(std::vector<std::uint8_t>& bits, std::size_t index) {
    if (index / 8 >= bits.size()) return;
    bits.resize((index / 8) + 1);
    bits.back() &= static_cast<std::uint8_t>((1U << (index % 8)) - 1);
}

/// Null if no bit has been set.
const std::uint8_t* completed(std::vector<std::uint8_t>& bits, std::size_t size, bool inverted) {
    if (bits.empty()) return nullptr;
    bits.resize((size / 8) + 1);
    for (std::uint8_t& byte : bits) byte ^= inverted ? 0xFF : 0;
    return bits.data();
}

[[noreturn]] void refuse(const Value& value, Type type) {
    throw BadValue(fmt::format("{} does not fit {}", in_quotes(value.as<std::string>()), type.name()));
}

template <class T>
T narrow(const Value& value, Type type) {
    const auto number = value.as<std::int64_t>();
    if (!std::in_range<T>(number)) refuse(value, type);
    return static_cast<T>(number);
}

double wide_float(const Value& value) {
    const auto* integer = value.get_if<std::int64_t>();
    return integer != nullptr ? static_cast<double>(*integer) : value.as<double>();
}

float narrow_float(const Value& value) {
    if (const auto* integer = value.get_if<std::int64_t>()) return static_cast<float>(*integer);
    const auto wide = value.as<double>();
    auto number = static_cast<float>(wide);
    if (std::isinf(number) != std::isinf(wide) || (number == 0) != (wide == 0)) refuse(value, Kind::float32);
    // Going through a double would round twice.
    float direct = 0;
    const auto* text = value.get_if<std::string>();
    return text != nullptr && parse_float(trim(*text), direct) ? direct : number;
}

/// Reads "+12" or "-12", and then `unit`, off the front of the text.
template <class T>
bool take_signed(std::string_view& text, std::string_view unit, T& out) {
    if (text.size() < 2 || (text[0] != '+' && text[0] != '-') || !is_digit(text[1])) return false;
    const char* last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data() + (text[0] == '+' ? 1 : 0), last, out);
    if (error != std::errc() || !std::string_view(end, last).starts_with(unit)) return false;
    text = {end + unit.size(), last};
    return true;
}

/// Also reads what format_interval() writes, which is what a column's own values are.
bool parse_any_interval(std::string_view text, Interval& out) {
    if (parse_interval(text, out)) return true;
    if (!take_signed(text, " mons ", out.months) || !take_signed(text, " days ", out.days)) return false;
    const bool negative = text.starts_with('-');
    std::int64_t hours = 0;
    std::int64_t rest = 0;
    if (!take_signed(text, ":", hours) || !parse_time("00:" + std::string(text), rest)) return false;
    return !__builtin_mul_overflow(hours, 3600 * micros_per_second, &out.microseconds) &&
           !__builtin_add_overflow(out.microseconds, negative ? -rest : rest, &out.microseconds);
}

/// In JSON, bytes are written as \x and hexadecimal digits.
std::string list_item(std::string_view element, Kind kind) {
    if (kind == Kind::json) return std::string(element);
    std::string text = json_unquote(element);
    if (kind != Kind::bytes || !text.starts_with("\\x")) return text;
    std::string bytes((text.size() - 2) / 2, '\0');
    if (!parse_hex(std::string_view(text).substr(2), bytes.data())) refuse(text, kind);
    return bytes;
}

template <class T, class Parse>
T parsed(const Value& value, Type type, Parse parse) {
    T result{};
    if (!parse(trim(value.as<std::string>()), result)) refuse(value, type);
    return result;
}

[[gnu::noinline]] void append_converted(ColumnBuilder& builder, std::string_view text) {
    builder.append(Value(text));
}

}  // namespace

struct ColumnBuilder::State {
    Type type;
    bool varying = false;
    std::size_t size = 0;
    Storage storage;
    std::optional<ColumnBuilder> items;

    void end_row() {
        if (varying)
            storage.offsets.push_back(static_cast<std::uint32_t>(items ? items->size() : storage.values.size()));
        ++size;
    }

    void push_blank() {
        const std::size_t width = fixed_width(type);
        std::memset(storage.values.room(width), 0, width);
        storage.values.resize(storage.values.size() + width);
        if (type == Type(Kind::boolean)) put_bit(storage.bits, size, false);
    }

    void push_bytes(std::string_view bytes) {
        if (storage.values.size() + bytes.size() > std::numeric_limits<std::int32_t>::max()) {
            throw BadValue("one batch cannot hold more than 2 GiB in a column");
        }
        storage.values.append(bytes);
    }

    void push_list(const Value& value, ColumnBuilder& builder) const {
        const auto json = value.as<std::string>();
        const auto elements = json_elements(json);
        if (!elements) throw BadValue(in_quotes(json) + " is not a JSON array");
        for (const std::string_view element : *elements) {
            if (element == "null") {
                builder.append_null();
            } else {
                builder.append_text(list_item(element, type.kind));
            }
        }
    }

    void push(const Value& value) {
        Buffer& values = storage.values;
        switch (type.kind) {
            case Kind::boolean: return put_bit(storage.bits, size, value.as<bool>());
            case Kind::int16: return values.push(narrow<std::int16_t>(value, type));
            case Kind::int32: return values.push(narrow<std::int32_t>(value, type));
            case Kind::int64: return values.push(value.as<std::int64_t>());
            case Kind::float32: return values.push(narrow_float(value));
            case Kind::float64: return values.push(wide_float(value));
            case Kind::date:
                return values.push(narrow<std::int32_t>(value.as<Date>().time_since_epoch().count(), type));
            case Kind::timestamp: return values.push(value.as<Timestamp>().time_since_epoch().count());
            case Kind::timestamptz: return values.push(value.as<TimestampTz>().time_since_epoch().count());
            case Kind::time: return values.push(parsed<std::int64_t>(value, type, parse_time));
            case Kind::interval: return values.push(parsed<Interval>(value, type, parse_any_interval));
            case Kind::decimal:
                return values.push(parsed<Int128>(value, type, [&](std::string_view text, Int128& out) {
                    return parse_scaled(text, type.scale, out);
                }));
            case Kind::uuid:
                return values.push(parsed<std::array<char, 16>>(
                    value, type, [](std::string_view text, auto& out) { return parse_uuid(text, out.data()); }));
            case Kind::text:
            case Kind::bytes:
            case Kind::json: return push_bytes(value.as<std::string>());
        }
    }
};

ColumnBuilder::ColumnBuilder(Type type) : state_(std::make_unique<State>()) {
    state_->type = type;
    state_->varying = type.list || holds_bytes(type);
    if (type.list) state_->items.emplace(type.item());
}

ColumnBuilder::ColumnBuilder(ColumnBuilder&&) noexcept = default;
ColumnBuilder& ColumnBuilder::operator=(ColumnBuilder&&) noexcept = default;
ColumnBuilder::~ColumnBuilder() = default;

void ColumnBuilder::append(const Value& value) {
    if (value.is_null()) return append_null();
    if (auto& items = state_->items) {
        try {
            state_->push_list(value, *items);
        } catch (const BadValue&) {
            items->truncate(state_->storage.offsets.back());
            throw;
        }
    } else {
        state_->push(value);
    }
    state_->end_row();
}

[[gnu::flatten]] void ColumnBuilder::append_text(std::string_view text) {
    if (!state_->varying || state_->items) return append_converted(*this, text);
    state_->push_bytes(text);
    state_->end_row();
}

void ColumnBuilder::append_null() {
    state_->push_blank();
    put_bit(state_->storage.validity, state_->size, true);
    state_->end_row();
}

void ColumnBuilder::append_absent() {
    put_bit(state_->storage.absent, state_->size, true);
    append_null();
}

void ColumnBuilder::truncate(std::size_t size) {
    State& state = *state_;
    if (size >= state.size) return;
    state.size = size;
    clear_bits_from(state.storage.validity, size);
    clear_bits_from(state.storage.absent, size);
    if (state.varying) state.storage.offsets.resize(size + 1);
    if (state.items) {
        state.items->truncate(state.storage.offsets.back());
    } else {
        state.storage.values.resize(state.varying ? state.storage.offsets.back() : size * fixed_width(state.type));
    }
}

std::size_t ColumnBuilder::size() const {
    return state_->size;
}

std::size_t ColumnBuilder::bytes() const {
    return state_->storage.values.size() + (state_->storage.offsets.size() * 4) +
           (state_->items ? state_->items->bytes() : 0);
}

Column ColumnBuilder::finish() {
    const std::unique_ptr<State> state = std::exchange(state_, ColumnBuilder(state_->type).state_);
    const auto storage = std::make_shared<Storage>(std::move(state->storage));
    storage->values.room(0);
    ColumnLayout layout{.validity = completed(storage->validity, state->size, true),
                        .absent = completed(storage->absent, state->size, false),
                        .values = storage->values.data(),
                        .readable_bytes = storage->values.size() + Buffer::padding,
                        .owner = storage};
    if (state->type == Type(Kind::boolean)) layout.values = storage->bits.data();
    if (state->varying) {
        layout.starts = storage->offsets.data();
        layout.ends = layout.starts + 1;
    }
    if (state->items) layout.items = std::make_shared<const Column>(state->items->finish());
    return {state->type, state->size, std::move(layout)};
}

}  // namespace headrace
