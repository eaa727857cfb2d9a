#include "data/values/written_number.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/strings.hpp"

namespace headrace {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t longest_written_number = 200;
constexpr std::array spaces_in_numbers{" "sv, "\u00A0"sv, "\u202F"sv, "\u2009"sv};
// A longer sign stands before any that it starts or ends with.
constexpr std::array currencies{
    "US$"sv, "CA$"sv, "AU$"sv, "NZ$"sv, "HK$"sv, "MX$"sv, "R$"sv,  "A$"sv,  "C$"sv,  "S$"sv,  "$"sv,   "€"sv,
    "£"sv,   "¥"sv,   "￥"sv,  "₹"sv,   "₩"sv,   "₽"sv,   "₺"sv,   "₪"sv,   "₫"sv,   "₱"sv,   "฿"sv,   "₴"sv,
    "₦"sv,   "zł"sv,  "Kč"sv,  "kr."sv, "kr"sv,  "USD"sv, "EUR"sv, "GBP"sv, "CHF"sv, "JPY"sv, "CNY"sv, "CAD"sv,
    "AUD"sv, "NZD"sv, "INR"sv, "SEK"sv, "NOK"sv, "DKK"sv, "PLN"sv, "CZK"sv, "HUF"sv, "BRL"sv, "MXN"sv, "ZAR"sv};

bool take_front(std::string_view& text, std::string_view part) {
    const bool found = text.starts_with(part);
    if (found) text.remove_prefix(part.size());
    return found;
}

bool take_back(std::string_view& text, std::string_view part) {
    const bool found = text.ends_with(part);
    if (found) text.remove_suffix(part.size());
    return found;
}

void drop_outer_spaces(std::string_view& text) {
    const auto drop = [&](std::string_view space) { return take_front(text, space) || take_back(text, space); };
    text = trim(text);
    while (std::ranges::any_of(spaces_in_numbers, drop)) text = trim(text);
}

/// Takes off what stands around the digits, in any order: -$5, $-5, ($5), $(5) and 5 €. Returns the sign.
std::string_view take_affixes(std::string_view& text, WrittenNumber& number) {
    std::string_view sign;
    while (!text.empty() && !(is_digit(text.front()) && is_digit(text.back()))) {
        drop_outer_spaces(text);
        if (sign.empty() && (take_front(text, "-") || take_front(text, "\u2212"))) {
            sign = "-";
        } else if (sign.empty() && take_front(text, "+")) {
            sign = "+";
        } else if (sign.empty() && text.size() > 2 && text.front() == '(' && text.back() == ')') {
            text = text.substr(1, text.size() - 2);
            sign = "-";
            number.accounting_sign = true;
        } else if (sign.empty() && text.size() > 1 && is_digit(text[text.size() - 2]) && take_back(text, "-")) {
            sign = "-";
            number.accounting_sign = true;
        } else {
            const auto take = [&](std::string_view each) { return take_front(text, each) || take_back(text, each); };
            const auto* found = number.currency.empty() ? std::ranges::find_if(currencies, take) : currencies.end();
            if (found == currencies.end()) break;
            number.currency = *found;
        }
    }
    return sign;
}

/// Appends the digits of a whole number, which may be grouped as in 1,234,567 or, with commas, as in 12,34,567.
bool append_whole(std::string& plain, std::string_view whole, std::string_view group_mark) {
    const std::size_t first = std::min(whole.find_first_not_of("0123456789"), whole.size());
    plain += whole.substr(0, first);
    if (first == whole.size()) return true;
    if (first == 0 || first > 3 || whole[0] == '0') return false;
    whole.remove_prefix(first);
    std::string_view mark = group_mark;
    for (const std::string_view other : {" "sv, "\u00A0"sv, "\u202F"sv, "\u2009"sv, "'"sv, "\u2019"sv}) {
        if (whole.starts_with(other)) mark = other;
    }
    std::size_t inner = 0;
    while (take_front(whole, mark)) {
        const std::size_t size = std::min(whole.find_first_not_of("0123456789"), whole.size());
        plain += whole.substr(0, size);
        whole.remove_prefix(size);
        if (whole.empty()) return size == 3;
        if (inner == 0) inner = size == 2 && mark == "," && first < 3 ? 2 : 3;
        if (size != inner) return false;
    }
    return false;
}

std::optional<std::string> plain_reading(std::string_view sign, std::string_view digits, char decimal_mark) {
    std::string_view exponent;
    if (const std::size_t at = digits.find_first_of("eE"); at != std::string_view::npos) {
        exponent = digits.substr(at);
        digits = digits.substr(0, at);
        const std::string_view power = exponent.substr(exponent.find_first_of("+-") == 1 ? 2 : 1);
        if (power.empty() || !std::ranges::all_of(power, is_digit)) return std::nullopt;
    }
    const std::size_t mark = std::min(digits.find(decimal_mark), digits.size());
    const std::string_view fraction = digits.substr(std::min(mark + 1, digits.size()));
    std::string plain(sign);
    if (!append_whole(plain, digits.substr(0, mark), decimal_mark == '.' ? "," : ".") ||
        !std::ranges::all_of(fraction, is_digit) || (mark == 0 && fraction.empty()))
        return std::nullopt;
    // No one groups the digits of a number that has an exponent.
    if (!exponent.empty() && plain.size() != sign.size() + mark) return std::nullopt;
    if (mark < digits.size()) plain.append(".").append(fraction);
    return plain.append(exponent);
}

/// A quick test that spares dates, times and most codes the slow one: what may stand between a number's digits?
bool could_be_digits_of_number(std::string_view text) {
    while (!is_digit(text.front())) text.remove_prefix(1);
    while (!is_digit(text.back())) text.remove_suffix(1);
    char before = 0;
    return std::ranges::all_of(text, [&before](char c) {
        const char last = std::exchange(before, c);
        if (c == '-') return last == 'e' || last == 'E';
        return c != ':' && (!is_letter(c) || c == 'e' || c == 'E');
    });
}

}  // namespace

std::optional<WrittenNumber> read_number(std::string_view text) {
    if (text.size() > longest_written_number) return std::nullopt;
    if (std::ranges::none_of(text, is_digit)) {
        // A spreadsheet's accounting format has a dash for zero.
        const std::string_view sign = trim(text, " -");
        if (std::ranges::count(text, '-') != 1 || !is_currency(sign)) return std::nullopt;
        return WrittenNumber{.with_point = "0", .with_comma = "0", .currency = *std::ranges::find(currencies, sign)};
    }
    if (!could_be_digits_of_number(text)) return std::nullopt;
    WrittenNumber number;
    const std::string_view sign = take_affixes(text, number);
    number.with_point = plain_reading(sign, text, '.');
    // A comma with no digit on one side is punctuation.
    if (!text.starts_with(',') && !text.ends_with(',')) number.with_comma = plain_reading(sign, text, ',');
    if (!number.with_point && !number.with_comma) return std::nullopt;
    return number;
}

bool is_currency(std::string_view text) {
    return std::ranges::find(currencies, text) != currencies.end();
}

}  // namespace headrace
