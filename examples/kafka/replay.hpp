#pragma once

#include <cstdint>
#include <string>

#include "kafka/running/host.hpp"

namespace kafka {

struct Replayed {
    std::uint64_t applied = 0;
    std::uint64_t failed = 0;
    std::uint64_t outdated = 0;  ///< A later change of the same row has been applied, or may have been.
};

/// Applies a stopped consumer's dead letters, and deletes each in the transaction that holds its rows.
/// The others stay, with the reason. With `forced`, an outdated one is applied too.
[[nodiscard]] Replayed replay_dead_letters(const Host& host, const std::string& name, bool forced);

}  // namespace kafka
