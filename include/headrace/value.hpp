#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "headrace/api.hpp"

namespace headrace {

using Date = std::chrono::sys_days;
using Timestamp = std::chrono::local_time<std::chrono::microseconds>;
using TimestampTz = std::chrono::sys_time<std::chrono::microseconds>;

struct Interval {
    std::int32_t months = 0;
    std::int32_t days = 0;
    std::int64_t microseconds = 0;
};

/// One value does not fit. Thrown inside filter(), derive() or a router, it rejects that row and no other.
class HEADRACE_API BadValue : public std::runtime_error {
public:
    explicit BadValue(const std::string& error, std::string column = {})
        : std::runtime_error(error), column_(std::move(column)) {}
    [[nodiscard]] const std::string& column() const { return column_; }

private:
    std::string column_;
};

/// One cell, for code that goes row by row. Kinds with no C++ type here travel as their PostgreSQL text.
class HEADRACE_API Value {
    using Data = std::variant<std::monostate, bool, std::int64_t, double, std::string, Date, Timestamp, TimestampTz>;

public:
    // NOLINTBEGIN(*-explicit-*): a row reads as {1, "a", nullptr}
    Value() = default;
    Value(std::nullptr_t) {}
    Value(std::nullopt_t) {}
    template <std::integral T>
    Value(T number) {
        if constexpr (std::same_as<T, bool>) {
            data_ = number;
        } else if (std::in_range<std::int64_t>(number)) {
            data_ = static_cast<std::int64_t>(number);
        } else {
            data_ = std::to_string(number);
        }
    }
    Value(double number) : data_(number) {}
    Value(std::string text) : data_(std::move(text)) {}
    Value(std::string_view text) : data_(std::string(text)) {}
    Value(const char* text) : data_(text != nullptr ? Data(std::string(text)) : Data()) {}
    Value(Date day) : data_(day) {}
    Value(std::chrono::year_month_day day) : data_(Date(day)) {}
    template <class Duration>
    Value(std::chrono::local_time<Duration> time) : data_(std::chrono::round<std::chrono::microseconds>(time)) {}
    template <class Duration>
    Value(std::chrono::sys_time<Duration> time) : data_(std::chrono::round<std::chrono::microseconds>(time)) {}
    template <class T>
    Value(const std::optional<T>& maybe) : Value(maybe ? Value(*maybe) : Value()) {}
    // NOLINTEND(*-explicit-*)

    [[nodiscard]] bool is_null() const { return data_.index() == 0; }

    /// Null unless it holds just that: a bool, std::int64_t, double, std::string, Date, Timestamp or TimestampTz.
    template <class T>
    [[nodiscard]] const T* get_if() const {
        return std::get_if<T>(&data_);
    }

    /// As one of those types, or as any integer. Text is parsed; NULL, or a value that would change, throws BadValue.
    template <class T>
    [[nodiscard]] T as() const;

    bool operator==(const Value&) const = default;

private:
    Data data_;
};

template <>
bool Value::as<bool>() const;
template <>
std::int64_t Value::as<std::int64_t>() const;
template <>
double Value::as<double>() const;
template <>
std::string Value::as<std::string>() const;
template <>
Date Value::as<Date>() const;
template <>
Timestamp Value::as<Timestamp>() const;
template <>
TimestampTz Value::as<TimestampTz>() const;

template <class T>
T Value::as() const {
    static_assert(std::integral<T>,
                  "a Value is read as bool, an integer, double, std::string, Date, Timestamp or TimestampTz");
    const auto number = as<std::int64_t>();
    if (!std::in_range<T>(number)) throw BadValue(std::to_string(number) + " is out of range");
    return static_cast<T>(number);
}

}  // namespace headrace
