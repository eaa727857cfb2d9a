#pragma once

// The library's plain structs, to and from their counterparts in headrace._records and headrace._options.

#include <headrace/headrace.hpp>

#include "interpreter.hpp"

namespace binding {

[[nodiscard]] py::object to_python(const headrace::Reject& reject);
[[nodiscard]] py::object to_python(const headrace::Report& report);
[[nodiscard]] py::object to_python(const headrace::JobStatus& status);
[[nodiscard]] py::object to_python(const headrace::Latency& latency);
[[nodiscard]] py::object to_python(const headrace::Checkpoint& checkpoint);
[[nodiscard]] py::object to_python(const headrace::Chunk& chunk);
[[nodiscard]] py::object to_python(const headrace::Preview& preview);
[[nodiscard]] py::object to_python(const headrace::Error& error);

template <class Item>
[[nodiscard]] py::list to_python(const std::vector<Item>& items) {
    py::list list;
    for (const Item& item : items) list.append(to_python(item));
    return list;
}

[[nodiscard]] headrace::Reject reject_of(py::handle reject);
[[nodiscard]] headrace::Checkpoint checkpoint_of(py::handle checkpoint);
[[nodiscard]] headrace::Chunk chunk_of(py::handle piece);
[[nodiscard]] headrace::Log log_of(py::handle function);

/// From a list with the three members of each GivenOption.
[[nodiscard]] headrace::LoadOptions load_options(py::handle typed);
/// For each option of the library's table, its kind as a word.
[[nodiscard]] py::dict option_kinds();

}  // namespace binding
