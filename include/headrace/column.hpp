#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "headrace/api.hpp"
#include "headrace/schema.hpp"
#include "headrace/value.hpp"

namespace headrace {

class Column;

/// Where a Column's values lie. Bitmaps and fixed-width values are laid out as in Arrow.
struct ColumnLayout {
    const std::uint8_t* validity = nullptr;  ///< A clear bit is NULL. Without a bitmap, no value is.
    const std::uint8_t* absent = nullptr;    ///< A set bit is a NULL that the input did not mention at all.
    std::size_t bit_offset = 0;              ///< Of the first row, in both bitmaps and in boolean values.
    const void* values = nullptr;
    /// Text, bytes and JSON: row i is values[starts[i], ends[i]). Lists: the same range of `items`.
    /// Arrow's offsets are the case ends == starts + 1.
    const std::uint32_t* starts = nullptr;
    const std::uint32_t* ends = nullptr;
    std::size_t readable_bytes = 0;  ///< How much of `values` a parser may touch, for text.
    /// The items of lists. For instants, the library may keep their zone or their offsets here.
    std::shared_ptr<const Column> items{};
    std::shared_ptr<const void> owner{};  ///< Keeps all of the above alive.
};

/// Immutable values of one type. Copies share their buffers, and any thread may read them.
class HEADRACE_API Column {
public:
    Column() = default;
    Column(Type type, std::size_t size, ColumnLayout layout) : type_(type), size_(size), layout_(std::move(layout)) {}

    [[nodiscard]] Type type() const { return type_; }
    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] const ColumnLayout& layout() const { return layout_; }

    [[nodiscard]] bool is_null(std::size_t row) const {
        return layout_.validity != nullptr && !bit(layout_.validity, row);
    }
    [[nodiscard]] bool is_absent(std::size_t row) const {
        return layout_.absent != nullptr && bit(layout_.absent, row);
    }

    // The next four do not check the column's type; value() does.

    /// Fixed-width values, as the C++ type that Kind names.
    template <class T>
    [[nodiscard]] std::span<const T> values() const {
        return {static_cast<const T*>(layout_.values), size_};
    }
    [[nodiscard]] bool boolean(std::size_t row) const {
        return bit(static_cast<const std::uint8_t*>(layout_.values), row);
    }
    [[nodiscard]] std::string_view text(std::size_t row) const {
        return {static_cast<const char*>(layout_.values) + layout_.starts[row],
                layout_.ends[row] - layout_.starts[row]};
    }
    [[nodiscard]] Column list(std::size_t row) const;

    [[nodiscard]] Value value(std::size_t row) const;

    [[nodiscard]] Column slice(std::size_t first, std::size_t count) const;
    /// The given rows, in the given order. Text is not copied.
    [[nodiscard]] Column take(std::span<const std::uint32_t> rows) const;
    /// For values that were computed from those of `earlier`: a NULL is absent wherever that column's value was.
    [[nodiscard]] Column absent_as_in(const Column& earlier) const;

private:
    [[nodiscard]] bool bit(const std::uint8_t* bits, std::size_t row) const {
        const std::size_t at = row + layout_.bit_offset;
        return ((bits[at / 8] >> (at % 8)) & 1) != 0;
    }

    Type type_;
    std::size_t size_ = 0;
    ColumnLayout layout_;
};

/// Builds a Column value by value. Use it from one thread at a time.
class HEADRACE_API ColumnBuilder {
public:
    explicit ColumnBuilder(Type type);
    ColumnBuilder(ColumnBuilder&&) noexcept;
    ColumnBuilder& operator=(ColumnBuilder&&) noexcept;
    ~ColumnBuilder();

    /// Converts the value to the column's type, or throws BadValue and appends nothing.
    /// Text is read in its ISO or plain decimal spelling; a list is read from a JSON array.
    void append(const Value& value);
    /// The same as appending a string, without making one.
    void append_text(std::string_view text);
    void append_null();
    void append_absent();
    /// Forgets every row from `size` on.
    void truncate(std::size_t size);

    [[nodiscard]] std::size_t size() const;
    [[nodiscard]] std::size_t bytes() const;
    /// Hands over the column, and starts an empty one.
    [[nodiscard]] Column finish();

private:
    struct HEADRACE_HIDDEN State;
    std::unique_ptr<State> state_;
};

}  // namespace headrace
