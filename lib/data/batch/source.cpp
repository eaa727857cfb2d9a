#include "headrace/source.hpp"

#include <memory>
#include <utility>

namespace headrace {

std::optional<Chunk> Source::next(std::stop_token /*stop*/) {
    throw Error(ErrorCode::usage, "a Source must override next() or next_split()");
}

Split Source::next_split(std::stop_token /*stop*/) {
    if (std::exchange(handed_out_, true)) return {};
    return [this](std::stop_token stop) { return next(std::move(stop)); };
}

Split split_of(std::function<Chunk()> make) {
    return [make = std::move(make)](const std::stop_token&) mutable -> std::optional<Chunk> {
        if (!make) return std::nullopt;
        return std::exchange(make, nullptr)();
    };
}

}  // namespace headrace
