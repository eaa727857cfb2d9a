#pragma once

// InfluxDB's line protocol: measurement,tag=text field=1.5,count=2i,note="text" 1700000000000000000

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/error.hpp"
#include "headrace/schema.hpp"

namespace headrace::influx {

inline constexpr std::size_t most_measurements = 1000;
/// With the time, that is as many columns as a table may be given.
inline constexpr std::size_t most_keys = 999;
/// The server would cut a longer name short, and two might then be one.
inline constexpr std::size_t longest_name = 63;

/// The points of one measurement. Their values stay where they are in the text, without quotes and suffixes.
struct Measurement {
    struct Key {
        std::string name;
        Kind kind = Kind::text;  ///< What a new column for it should hold.
        bool is_tag = false;
    };
    struct Cell {
        std::uint32_t key, start, end;
    };
    struct Point {
        std::int64_t nanoseconds;
        std::uint32_t line, start, end;
        std::uint32_t cells_end;  ///< Its cells follow those of the point before. Of two for one key, the later counts.
    };

    std::string name{};
    std::vector<Key> keys{};
    std::vector<Cell> cells{};
    std::vector<Point> points{};
};

struct Points {
    std::vector<Measurement> measurements{};
    std::vector<Reject> rejects{};
    std::uint64_t lines = 0;
    /// Values that had escapes. Their cells count as if this followed the text.
    std::string unescaped{};
};

struct ParseOptions {
    std::chrono::nanoseconds precision{1};
    std::int64_t now = 0;           ///< For points that have no time, in nanoseconds since 1970.
    std::uint64_t max_rejects = 0;  ///< It stops at the first one past this.
};

/// The text ends with a line end, and has at most 1 GiB.
[[nodiscard]] Points parse(std::string_view text, const ParseOptions& options);

}  // namespace headrace::influx
