#include "io/inputs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <future>
#include <utility>

#include "base/hash.hpp"
#include "base/strings.hpp"
#include "headrace/error.hpp"
#include "io/byte_stream.hpp"

namespace headrace {
namespace {

constexpr std::uint64_t fingerprint_threads = 4;
constexpr std::size_t fingerprint_block = std::size_t{256} << 10;

class MemoryInput final : public Input {
public:
    MemoryInput(std::string path, std::string_view bytes, std::shared_ptr<const std::string> owner)
        : path_(std::move(path)), bytes_(bytes), owner_(std::move(owner)) {}

    [[nodiscard]] std::string path() const override { return path_; }
    [[nodiscard]] std::optional<std::uint64_t> size() const override { return bytes_.size(); }
    [[nodiscard]] std::unique_ptr<ByteStream> open(std::uint64_t offset) const override {
        return std::make_unique<MemoryStream>(bytes_.substr(std::min<std::size_t>(offset, bytes_.size())));
    }

private:
    std::string path_;
    std::string_view bytes_;
    std::shared_ptr<const std::string> owner_;
};

/// A sum over blocks, so that it does not matter how they are shared out.
std::uint64_t hash_blocks(const Input& input, std::uint64_t first, std::uint64_t end, const std::stop_token& stop) {
    Lookahead stream(input.open(first * fingerprint_block));
    std::uint64_t sum = 0;
    for (std::uint64_t index = first; index < end; ++index) {
        const std::string_view block = stream.peek(fingerprint_block, {.stop = stop});
        sum += hash_number(hash_bytes(block), index + 1);
        stream.skip(block.size());
    }
    return sum;
}

}  // namespace

std::string Input::name() const {
    return printable(path(), 1000);
}

std::string Input::digest(const std::stop_token& stop) const {
    const std::uint64_t bytes = size().value_or(0);
    return fmt::format("{}:{:016x}", bytes,
                       hash_blocks(*this, 0, (bytes + fingerprint_block - 1) / fingerprint_block, stop));
}

RangeReader Input::open_ranges() const {
    return [this](std::uint64_t offset, std::span<char> into) {
        for (const std::unique_ptr<ByteStream> stream = open(offset); !into.empty();) {
            const std::size_t count = stream->read(into, {}).value_or(0);
            if (count == 0) throw Error(ErrorCode::input, name() + " ends before its size");
            into = into.subspan(count);
        }
    };
}

std::string Input::read_all(const std::stop_token& stop) const {
    Lookahead stream(open(0));
    std::string_view bytes;
    while (!stream.sees_end()) bytes = stream.peek((2 * bytes.size()) + size().value_or(0) + 1, {.stop = stop});
    return std::string(bytes);
}

std::shared_ptr<Input> memory_input(std::string path, std::string bytes) {
    const auto owner = std::make_shared<const std::string>(std::move(bytes));
    return std::make_shared<MemoryInput>(std::move(path), *owner, owner);
}

std::shared_ptr<Input> borrowed_input(std::string path, std::string_view bytes) {
    return std::make_shared<MemoryInput>(std::move(path), bytes, nullptr);
}

Inputs file_inputs(const std::vector<std::filesystem::path>& paths) {
    Inputs inputs;
    for (const std::filesystem::path& path : paths) inputs.push_back(file_input(path));
    return inputs;
}

std::string extension_of(std::string_view path) {
    if (path.starts_with("http")) path = path.substr(0, path.find('?'));
    const std::filesystem::path name = ascii_lower(std::filesystem::path(path).filename().string());
    const auto ends_in = [&](const char* extension) { return name.extension() == extension; };
    const bool is_packed = std::ranges::any_of(std::array{".gz", ".zst", ".zstd", ".xz", ".bz2"}, ends_in);
    return (is_packed ? name.stem() : name).extension();
}

std::string fingerprint_of(const Inputs& inputs, const std::stop_token& stop) {
    std::uint64_t bytes = 0;
    std::uint64_t hash = 0;
    for (const std::shared_ptr<Input>& input : inputs) {
        const std::uint64_t blocks = (input->size().value_or(0) + fingerprint_block - 1) / fingerprint_block;
        const std::uint64_t share =
            std::max<std::uint64_t>((blocks + fingerprint_threads - 1) / fingerprint_threads, 16);
        std::vector<std::future<std::uint64_t>> parts;
        for (std::uint64_t first = 0; first < blocks; first += share) {
            parts.push_back(std::async(first == 0 ? std::launch::deferred : std::launch::async, hash_blocks,
                                       std::cref(*input), first, std::min(first + share, blocks), std::cref(stop)));
        }
        std::uint64_t sum = 0;
        for (std::future<std::uint64_t>& part : parts) sum += part.get();
        hash = hash_number(sum, hash);
        bytes += input->size().value_or(0);
    }
    return fmt::format("{}:{:016x}", bytes, hash);
}

}  // namespace headrace
