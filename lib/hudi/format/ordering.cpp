#include "hudi/format/ordering.hpp"

#include <bit>
#include <cmath>
#include <limits>

#include "hudi/faults.hpp"

namespace headrace::hudi {
namespace {

template <class Number>
void put_signed(std::string& out, Number number) {
    for (std::size_t i = sizeof number; i-- > 0;)
        out += static_cast<char>((number >> (8 * i)) ^ (i + 1 == sizeof number ? 0x80 : 0));
}

template <class Number>
std::string tagged(char type, Number number) {
    std::string out(1, type);
    put_signed(out, number);
    return out;
}

/// As in Java, NaN is the greatest.
std::int64_t sortable(double value) {
    const auto bits = std::bit_cast<std::int64_t>(std::isnan(value) ? std::numeric_limits<double>::quiet_NaN() : value);
    return bits < 0 ? bits ^ std::numeric_limits<std::int64_t>::max() : bits;
}

Int128 power_of_ten(int exponent) {
    Int128 power = 1;
    while (exponent-- > 0) power *= 10;
    return power;
}

}  // namespace

std::string ordering_of(bool value) {
    return value ? "b1" : "b0";
}

std::string ordering_of(std::int32_t value) {
    return tagged('i', value);
}

std::string ordering_of(std::int64_t value) {
    return tagged('l', value);
}

std::string ordering_of(float value) {
    return tagged('f', sortable(value));
}

std::string ordering_of(double value) {
    return tagged('d', sortable(value));
}

std::string ordering_of_text(std::string_view value) {
    std::string out = "s";
    for (const char c : value) c == '\0' ? out.append("\0\1", 2) : out += c;
    return out.append(2, '\0');
}

std::string ordering_of_decimal(Int128 digits, int scale) {
    constexpr int finest = 38;
    std::string out = tagged('n', digits / power_of_ten(scale));
    put_signed(out, digits % power_of_ten(scale) * power_of_ten(finest - scale));
    return out;
}

std::string ordering_of(const Column& column, std::size_t row) {
    if (column.is_null(row)) return std::string(null_ordering);
    switch (column.type().list ? Kind::json : column.type().kind) {
        case Kind::boolean: return ordering_of(column.boolean(row));
        case Kind::int32:
        case Kind::date: return ordering_of(column.values<std::int32_t>()[row]);
        case Kind::int64:
        case Kind::time:
        case Kind::timestamp:
        case Kind::timestamptz: return ordering_of(column.values<std::int64_t>()[row]);
        case Kind::float32: return ordering_of(column.values<float>()[row]);
        case Kind::float64: return ordering_of(column.values<double>()[row]);
        case Kind::decimal: return ordering_of_decimal(column.values<Int128>()[row], column.type().scale);
        case Kind::text:
        case Kind::bytes: return ordering_of_text(column.text(row));
        default: refuse("the precombine field is of the type " + column.type().name() + ", which has no order");
    }
}

}  // namespace headrace::hudi
