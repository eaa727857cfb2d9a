#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>

#include "base/require.hpp"
#include "base/strings.hpp"
#include "headrace/format.hpp"
#include "io/byte_stream.hpp"
#include "io/inputs.hpp"

namespace headrace {
namespace {

constexpr std::size_t start_bytes = 512;

/// Knows a Parquet file without Arrow, and loads the library that reads it when the first one comes. Its mutex has only
/// one thread do that.
class ParquetModule final : public Format {
public:
    explicit ParquetModule(std::filesystem::path library) : library_(std::move(library)) {}

    [[nodiscard]] std::string name() const override { return parquet; }
    [[nodiscard]] std::string media_type() const override { return "application/vnd.apache.parquet"; }
    [[nodiscard]] bool recognises(const Input& input, std::string_view start) const override {
        return start.starts_with("PAR1\x15") || extension_of(input) == ".parquet";
    }

    [[nodiscard]] std::shared_ptr<Source> read(std::shared_ptr<const Input> input,
                                               const FormatContext& context) const override {
        if (library_.empty()) {
            throw Error(ErrorCode::usage, input->name() + " is Parquet, which this program does not read",
                        "Link headrace::parquet, and add parquet_format() to the formats.");
        }
        return loaded().read(std::move(input), context);
    }

private:
    /// The library is never unloaded, since batches and errors that its code has made may outlive this.
    const Format& loaded() const {
        const std::scoped_lock lock(mutex_);
        if (loaded_) return *loaded_;
        void* library = dlopen(library_.c_str(), RTLD_NOW | RTLD_LOCAL);
        void* entry = library != nullptr ? dlsym(library, "headrace_parquet_format") : nullptr;
        if (entry == nullptr) {
            throw Error(ErrorCode::input, fmt::format("Parquet cannot be read: {}", dlerror()),  // NOLINT(*-mt-unsafe)
                        "Build headrace with -DHEADRACE_PARQUET=ON.");
        }
        reinterpret_cast<void (*)(std::shared_ptr<const Format>*)>(entry)(&loaded_);
        return *loaded_;
    }

    std::filesystem::path library_;
    mutable std::mutex mutex_;
    mutable std::shared_ptr<const Format> loaded_;
};

template <class Test>
std::shared_ptr<const Format> find_format(const std::vector<std::shared_ptr<const Format>>& added, Test test) {
    const auto found = std::find_if(added.rbegin(), added.rend(), [&](const auto& format) { return test(*format); });
    if (found != added.rend()) return *found;
    if (!test(ParquetModule({}))) return nullptr;
    const auto parquet =
        std::find_if(added.rbegin(), added.rend(), [](const auto& each) { return each->name() == Format::parquet; });
    return parquet != added.rend() ? *parquet : parquet_module({});
}

}  // namespace

std::shared_ptr<const Format> parquet_module(std::filesystem::path library) {
    return std::make_shared<ParquetModule>(std::move(library));
}

void Formats::add(std::shared_ptr<const Format> format) {
    require(format && !format->name().empty(), "a format needs a name");
    added_.push_back(std::move(format));
}

std::shared_ptr<const Format> Formats::named(std::string_view name) const {
    constexpr std::array of_text{Format::automatic, Format::csv,   Format::tsv,
                                 Format::text,      Format::jsonl, Format::rejects};
    std::shared_ptr<const Format> found = find_format(added_, [&](const Format& each) { return each.name() == name; });
    require(found || std::ranges::find(of_text, name) != of_text.end(), "there is no `format` " + in_quotes(name));
    return found;
}

std::shared_ptr<const Format> Formats::of_input(const Input& input) const {
    std::string start;
    if (input.size()) start = Lookahead(input.open(0)).peek(start_bytes, {});
    return find_format(added_, [&](const Format& each) { return each.recognises(input, start); });
}

std::shared_ptr<const Format> Formats::of_media_type(std::string_view type) const {
    if (type.empty()) return nullptr;
    return find_format(added_, [&](const Format& each) { return each.media_type() == type; });
}

}  // namespace headrace
