#pragma once

// Entering and leaving Python from the graph's threads, also while the interpreter shuts down.

#include <pybind11/pybind11.h>

#include <headrace/error.hpp>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace binding {

namespace py = pybind11;

[[nodiscard]] bool is_finalizing();
[[noreturn]] void sleep_forever();

/// For a call of the C API that may wait for the GIL. At exit, Python ends such a thread by unwinding it, which
/// would abort the process at the first `catch (...)`. The thread sleeps instead.
template <class Call>
auto surviving_exit(Call call) {
    struct Guard {
        bool unwinding = true;
        ~Guard() {
            if (unwinding) sleep_forever();
        }
    } guard;
    const auto result = call();
    guard.unwinding = false;
    return result;
}

/// Holds the GIL. Throws if the interpreter is going away.
class Gil {
public:
    Gil();
    Gil(const Gil&) = delete;
    Gil& operator=(const Gil&) = delete;
    ~Gil() { PyGILState_Release(state_); }

private:
    PyGILState_STATE state_;
};

class NoGil {
public:
    NoGil() : state_(PyEval_SaveThread()) {}
    NoGil(const NoGil&) = delete;
    NoGil& operator=(const NoGil&) = delete;
    ~NoGil();

private:
    PyThreadState* state_;
};

using WithoutGil = py::call_guard<NoGil>;

/// A reference that any thread may copy or drop without the GIL.
using Held = std::shared_ptr<PyObject>;
[[nodiscard]] Held hold(py::handle object);

/// Takes what a call of the C API returned, or throws what it raised.
[[nodiscard]] py::object checked(PyObject* result);

template <class... Args>
py::object call(py::handle function, Args&&... args) {
    const py::tuple arguments = py::make_tuple(std::forward<Args>(args)...);
    return checked(surviving_exit([&] { return PyObject_Call(function.ptr(), arguments.ptr(), nullptr); }));
}

template <class... Args>
py::object call_method(const Held& object, const char* name, Args&&... args) {
    return call(py::getattr(object.get(), name), std::forward<Args>(args)...);
}

[[nodiscard]] py::object imported(const char* module, const char* name);

/// For messages, which may quote bytes that are not UTF-8.
[[nodiscard]] py::object readable(std::string_view text);

/// The Failure::cause of an Error that began as a Python exception.
struct Raised {
    Held exception;
};

[[nodiscard]] headrace::Error error_of(const py::error_already_set& raised);

/// Runs `work` under the GIL, and turns what Python raises into an Error.
template <class Work>
auto in_python(Work work) {
    const Gil gil;
    try {
        return work();
    } catch (const py::error_already_set& raised) {
        throw error_of(raised);
    }
}

/// For callbacks that must not throw. What Python raises goes to sys.unraisablehook.
template <class Work>
void in_python_quietly(Work work) noexcept {
    try {
        const Gil gil;
        try {
            work();
        } catch (py::error_already_set& raised) {
            raised.discard_as_unraisable("a callback of headrace");
        }
    } catch (...) {  // NOLINT(bugprone-empty-catch): the interpreter has gone, so there is nobody to tell
    }
}

}  // namespace binding
