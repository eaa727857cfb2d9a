#include "postgres/write/partition_hash.hpp"

#include <array>
#include <bit>
#include <cstring>

namespace headrace::pg {
namespace {

/// Jenkins's lookup3, as the server seeds it for partitions.
class Lookup3 {
public:
    constexpr explicit Lookup3(std::size_t size) {
        state_.fill(0x9E3779B9U + 3'923'095U + static_cast<std::uint32_t>(size));
        mix({0x7A5B2236U, 0x7996DCFDU, 0});
    }

    constexpr void mix(const std::array<std::uint32_t, 3>& words) {
        add(words);
        constexpr std::array turns{4, 6, 8, 16, 19, 4};
#pragma GCC unroll 6
        for (std::size_t i = 0; i < turns.size(); ++i) {
            std::uint32_t& before = state_[(i + 2) % 3];
            state_[i % 3] = (state_[i % 3] - before) ^ std::rotl(before, turns[i]);
            before += state_[(i + 1) % 3];
        }
    }

    [[nodiscard]] std::uint64_t finish(const std::array<std::uint32_t, 3>& words) {
        add(words);
        constexpr std::array turns{14, 11, 25, 16, 4, 14, 24};
#pragma GCC unroll 7
        for (std::size_t i = 0; i < turns.size(); ++i) {
            const std::uint32_t before = state_[(i + 1) % 3];
            state_[(i + 2) % 3] = (state_[(i + 2) % 3] ^ before) - std::rotl(before, turns[i]);
        }
        // The last term is what combining a key's columns makes of just one.
        return (std::uint64_t{state_[1]} << 32 | state_[2]) + 0x49A0F4DD15E5A8E3U;
    }

private:
    constexpr void add(const std::array<std::uint32_t, 3>& words) {
        for (std::size_t i = 0; i < 3; ++i) state_[i] += words[i];
    }

    std::array<std::uint32_t, 3> state_{};
};

}  // namespace

std::uint64_t partition_hash(std::string_view bytes) {
    Lookup3 hash(bytes.size());
    std::array<std::uint32_t, 3> words{};
    for (; bytes.size() >= sizeof words; bytes.remove_prefix(sizeof words)) {
        std::memcpy(words.data(), bytes.data(), sizeof words);
        hash.mix(words);
    }
    words = {};
    bytes.copy(reinterpret_cast<char*>(words.data()), bytes.size());
    words[2] <<= 8;
    return hash.finish(words);
}

std::uint64_t partition_hash(std::int64_t number) {
    // So that a bigint hashes as the int of its value does.
    const auto high = static_cast<std::uint32_t>((number < 0 ? ~number : number) >> 32);
    return Lookup3(sizeof high).finish({static_cast<std::uint32_t>(number) ^ high, 0, 0});
}

}  // namespace headrace::pg
