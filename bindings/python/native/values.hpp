#pragma once

// Single values, to and from Python's.

#include <headrace/headrace.hpp>
#include <string>

#include "interpreter.hpp"
#include "loose_rows.hpp"

namespace binding {

/// Call it once, before the others.
void prepare_values();

/// Appends to `bytes` what the cell points to. Throws BadValue, or what Python raised.
[[nodiscard]] Cell cell_of(py::handle given, std::string& bytes);

/// The zone of a value for which cell_of() gave an instant, as Field::zone has it. `last` remembers the previous
/// answer.
struct KnownZone {
    py::object tzinfo;
    std::string name;
};
[[nodiscard]] const std::string& zone_name(py::handle instant, KnownZone& last);

/// A value that Python's type cannot hold, such as the year 10000, is given as its text. Instants are given on
/// their own clock, for which `zone` is their field's.
[[nodiscard]] py::list list_of(const headrace::Column& column, const std::string& zone = {});
[[nodiscard]] py::list decimals_of(const headrace::Column& texts);

/// Lone surrogates give bytes that are not UTF-8, so that the server refuses just that row.
[[nodiscard]] std::string_view utf8_of(py::handle text, py::object& keep);

}  // namespace binding
