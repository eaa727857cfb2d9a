#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/buffer.hpp"
#include "postgres/write/converter.hpp"

namespace headrace::pg {

/// Whether a column's values can travel in a binary array.
[[nodiscard]] bool fits_binary_array(const ColumnType& type);

/// The rows of an array parameter, as values of the type. It holds them in `binary`, or else as text.
[[nodiscard]] std::string unnested(const ColumnType& type, std::size_t parameter, bool binary);

/// A statement's parameters, each an array with one element for each row.
class Arrays {
public:
    void clear();

    /// Adds the array of `cell(0)` to `cell(size - 1)`, and returns its number.
    template <class CellOf>
    std::size_t add(const ColumnType& type, bool binary, std::size_t size, CellOf cell) {
        begin(binary ? type.oid : text_oid, size);
        for (std::size_t index = 0; index < size; ++index) append(cell(index), binary);
        return end();
    }
    /// Adds an array of bytea, from elements of one width.
    std::size_t add_bytes(std::string_view elements, std::size_t width);

    [[nodiscard]] std::vector<std::string_view> parameters() const;

private:
    static constexpr std::uint32_t text_oid = 25;

    void begin(std::uint32_t oid, std::size_t size);
    void append(const Cell& cell, bool binary);
    void append(std::string_view value, bool versioned);
    std::size_t end();

    Buffer bytes_;
    std::vector<std::size_t> ends_;
};

}  // namespace headrace::pg
