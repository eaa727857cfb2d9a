#pragma once

#include <string>
#include <vector>

#include "gateway/influx/line_protocol.hpp"
#include "gateway/pending.hpp"

namespace headrace {

class TableJob;

/// A request in the line protocol, parsed, and where its measurements go.
struct PointRequest {
    struct Part {
        influx::Measurement measurement{};
        TableJob* table = nullptr;
        std::string refusal{};  ///< Why none of its points can load, if that is so.

        /// The time, and then each key, tags first. `order` gets each key's place in it.
        [[nodiscard]] Schema schema(Kind time, std::vector<std::size_t>& order) const;
        [[nodiscard]] Schema schema() const;
    };

    std::vector<Part> parts{};
    std::vector<Reject> rejects{};  ///< The lines that could not be parsed.
    std::uint64_t lines = 0;
    std::size_t bytes = 0;  ///< The memory that all this takes.
};

/// Fills in Pending::points, without the tables. Throws Refused.
void parse_points(Pending& pending, std::uint64_t max_errors);

}  // namespace headrace
