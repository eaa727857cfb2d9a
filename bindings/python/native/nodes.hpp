#pragma once

// Sources, operators and sinks whose work is done by the adapters in the Python package.

#include <headrace/headrace.hpp>
#include <memory>

#include "interpreter.hpp"

namespace binding {

[[nodiscard]] std::shared_ptr<headrace::Source> python_source(const py::object& adapter);
[[nodiscard]] headrace::OperatorFactory python_operator(const py::object& make_adapter);
[[nodiscard]] std::shared_ptr<headrace::Sink> python_sink(const py::object& adapter);

}  // namespace binding
