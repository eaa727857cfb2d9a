#include "interpreter.hpp"

#include <unistd.h>

namespace binding {

bool is_finalizing() {
#if PY_VERSION_HEX >= 0x030D0000
    return Py_IsFinalizing() != 0;
#else
    return _Py_IsFinalizing() != 0;
#endif
}

void sleep_forever() {
    while (true) pause();
}

Gil::Gil() {
    if (is_finalizing()) throw headrace::Error(headrace::ErrorCode::cancelled, "Python is shutting down");
    state_ = surviving_exit(PyGILState_Ensure);
}

NoGil::~NoGil() {
    surviving_exit([&] {
        PyEval_RestoreThread(state_);
        return true;
    });
}

Held hold(py::handle object) {
    return {object.inc_ref().ptr(), [](PyObject* held) {
                in_python_quietly([&] {
                    surviving_exit([&] {
                        Py_DECREF(held);
                        return true;
                    });
                });
            }};
}

py::object checked(PyObject* result) {
    if (result == nullptr) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(result);
}

py::object imported(const char* module, const char* name) {
    return checked(surviving_exit([&] { return PyImport_ImportModule(module); })).attr(name);
}

py::object readable(std::string_view text) {
    return checked(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace"));
}

headrace::Error error_of(const py::error_already_set& raised) {
    if (raised.trace()) PyException_SetTraceback(raised.value().ptr(), raised.trace().ptr());
    const py::tuple facts = call(imported("headrace._errors", "describe"), raised.value());
    return headrace::Error({.code = static_cast<headrace::ErrorCode>(facts[0].cast<int>()),
                            .message = facts[1].cast<std::string>(),
                            .cause = std::make_exception_ptr(Raised{hold(raised.value())})});
}

}  // namespace binding
