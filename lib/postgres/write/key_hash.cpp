#include "postgres/write/key_hash.hpp"

#include "base/hash.hpp"
#include "base/strings.hpp"
#include "data/batch/cells.hpp"

namespace headrace::pg {
namespace {

/// An integer in any spelling: spaces, a sign, 0x, 0o, 0b, and marks between digits. The sign is left out, and
/// nonsense gives some number; both merely put more keys together.
std::uint64_t magnitude_of(std::string_view text) {
    std::uint64_t base = 10;
    std::uint64_t number = 0;
    for (const char c : text) {
        const int letter = c | 0x20;
        if (base == 10 && number == 0 && (letter == 'x' || letter == 'o' || letter == 'b')) {
            base = letter == 'x' ? 16 : (letter == 'o' ? 8 : 2);
        } else if (const int digit = hex_value(c); digit >= 0) {
            number = (number * base) + static_cast<std::uint64_t>(digit);
        }
    }
    return number;
}

std::uint64_t hash_text(std::string_view text, const ColumnType& type, std::uint64_t seed) {
    if (type.is_integer()) return hash_number(magnitude_of(text), seed);
    if (type.is(Codec::uuid)) {
        std::uint64_t digits = 0;
        for (const char c : text) {
            if (hex_value(c) >= 0) digits = (digits * 17) + static_cast<std::uint64_t>(hex_value(c));
        }
        return hash_number(digits, seed);
    }
    // char(n) ignores spaces at the end, and varchar(n) cuts them off.
    return hash_bytes(text.substr(0, text.find_last_not_of(' ') + 1), seed);
}

template <class Integer>
void hash_integers(const Column& column, std::span<std::uint64_t> hashes) {
    const auto values = column.values<Integer>();
    for (std::size_t row = 0; row < values.size(); ++row) {
        const auto number = static_cast<std::uint64_t>(std::int64_t{values[row]});
        if (!column.is_null(row)) hashes[row] = hash_number(values[row] < 0 ? 0 - number : number, hashes[row]);
    }
}

}  // namespace

bool has_true_hash(const ColumnType& type) {
    return type.is_integer() || type.is(Codec::uuid) || type.is(Codec::text) || type.is(Codec::label);
}

void hash_key(const Column& column, const ColumnType& type, std::span<std::uint64_t> hashes) {
    if (type.is_integer() && column.type() == Type(Kind::int32)) return hash_integers<std::int32_t>(column, hashes);
    if (type.is_integer() && column.type() == Type(Kind::int64)) return hash_integers<std::int64_t>(column, hashes);
    const Column text = as_text(column);
    for (std::size_t row = 0; row < text.size(); ++row) {
        if (!text.is_null(row)) hashes[row] = hash_text(text.text(row), type, hashes[row]);
    }
}

}  // namespace headrace::pg
