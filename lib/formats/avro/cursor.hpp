#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace headrace::avro {

/// Bytes that are not what their format says. Whoever knows the file's name adds it.
struct Damaged : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// Takes values off the front of some bytes, and throws Damaged rather than pass their end.
class Cursor {
public:
    explicit Cursor(std::string_view bytes) : rest_(bytes) {}
    Cursor(std::string_view bytes, std::size_t most_values) : rest_(bytes), values_left_(most_values) {}

    [[nodiscard]] std::string_view rest() const { return rest_; }
    [[nodiscard]] bool at_end() const { return rest_.empty(); }

    std::string_view take(std::integral auto count) {
        if (std::cmp_less(count, 0) || std::cmp_greater(count, rest_.size()))
            throw Damaged("a length reaches past the end");
        const std::string_view front = rest_.substr(0, static_cast<std::size_t>(count));
        rest_.remove_prefix(front.size());
        return front;
    }

    std::uint8_t byte() { return static_cast<std::uint8_t>(take(1)[0]); }

    template <std::integral T>
    T big_endian() {
        std::uint64_t bits = 0;
        for (const char c : take(sizeof(T))) bits = bits << 8 | static_cast<std::uint8_t>(c);
        return static_cast<T>(bits);
    }

    template <class T>
    T little_endian() {
        T value{};
        std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
        return value;
    }

    /// Seven bits a byte. Kryo's ninth byte has eight.
    std::uint64_t varint(bool kryo = false) {
        std::uint64_t bits = 0;
        for (int shift = 0; shift < 64; shift += 7) {
            const std::uint64_t next = byte();
            if (kryo && shift == 56) return bits | next << shift;
            bits |= (next & 0x7F) << shift;
            if (next < 0x80) return bits;
        }
        throw Damaged("a number is too long");
    }

    std::int64_t zigzag(bool kryo = false) {
        const std::uint64_t bits = varint(kryo);
        return static_cast<std::int64_t>((bits >> 1) ^ (0 - (bits & 1)));
    }

    /// Avro's bytes and strings.
    std::string_view counted() { return take(zigzag()); }

    /// Calls `item` for each item of an Avro array or map.
    template <class Item>
    void each_item(Item item) {
        for (std::int64_t count = zigzag(); count != 0; count = zigzag()) {
            if (count < 0) zigzag();
            const auto size = count < 0 ? 0 - static_cast<std::uint64_t>(count) : static_cast<std::uint64_t>(count);
            for (std::uint64_t i = 0; i < size; ++i) item();
        }
    }

    /// Counts one more value. Some take no bytes, so a few bytes could otherwise stand for any number of them.
    void count_value() {
        if (values_left_-- == 0) throw Damaged("it holds more values than its size allows");
    }

private:
    std::string_view rest_;
    std::size_t values_left_ = 100'000 + (64 * rest_.size());
};

}  // namespace headrace::avro
