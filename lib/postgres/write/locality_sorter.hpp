#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "postgres/write/wire.hpp"

namespace headrace::pg {

/// Whether a column that is not sent, such as a serial one, would show in which order the rows came.
[[nodiscard]] bool defaults_show_order(const Mapping& mapping, const ColumnList& columns);

/// Holds some megabytes of one binary COPY's rows back, and sends those together that the server stores together.
/// Rows with equal keys keep their order.
class LocalitySorter {
public:
    /// Nothing if it would not pay, or if a default could show the order.
    [[nodiscard]] static std::optional<LocalitySorter> make(const Mapping& mapping, const ColumnList& columns);

    /// Takes the COPY's rows from number `first` on, unless they are better sent as they are.
    [[nodiscard]] bool hold(const Piece& piece, const ColumnList& columns, std::size_t first);
    [[nodiscard]] bool is_full() const;
    /// As Piece::bytes() counts them: the rows of a window, once there has been one.
    [[nodiscard]] std::size_t lag_bytes() const { return std::max(held_bytes_, released_bytes_); }
    /// Appends the rows to `out`, and calls `drain` whenever that has `bytes` or more.
    void release(Buffer& out, std::size_t bytes, const std::function<void()>& drain);

    /// The number that a row had before it was sent as number `sent`. Nothing if that is too long ago.
    [[nodiscard]] std::optional<std::size_t> original(std::size_t sent) const;

private:
    struct Window {
        std::size_t first = 0;
        std::vector<std::uint32_t> order{};
    };

    LocalitySorter(Locality locality, std::size_t binding, Codec codec)
        : locality_(std::move(locality)), binding_(binding), codec_(codec) {}

    [[nodiscard]] std::uint64_t key_of(std::string_view cell) const;
    [[nodiscard]] bool is_in_order() const;
    [[nodiscard]] std::vector<std::uint32_t> grouped();

    Locality locality_;
    std::size_t binding_;
    Codec codec_;

    Buffer rows_;
    std::vector<std::uint32_t> starts_;
    std::vector<std::uint64_t> keys_;
    std::size_t first_ = 0;
    std::size_t held_bytes_ = 0;
    std::size_t released_bytes_ = 0;
    std::deque<Window> sent_;
    std::size_t forgotten_ = 0;
};

}  // namespace headrace::pg
