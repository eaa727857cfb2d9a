#include <pybind11/stl.h>

#include <headrace/inputs/new_files.hpp>

#include "bind.hpp"
#include "records.hpp"

namespace binding {
namespace {

using namespace headrace;

/// Calls a function that takes a size and gives at most so many bytes.
class PythonStream final : public ByteStream {
public:
    explicit PythonStream(Held read) : read_(std::move(read)) {}

    std::optional<std::size_t> read(std::span<char> into, const ReadWait& wait) override {
        if (wait.stop.stop_requested()) throw Error(ErrorCode::cancelled, "the run was cancelled");
        return in_python([&] {
            const py::object bytes = call(read_.get(), into.size());
            return bytes.cast<std::string_view>().copy(into.data(), into.size());
        });
    }

private:
    Held read_;
};

/// An open file, which is read once, from where it stands.
class PythonInput final : public Input {
public:
    PythonInput(std::string path, const py::object& read) : path_(std::move(path)), read_(hold(read)) {}

    [[nodiscard]] std::string path() const override { return path_; }
    [[nodiscard]] std::optional<std::uint64_t> size() const override { return std::nullopt; }
    [[nodiscard]] std::unique_ptr<ByteStream> open(std::uint64_t /*offset*/) const override {
        return std::make_unique<PythonStream>(read_);
    }

private:
    std::string path_;
    Held read_;
};

LoadOptions options_with_modules(const py::list& given, const std::string& modules) {
    LoadOptions options = load_options(given);
    add_modules(options.file, modules);
    return options;
}

}  // namespace

void bind_files(py::module_& module) {
    using Names = std::vector<std::string>;
    py::class_<Input, std::shared_ptr<Input>>(module, "Input").def("path", [](const Input& input) {
        return py::bytes(input.path());
    });
    module.def("memory_input", &memory_input);
    module.def("stream_input", [](std::string path, const py::object& read) -> std::shared_ptr<Input> {
        return std::make_shared<PythonInput>(std::move(path), read);
    });
    module.def("find_inputs", [](const Names& names, const py::list& given, const std::string& modules) {
        const FileOptions options = options_with_modules(given, modules).file;
        const NoGil others_may_run;
        return find_inputs({names.begin(), names.end()}, options);
    });
    module.def("find_new_files",
               [](const Names& names, const py::list& given, const std::string& modules, const py::object& log) {
                   const LoadOptions options = options_with_modules(given, modules);
                   const Log hear = log_of(log);
                   const NoGil others_may_run;
                   return find_new_files({names.begin(), names.end()}, options, hear);
               });
    module.def("file_source",
               [](std::vector<std::shared_ptr<Input>> inputs, const py::list& given, const std::string& modules) {
                   FileOptions options = options_with_modules(given, modules).file;
                   const NoGil others_may_run;
                   return read_inputs(std::move(inputs), std::move(options));
               });
}

}  // namespace binding
