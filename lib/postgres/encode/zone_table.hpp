#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "postgres/client/connection.hpp"

namespace headrace::pg {

/// The offsets of the session's time zone from 1970 to 2050, as the server itself gives them. A client's own zone
/// data could be of another year, and would not know the server's POSIX zones.
class ZoneTable {
public:
    /// UTC, for all time.
    ZoneTable() = default;
    explicit ZoneTable(Connection& connection);

    /// Seconds east of UTC at that time on the wall clock. Nothing near a change of offset, or outside the table.
    [[nodiscard]] std::optional<std::int32_t> offset_at(std::int64_t wall_micros) const;

private:
    struct Stretch {
        std::int64_t begin;
        std::int64_t end;
        std::int32_t offset;
    };
    bool utc_ = true;
    std::vector<Stretch> stretches_;
};

}  // namespace headrace::pg
