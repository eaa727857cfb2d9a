#include "base/sqlstate.hpp"

#include <algorithm>
#include <initializer_list>

namespace headrace {

Cause cause_of(std::string_view sqlstate) {
    const auto is_among = [&](std::initializer_list<std::string_view> prefixes) {
        return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return sqlstate.starts_with(prefix); });
    };
    if (is_among({"08", "57P", "40001", "40P01", "53300", "55P03", "25P03"})) return Cause::transient;
    if (is_among({"53", "57", "58", "25006"})) return Cause::server;
    if (is_among({"2200H", "25", "28", "3B", "3D", "3F", "40", "55", "72"})) return Cause::state;
    return Cause::request;
}

}  // namespace headrace
