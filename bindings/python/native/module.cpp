#include "bind.hpp"
#include "records.hpp"
#include "values.hpp"

namespace binding {
namespace {

void raise(const headrace::Error& error) {
    const py::object exception = to_python(error);
    PyErr_SetObject(py::type::handle_of(exception).ptr(), exception.ptr());
}

void translate(std::exception_ptr thrown) {
    try {
        std::rethrow_exception(std::move(thrown));
    } catch (const headrace::Error& error) {
        raise(error);
    } catch (const headrace::BadValue& bad) {
        raise({headrace::ErrorCode::input, bad.what()});
    }
}

}  // namespace
}  // namespace binding

PYBIND11_MODULE(_core, module) {
    module.doc() = "The C++ library, as the package headrace uses it. Nothing here is public.";
    module.attr("version") = HEADRACE_VERSION;
    pybind11::register_local_exception_translator(binding::translate);
    binding::prepare_values();
    binding::bind_batches(module);
    binding::bind_graph(module);
    module.def("fail_for", [](const pybind11::object& reject) { throw headrace::Error(binding::reject_of(reject)); });
}
