#include "postgres/write/wire.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "data/batch/cells.hpp"
#include "data/values/numbers.hpp"
#include "postgres/client/connection.hpp"

namespace headrace::pg {
namespace {

/// So many bytes are put together at a time, which the nearest cache holds.
constexpr std::size_t stretch_bytes = std::size_t{16} << 10;
constexpr std::size_t least_stretch_rows = 32;

/// Some rows that are put together column by column, so that each loop is short and has nothing to decide.
class Stretch {
public:
    [[gnu::flatten]] void append(Buffer& out, const Piece& piece, const ColumnList& columns,
                                 std::vector<std::uint32_t>* starts) {
        first_ = piece.begin;
        cursors_.assign(piece.size(), 0);
        longest_.clear();
        std::uint32_t in_every_row = 2;
        for (const std::size_t i : columns) in_every_row += measure(piece.rows->columns[i], *piece.rows->cells[i]);
        std::int64_t total = 0;
        for (std::int64_t& cursor : cursors_) total += in_every_row + std::exchange(cursor, total);
        const auto bytes = static_cast<std::size_t>(total);

        for (std::size_t row = 0; starts != nullptr && row < cursors_.size(); ++row)
            starts->push_back(static_cast<std::uint32_t>(out.size() + static_cast<std::size_t>(cursors_[row])));
        at_ = out.room(bytes);
        for (const std::int64_t cursor : cursors_) put(at_ + cursor, static_cast<std::uint16_t>(columns.size()));
        at_ += 2;
        for (std::size_t next = 0; const std::size_t i : columns)
            write(piece.rows->columns[i], *piece.rows->cells[i], longest_[next++]);
        out.resize(out.size() + bytes);
    }

private:
    /// Returns what the column takes in every row, and adds the rest to each row's cursor.
    std::uint32_t measure(const Column& column, const Cells& cells) {
        std::int64_t* __restrict const sizes = cursors_.data();
        const std::size_t rows = cursors_.size();
        const auto width = static_cast<std::uint32_t>(cells.width);
        const auto version = std::uint32_t{cells.versioned};
        std::uint32_t longest = width;
        if (width == 0) {
            const std::uint32_t* starts = cells.starts + first_;
            const std::uint32_t* ends = cells.ends + first_;
            for (std::size_t row = 0; row < rows; ++row) {
                sizes[row] += ends[row] - starts[row];
                // No less than the greatest, and cheaper to find. An empty value counts as one byte.
                longest |= ends[row] - starts[row] - static_cast<std::uint32_t>(ends[row] != starts[row]);
            }
        }
        longest_.push_back(longest);
        each_null(column, [&](std::size_t row) {
            sizes[row] -= version + static_cast<std::uint32_t>(cells.at(first_ + row).size());
        });
        return 4 + width + version;
    }

    template <class Use>
    void each_null(const Column& column, Use use) const {
        const ColumnLayout& layout = column.layout();
        if (layout.validity == nullptr) return;
        const std::size_t begin = layout.bit_offset + first_;
        const std::size_t end = begin + cursors_.size();
        for (std::size_t byte = begin / 8; 8 * byte < end; ++byte) {
            for (unsigned nulls = layout.validity[byte] ^ 0xFFU; nulls != 0; nulls &= nulls - 1) {
                const std::size_t bit = (8 * byte) + static_cast<std::size_t>(std::countr_zero(nulls));
                if (bit >= begin && bit < end) use(bit - begin);
            }
        }
    }

    void write(const Column& column, const Cells& cells, std::uint32_t longest) {
        switch (cells.width) {
            case 1: return write_fixed<1>(column, cells);
            case 2: return write_fixed<2>(column, cells);
            case 4: return write_fixed<4>(column, cells);
            case 8: return write_fixed<8>(column, cells);
            case 16: return write_fixed<16>(column, cells);
            default: break;
        }
        if (longest >= 64 || cells.versioned) return write_varying<0>(column, cells);
        if (longest >= 32) return write_varying<64>(column, cells);
        longest >= 16 ? write_varying<32>(column, cells) : write_varying<16>(column, cells);
    }

    /// Calls `prepare(row)` for each row that is not NULL, and then what that returns. A NULL takes `usual` bytes less.
    template <class Prepare>
    void write_cells(const Column& column, std::uint32_t usual, Prepare prepare) {
        // Four rows are read before any is written, since a CPU may hold each read back until it knows where the
        // writes before it go.
        const auto write_run = [prepare](std::size_t row, std::size_t end) {
            for (; row + 4 <= end; row += 4) {
                const auto a = prepare(row), b = prepare(row + 1), c = prepare(row + 2), d = prepare(row + 3);
                a(), b(), c(), d();
            }
            for (; row < end; ++row) prepare(row)();
        };
        std::size_t next = 0;
        each_null(column, [&](std::size_t row) {
            write_run(std::exchange(next, row + 1), row);
            put(at_ + cursors_[row], std::int32_t{-1});
            cursors_[row] -= usual;
        });
        write_run(next, cursors_.size());
        at_ += 4 + usual;
    }

