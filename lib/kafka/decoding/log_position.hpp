#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "headrace/kafka/merging_reader.hpp"
#include "kafka/values/json.hpp"

namespace headrace::kafka {

/// Of one of Debezium's changes, if its connector gives one that rises.
[[nodiscard]] std::optional<SourcePosition> position_of(const Json& change);

/// Finds the changes that Debezium's PostgreSQL connector sends again after a crash, in one partition.
///
/// Such a change lies no later in the log than the newest one seen, was committed no later, and was sent later. A
/// restored source fails the second test, and messages that were shuffled or copied on their way fail the third.
class ResendFilter {
public:
    /// From what state() gave, or from nothing.
    explicit ResendFilter(const std::string& state);

    /// Takes note of the change.
    [[nodiscard]] bool is_resent(const Json& change);
    [[nodiscard]] std::string state() const;

private:
    std::uint64_t source_ = 0;  ///< A hash of the connector's name. 0 before the first change.
    SourcePosition newest_{SourcePosition::Basis::log};
    std::uint64_t transaction_ = 0;
    std::uint64_t committed_ = 0;  ///< In milliseconds, as is the next.
    std::uint64_t sent_ = 0;
    /// Several changes can share a position, as the rows of a COPY do.
    std::uint64_t at_newest_ = 0;
    std::uint64_t first_at_newest_ = 0;  ///< A hash of its rows.
    std::uint64_t resent_at_newest_ = 0;
    bool is_resending_ = false;
};

}  // namespace headrace::kafka
