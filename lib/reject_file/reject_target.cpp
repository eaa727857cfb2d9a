#include "reject_file/reject_target.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <span>

#include "base/hash.hpp"

namespace headrace {
namespace {

/// A stamp is five numbers of this many hexadecimal digits.
constexpr std::size_t stamp_digits = 8;

std::uint32_t hash_of_first(std::span<const std::uint64_t> numbers, std::size_t count) {
    std::uint64_t hash = 0;
    for (const std::uint64_t number : numbers.first(std::min(count, numbers.size()))) hash = hash_number(number, hash);
    return static_cast<std::uint32_t>(hash);
}

}  // namespace

std::string TableStorage::stamp() const {
    return fmt::format("{:08x}{:08x}{:08x}{:08x}{:08x}", id, files.size(), hash_of_first(files, files.size()),
                       types.size(), hash_of_first(types, types.size()));
}

bool TableStorage::was_reset_since(std::string_view stamp) const {
    std::array<std::uint32_t, 5> numbers{};
    if (stamp.size() != numbers.size() * stamp_digits) return false;
    for (std::uint32_t& number : numbers) {
        const std::string_view digits = stamp.substr(0, stamp_digits);
        std::from_chars(std::to_address(digits.begin()), std::to_address(digits.end()), number, 16);
        stamp.remove_prefix(stamp_digits);
    }
    const auto [old_id, file_count, file_hash, type_count, type_hash] = numbers;
    // The run that made the table did not live to note it.
    if (old_id == 0) return false;
    return old_id != id ||
           (hash_of_first(files, file_count) != file_hash && hash_of_first(types, type_count) == type_hash);
}

}  // namespace headrace
