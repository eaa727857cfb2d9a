// Formats and places whose libraries are loaded only once they are needed.

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "formats/built_in.hpp"
#include "headrace/files.hpp"

namespace headrace {
namespace {

/// A library that adds its formats and places to a FileOptions. It is never unloaded, since batches and errors that its
/// code has made may outlive this. Any thread may use it.
class Module {
public:
    explicit Module(std::filesystem::path library) : library_(std::move(library)) {}

    [[nodiscard]] const FileOptions& loaded() const {
        const std::scoped_lock lock(mutex_);
        if (loaded_) return *loaded_;
        void* library = dlopen(library_.c_str(), RTLD_NOW | RTLD_LOCAL);
        void* entry = library != nullptr ? dlsym(library, "headrace_module") : nullptr;
        if (entry == nullptr) {
            throw Error(ErrorCode::usage, fmt::format("the input needs a library that cannot be loaded: {}", dlerror()),
                        "Build headrace with -DHEADRACE_PARQUET=ON -DHEADRACE_ARCHIVES=ON -DHEADRACE_REMOTE=ON.");
        }
        reinterpret_cast<void (*)(FileOptions*)>(entry)(&loaded_.emplace());
        return *loaded_;
    }

private:
    std::filesystem::path library_;
    mutable std::mutex mutex_;
    mutable std::optional<FileOptions> loaded_;
};

class ModuleFormat final : public Format {
public:
    ModuleFormat(std::string name, std::shared_ptr<const Module> module)
        : name_(std::move(name)), module_(std::move(module)) {}

    [[nodiscard]] std::string name() const override { return name_; }
    [[nodiscard]] bool needs_ranges() const override { return loaded()->needs_ranges(); }
    [[nodiscard]] Members members(const std::shared_ptr<const Input>& input) const override {
        return loaded()->members(input);
    }
    [[nodiscard]] std::shared_ptr<Source> read(std::shared_ptr<const Input> input,
                                               const FormatContext& context) const override {
        return loaded()->read(std::move(input), context);
    }

private:
    [[nodiscard]] std::shared_ptr<const Format> loaded() const { return module_->loaded().formats.named(name_); }

    std::string name_;
    std::shared_ptr<const Module> module_;
};

class ModulePlace final : public Place {
public:
    explicit ModulePlace(std::filesystem::path library) : module_(std::move(library)) {}

    [[nodiscard]] bool has_scheme(const std::string& scheme) const override {
        return !scheme.empty() && loaded(scheme) != nullptr;
    }
    [[nodiscard]] std::shared_ptr<Input> find(const Address& address, const std::stop_token& stop) const override {
        return loaded(address.scheme)->find(address, stop);
    }
    [[nodiscard]] bool lists_folders(const Address& folder) const override {
        return loaded(folder.scheme)->lists_folders(folder);
    }
    [[nodiscard]] std::vector<Entry> list(const Address& folder, bool deep,
                                          const std::stop_token& stop) const override {
        return loaded(folder.scheme)->list(folder, deep, stop);
    }

private:
    [[nodiscard]] const Place* loaded(const std::string& scheme) const {
        const std::vector<std::shared_ptr<const Place>>& places = module_.loaded().places;
        const auto found = std::ranges::find_if(places, [&](const auto& place) { return place->has_scheme(scheme); });
        return found != places.end() ? found->get() : nullptr;
    }

    Module module_;
};

}  // namespace

void add_modules(FileOptions& options, const std::filesystem::path& folder) {
    std::map<std::string, std::shared_ptr<const Module>> modules;
    for (const BuiltInFormat& format : built_in_formats()) {
        if (format.library == nullptr) continue;
        std::shared_ptr<const Module>& module = modules[format.library];
        if (!module) module = std::make_shared<Module>(folder / fmt::format("headrace-{}.so", format.library));
        options.formats.add(std::make_shared<ModuleFormat>(format.name, module));
    }
    options.places.insert(options.places.begin(), std::make_shared<ModulePlace>(folder / "headrace-remote.so"));
}

}  // namespace headrace
