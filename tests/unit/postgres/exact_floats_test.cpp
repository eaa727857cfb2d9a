// Each spelling gives the nearest float also when it is read as Greenplum does, through a wider type.

#include "postgres/write/exact_floats.hpp"

#include <fmt/format.h>
#include <catch2/catch_test_macros.hpp>

#include <array>
#include <cmath>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

namespace headrace::test {
namespace {

template <class Float>
Float read_once(const std::string& text) {
    if constexpr (std::is_same_v<Float, float>) return std::strtof(text.c_str(), nullptr);
    return static_cast<Float>(std::strtod(text.c_str(), nullptr));
}

template <class Float>
Float read_twice(const std::string& text) {
    if constexpr (std::is_same_v<Float, float>) return static_cast<float>(std::strtod(text.c_str(), nullptr));
    return static_cast<Float>(std::strtold(text.c_str(), nullptr));
}

/// Half of them are as near to the point between two floats as their digits allow.
template <class Float>
std::vector<std::string> float_texts() {
    std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
    std::vector<std::string> texts;
    while (texts.size() < 100'000) {
        const int exponent = static_cast<int>(random() % 80) - 20;
        const auto number = static_cast<Float>(std::ldexp(std::uniform_real_distribution(-1.0, 1.0)(random), exponent));
        const long double halfway = (static_cast<long double>(number) + std::nextafter(number, Float{0})) / 2;
        const long double value = texts.size() % 2 == 0 ? number : halfway;
        const auto places = static_cast<int>(random() % 22);
        texts.push_back(random() % 8 == 0 ? fmt::format("{:.{}e}", value, places)
                                          : fmt::format("{:.{}f}", value, places));
    }
    return texts;
}

template <class Float>
void check_spellings() {
    const std::vector<std::string> texts = float_texts<Float>();
    ColumnBuilder given(Kind::text);
    for (const std::string& text : texts) given.append_text(text);
    const Column sent = pg::with_exact_floats<Float>(given.finish(), false);
    std::vector<std::string> misread;
    for (std::size_t row = 0; row < texts.size(); ++row) {
        const auto nearest = read_once<Float>(texts[row]);
        std::array<char, 64> written{};
        if (read_twice<Float>(std::string(sent.text(row))) != nearest ||
            read_twice<Float>({written.data(), pg::write_exact_float(written.data(), nearest)}) != nearest)
            misread.push_back(texts[row]);
    }
    CAPTURE(misread);
    CHECK(misread.empty());
}

TEST_CASE("floats for Greenplum survive its two roundings") {
    check_spellings<float>();
    check_spellings<double>();
}

TEST_CASE("a float for Greenplum stays short unless it would be misread") {
    ColumnBuilder given(Kind::text);
    for (const char* text : {"21.5", "-47.123456", "NaN", "no number"}) given.append_text(text);
    const Column texts = given.finish();
    const Column sent = pg::with_exact_floats<double>(texts, false);
    for (std::size_t row = 0; row < texts.size(); ++row) CHECK(sent.text(row) == texts.text(row));
}

}  // namespace
}  // namespace headrace::test
