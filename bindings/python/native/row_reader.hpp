#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "interpreter.hpp"
#include "loose_rows.hpp"
#include "values.hpp"

namespace binding {

/// Copies Python's rows as they come, since a generator may well change one and yield it again.
///
/// The GIL is its only lock. Python code can run in the middle of a row, so a row joins the others only when whole.
class RowReader {
public:
    /// With `columns`, a row has just those fields. Otherwise dicts bring their names, and tuples have none.
    /// If it is `strict`, a key that is not among the columns rejects its row.
    RowReader(const std::optional<std::vector<std::string>>& columns, bool strict);

    /// As pandas does.
    void take_nan_for_null() { nan_is_null_ = true; }

    /// Returns whether it is time to take().
    bool append(py::handle row);
    /// Reads until it is time to take(), and returns false if the rows ended first.
    bool extend(const py::iterator& rows);
    /// From now on, it is always time to take().
    void halt() { halted_ = true; }

    [[nodiscard]] std::size_t size() const { return rows_.size(); }
    [[nodiscard]] headrace::Chunk take(const std::string& input, std::uint64_t first_line);

private:
    struct Draft {
        std::vector<Cell> cells;
        std::string bytes;
        bool keyed = false;
    };

    /// The zones of one field's instants since the last take().
    struct Zones {
        KnownZone last;
        std::optional<std::string> common;  ///< An empty name if they differ.
    };

    bool add(py::handle row, Draft& draft);
    void read(py::handle row, Draft& draft);
    void read_cell(py::handle value, std::size_t field, Draft& draft);
    void note_zone(py::handle instant, std::size_t field);
    [[nodiscard]] std::optional<std::size_t> field_named(py::handle key, std::size_t likely);

    bool names_given_;
    bool strict_;
    py::set given_names_;
    std::vector<headrace::Field> names_;
    std::map<std::string, std::size_t, std::less<>> fields_by_name_;
    std::optional<bool> keyed_;  ///< Whether the first row was.
    std::size_t width_ = 0;
    LooseRows rows_;
    std::map<std::size_t, Zones> zones_;
    bool nan_is_null_ = false;
    bool halted_ = false;
};

}  // namespace binding
