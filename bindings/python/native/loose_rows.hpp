#pragma once

#include <cstddef>
#include <cstdint>
#include <headrace/headrace.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace binding {

/// The Field::looks_like of text that was Python's decimals. Each has its own scale, so no Column could hold them.
inline constexpr headrace::Type decimals_as_text{headrace::Kind::decimal, -1};

/// No offset is so large.
inline constexpr std::int32_t only_utc = 86'400;

/// A value that has been copied out of Python.
struct Cell {
    enum class Shape : std::uint8_t {
        plain,
        list,      ///< Its bytes are numbers of its kind, which is float32 or float64.
        geometry,  ///< Its bytes are WKB.
    };

    [[nodiscard]] bool has_bytes() const {
        return kind && (shape == Shape::list || (*kind >= headrace::Kind::decimal && *kind <= headrace::Kind::uuid));
    }

    /// Empty for NULL. A decimal is held as its text.
    std::optional<headrace::Kind> kind{};
    Shape shape = Shape::plain;
    std::uint32_t field = 0;
    std::int32_t length = 0;  ///< Of its bytes. For an instant, the seconds east of UTC, or `only_utc`.
    std::int64_t bits = 0;    ///< The value, or where its bytes start.
};

/// Rows in which each cell has a type of its own, as Python's have.
struct LooseRows {
    struct Record {
        std::size_t end;  ///< Of its cells.
        std::uint64_t number;
        bool keyed;  ///< The fields that it has no cell for are absent.
    };

    [[nodiscard]] std::size_t size() const { return records.size() + rejects.size(); }
    [[nodiscard]] std::span<const Cell> cells_of(std::size_t record) const {
        const std::size_t first = record == 0 ? 0 : records[record - 1].end;
        return std::span(cells).subspan(first, records[record].end - first);
    }
    [[nodiscard]] std::string_view bytes_of(const Cell& cell) const {
        return {bytes.data() + cell.bits, static_cast<std::size_t>(cell.length)};
    }

    std::vector<Cell> cells;
    std::string bytes;
    std::vector<Record> records;
    std::vector<headrace::Reject> rejects;  ///< Their lines are numbers within these rows, from 0.
};

/// The width that most of the rows without keys have.
[[nodiscard]] std::size_t usual_width(const LooseRows& rows);

/// Gives each column the type of its values. Where those differ, it is text, which the sink reads as the column's
/// type; where text would not mean the same, a new batch starts. Rows without keys must have `width` cells.
/// A field of instants gets the zone that it has in `names`.
[[nodiscard]] headrace::Chunk to_chunk(LooseRows rows, const headrace::Schema& names, std::size_t width,
                                       const headrace::Provenance& origin);

}  // namespace binding
