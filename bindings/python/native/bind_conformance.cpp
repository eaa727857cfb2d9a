#include <pybind11/stl.h>

#include <headrace/conformance.hpp>

#include "bind.hpp"

namespace binding {
namespace {

/// A Python function, as one that may be called without the GIL.
template <class Result>
std::function<Result()> without_gil(const py::object& function) {
    return [held = hold(function)] { return in_python([&] { return call(held.get()).template cast<Result>(); }); };
}

}  // namespace

void bind_conformance(py::module_& module) {
    module.def("check_source", [](const py::object& make) {
        const auto make_source = without_gil<std::shared_ptr<headrace::Source>>(make);
        const NoGil others_may_run;
        return headrace::check_source(make_source);
    });
    module.def("check_sink", [](const py::object& make, const py::object& committed_ids) {
        const auto make_sink = without_gil<std::shared_ptr<headrace::Sink>>(make);
        const auto list_ids = without_gil<std::vector<std::int64_t>>(committed_ids);
        const NoGil others_may_run;
        return headrace::check_sink(make_sink, list_ids);
    });
}

}  // namespace binding
