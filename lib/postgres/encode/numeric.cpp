#include "postgres/encode/numeric.hpp"

#include <algorithm>
#include <string>

namespace headrace::pg {
namespace {

constexpr std::size_t longest_spelling = 2000;

void put_header(Buffer& out, std::int64_t count, std::int64_t weight, int sign, std::int64_t scale) {
    for (const std::int64_t field : {count, weight, std::int64_t{sign}, scale})
        out.push(big_endian(static_cast<std::uint16_t>(field)));
}

}  // namespace

Cells numeric_cells(const Column& column, const Reading& reading,
                    const std::function<std::size_t(char*, std::uint32_t*)>& put_short,
                    const std::function<bool(std::size_t, char*, Buffer&)>& put_other) {
    // Starts, ends and the list, then the short cells, and then the long ones.
    const std::size_t rows = column.size();
    const std::size_t first_cell = 4 * rows * sizeof(std::uint32_t);
    const std::shared_ptr<Buffer> storage = reading.buffers.take();
    storage->resize(first_cell + (rows * short_numeric_bytes));
    const auto place_short = [&](const char* data, std::uint32_t* lists, std::size_t row) {
        const auto start = static_cast<std::uint32_t>(first_cell + (row * short_numeric_bytes));
        lists[row] = start;
        lists[rows + row] = start + 8 + (2 * (static_cast<std::uint32_t>(data[start + 1]) & 7));
    };
    char* const data = storage->data();
    auto* const lists = storage->as<std::uint32_t>();
    const std::size_t count = put_short(data + first_cell, lists + (2 * rows));
    for (std::size_t row = 0; row < rows; ++row) place_short(data, lists, row);

    Cells cells{.owner = storage};
    // The storage moves as it grows.
    for (std::size_t i = 0; i < count; ++i) {
        const std::uint32_t row = storage->as<std::uint32_t>()[(2 * rows) + i];
        if (column.is_null(row)) continue;
        const std::size_t before = storage->size();
        if (!put_other(row, storage->data() + first_cell + (row * short_numeric_bytes), *storage))
            cells.unsure.push_back(row);
        place_short(storage->data(), storage->as<std::uint32_t>(), row);
        if (storage->size() == before) continue;
        storage->as<std::uint32_t>()[row] = static_cast<std::uint32_t>(before);
        storage->as<std::uint32_t>()[rows + row] = static_cast<std::uint32_t>(storage->size());
    }
    cells.data = storage->data();
    cells.starts = storage->as<std::uint32_t>();
    cells.ends = cells.starts + rows;
    return cells;
}

bool put_long_numeric(Buffer& out, std::string_view text) {
    if (text == "NaN") {
        put_header(out, 0, 0, 0xC000, 0);
        return true;
    }
    LongDecimal number;
    if (text.size() > longest_spelling || !parse_long_decimal(text, number)) return false;
    const std::int64_t scale = std::max<std::int64_t>(0, std::ssize(number.fraction) - number.exponent);
    std::string digits = std::string(number.whole).append(number.fraction);
    const std::size_t zeros = digits.find_first_not_of('0');
    if (zeros == std::string::npos) {
        put_header(out, 0, 0, 0, scale);
        return true;
    }
    // The power of ten of the first digit that counts, and from it that digit's place in its group.
    const std::int64_t power = std::ssize(number.whole) + number.exponent - static_cast<std::int64_t>(zeros) - 1;
    const std::int64_t weight = floor_div(power, 4);
    digits.replace(0, zeros, static_cast<std::size_t>(3 - (power - (4 * weight))), '0');
    digits.erase(digits.find_last_not_of('0') + 1);
    digits.resize((digits.size() + 3) / 4 * 4, '0');
    put_header(out, std::ssize(digits) / 4, weight, number.negative ? 0x4000 : 0, scale);
    for (std::size_t at = 0; at < digits.size(); at += 4) {
        std::uint64_t group = 0;
        word_digits(load<std::uint32_t>(digits.data() + at), 4, group);
        out.push(big_endian(static_cast<std::uint16_t>(group)));
    }
    return true;
}

}  // namespace headrace::pg