    template <std::uint32_t width>
    void write_fixed(const Column& column, const Cells& cells) {
        write_cells(column, width,
                    [at = at_, cursors = cursors_.data(), values = cells.data + (first_ * width)](std::size_t row) {
                        return [to = at + cursors[row], from = values + (row * width)] {
                            std::memcpy(put(to, width), from, width);
                        };
                    });
    }

    /// Short values are moved at the one size `moved`, which is faster than any exact copy, and what that overwrites
    /// is put back. Both sides are padded for it.
    template <std::size_t moved>
    void write_varying(const Column& column, const Cells& cells) {
        const auto version = std::uint32_t{cells.versioned};
        write_cells(column, version,
                    [at = at_, cursors = cursors_.data(), data = cells.data, starts = cells.starts + first_,
                     ends = cells.ends + first_, version](std::size_t row) {
                        const std::int64_t cursor = cursors[row];
                        const std::uint32_t size = ends[row] - starts[row];
                        const char* const value = data + starts[row];
                        cursors[row] = cursor + size;
                        return [=, start = at + cursor] {
                            char* const to = put(start, moved == 0 ? size + version : size);
                            if constexpr (moved == 0) {
                                if (version > 0) *to = 1;
                                std::memcpy(to + version, value, size);
                            } else {
                                constexpr std::size_t part = std::min<std::size_t>(moved, 32);
                                const auto after = load<std::array<char, part>>(to + size);
                                std::memcpy(to, value, part);
                                if constexpr (moved > part) {
                                    const std::size_t rest = std::max<std::size_t>(size, part) - part;
                                    std::memcpy(to + rest, value + rest, part);
                                }
                                std::memcpy(to + size, after.data(), part);
                            }
                        };
                    });
    }

    std::size_t first_ = 0;
    /// The next cell of each row goes to `at_` and so much more.
    char* at_ = nullptr;
    std::vector<std::int64_t> cursors_;
    std::vector<std::uint32_t> longest_;  ///< By column.
};

}  // namespace

ColumnList all_columns(const Mapping& mapping) {
    ColumnList columns(mapping.bindings.size());
    std::iota(columns.begin(), columns.end(), std::size_t{0});
    return columns;
}

std::string column_names(const Mapping& mapping, const ColumnList& columns) {
    std::string names;
    for (const std::size_t i : columns)
        names += (names.empty() ? "" : ", ") + quote_name(mapping.bindings[i].column->name);
    return names;
}

std::vector<ColumnRun> column_runs(const Piece& piece, bool all_absences) {
    const Converted& rows = *piece.rows;
    const ColumnList all = all_columns(*rows.mapping);
    const auto may_drop = [&](std::size_t i) {
        return rows.columns[i].layout().absent != nullptr &&
               (all_absences || rows.mapping->bindings[i].column->has_default);
    };
    ColumnList varying;
    std::ranges::copy_if(all, std::back_inserter(varying), may_drop);
    if (varying.empty()) return {{.piece = piece, .columns = all}};

    std::vector<ColumnRun> runs;
    for (std::size_t row = piece.begin; row < piece.end; ++row) {
        const auto as_before = [&](std::size_t i) {
            return rows.columns[i].is_absent(row) == rows.columns[i].is_absent(row - 1);
        };
        if (runs.empty() || !std::ranges::all_of(varying, as_before)) {
            ColumnRun& run = runs.emplace_back(Piece{.rows = piece.rows, .begin = row}, ColumnList());
            std::ranges::copy_if(all, std::back_inserter(run.columns),
                                 [&](std::size_t i) { return !may_drop(i) || !rows.columns[i].is_absent(row); });
        }
        runs.back().piece.end = row + 1;
    }
    return runs;
}

void append_binary_rows(Buffer& out, const Piece& piece, const ColumnList& columns,
                        std::vector<std::uint32_t>* starts) {
    const std::size_t step =
        std::max(least_stretch_rows, stretch_bytes * piece.size() / std::max<std::size_t>(piece.bytes(), 1));
    Stretch stretch;
    for (std::size_t first = 0; first < piece.size(); first += step)
        stretch.append(out, piece.part(first, std::min(first + step, piece.size())), columns, starts);
}

}  // namespace headrace::pg
