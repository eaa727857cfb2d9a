#include "io/byte_stream.hpp"

#include <algorithm>
#include <cstring>

#include "headrace/error.hpp"

namespace headrace {

std::optional<std::size_t> Lookahead::read(std::span<char> into, const ReadWait& wait) {
    if (used_ < ahead_.size()) {
        const std::size_t count = std::min(into.size(), ahead_.size() - used_);
        std::memcpy(into.data(), ahead_.data() + used_, count);
        used_ += count;
        return count;
    }
    if (ended_) return 0;
    const std::optional<std::size_t> count = inner_->read(into, wait);
    ended_ = count == 0;
    return count;
}

std::string_view Lookahead::peek(std::size_t count, const ReadWait& wait) {
    ahead_.room(0);
    if (ahead_.size() - used_ < count && used_ > 0) {
        std::memmove(ahead_.data(), ahead_.data() + used_, ahead_.size() - used_);
        ahead_.resize(ahead_.size() - std::exchange(used_, 0));
    }
    while (ahead_.size() - used_ < count && !ended_) {
        const std::size_t missing = count - ahead_.size();
        const std::optional<std::size_t> got = inner_->read({ahead_.room(missing), missing}, wait);
        if (!got) break;
        ended_ = *got == 0;
        ahead_.resize(ahead_.size() + *got);
    }
    return ahead_.view().substr(used_);
}

void Lookahead::give_back(std::string_view bytes) {
    if (bytes.empty()) return;
    if (bytes.size() > used_) {
        const std::size_t left = ahead_.size() - used_;
        ahead_.resize(bytes.size() + left);
        std::memmove(ahead_.data() + bytes.size(), ahead_.data() + used_, left);
        used_ = bytes.size();
    }
    used_ -= bytes.size();
    std::memcpy(ahead_.data() + used_, bytes.data(), bytes.size());
}

void check_expansion(const std::string& name, std::uint64_t used, std::uint64_t made, std::uint64_t max_expansion) {
    constexpr std::uint64_t free_expansion = std::uint64_t{256} << 20;
    if (max_expansion == 0 || made <= free_expansion || made / max_expansion <= used) return;
    throw Error(ErrorCode::input, name + " unpacks to more than " + std::to_string(max_expansion) + " times its size",
                "If it really is that repetitive, raise `max_expansion`.");
}

}  // namespace headrace
