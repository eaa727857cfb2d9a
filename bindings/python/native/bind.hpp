#pragma once

#include <headrace/arrow_abi.hpp>

#include "interpreter.hpp"

namespace binding {

void bind_batches(py::module_& module);
void bind_files(py::module_& module);
void bind_graph(py::module_& module);
void bind_connectors(py::module_& module);
void bind_conformance(py::module_& module);

/// What one of Arrow's capsules holds. Throws unless it has that name and is still unused.
template <class Struct>
[[nodiscard]] Struct& unwrap(py::handle capsule, const char* name) {
    auto* held = static_cast<Struct*>(PyCapsule_GetPointer(capsule.ptr(), name));
    if (held == nullptr) throw py::error_already_set();
    if (held->release == nullptr) throw py::value_error("the Arrow data has been read already");
    return *held;
}

}  // namespace binding
