#include "postgres/write/exact_floats.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "base/strings.hpp"
#include "data/batch/cells.hpp"
#include "data/values/numbers.hpp"

namespace headrace::pg {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64);

constexpr auto exact_powers = [] {
    std::array<long double, 20> powers{1};
    for (std::size_t i = 1; i < powers.size(); ++i) powers[i] = powers[i - 1] * 10;
    return powers;
}();

/// True only for a plain decimal that rounding twice cannot change.
template <class Float>
bool is_read_exactly(std::string_view text) {
    if (text.starts_with('-')) text.remove_prefix(1);
    if (text.size() >= exact_powers.size()) return false;
    std::uint64_t digits = 0;
    std::size_t places = 0;
    for (std::size_t i = 0; i < text.size(); ++i) {
        if (const auto digit = static_cast<std::uint8_t>(text[i] - '0'); digit <= 9) {
            digits = (digits * 10) + digit;
        } else if (text[i] == '.') {
            places = text.size() - i - 1;
        } else {
            return false;
        }
    }
    // Such a decimal is either halfway, or at least 1/625 of that distance away. The wider type tells 1/2048 apart.
    if (text.size() <= 15 && places <= 4) return true;
    const long double wide = static_cast<long double>(digits) / exact_powers[places];
    const auto nearest = static_cast<Float>(wide);
    return static_cast<Float>(wide + ((wide - nearest) / 256)) == nearest;
}

/// With so many digits, the text is far nearer to the number than to the point halfway to the next.
template <class Float>
char* write_all_digits(char* at, Float number) {
    return std::to_chars(at, at + longest_spelling, number, std::chars_format::general,
                         std::numeric_limits<Float>::max_digits10)
        .ptr;
}

template <class Float>
void append_exact_float(std::string& out, std::string_view text) {
    Float number = 0;
    if (is_read_exactly<Float>(text) || !parse_float(trim(text), number) || !std::isnormal(number))
        return void(out += text);
    std::array<char, longest_spelling> digits{};
    out.append(digits.data(), write_all_digits(digits.data(), number));
}

}  // namespace

template <class Float>
char* write_exact_float(char* at, Float number) {
    char* const end = write_float(at, number);
    return !std::isfinite(number) || is_read_exactly<Float>({at, end}) ? end : write_all_digits(at, number);
}
template char* write_exact_float(char*, float);
template char* write_exact_float(char*, double);

template <class Float>
Column with_exact_floats(const Column& texts, bool are_arrays) {
    std::size_t first = 0;
    while (!are_arrays && first < texts.size() && (texts.is_null(first) || is_read_exactly<Float>(texts.text(first))))
        ++first;
    if (first == texts.size()) return texts;
    ColumnBuilder exact(Kind::text);
    std::string restated;
    for (std::size_t row = 0; row < texts.size(); ++row) {
        if (row < first || texts.is_null(row) || (!are_arrays && is_read_exactly<Float>(texts.text(row)))) {
            append_text_cell(exact, texts, row);
            continue;
        }
        restated.clear();
        for (std::string_view rest = texts.text(row); !rest.empty();) {
            const std::size_t end = std::min(are_arrays ? rest.find_first_of("{},\"") : rest.size(), rest.size());
            append_exact_float<Float>(restated, rest.substr(0, end));
            restated += rest.substr(end, 1);
            rest.remove_prefix(std::min(end + 1, rest.size()));
        }
        exact.append_text(restated);
    }
    return exact.finish();
}
template Column with_exact_floats<float>(const Column&, bool);
template Column with_exact_floats<double>(const Column&, bool);

}  // namespace headrace::pg
