#pragma once

#include <stop_token>
#include <string>

namespace hudi {

/// The facts to make a target from. Their key has the partition in it if a record key stands in several partitions.
[[nodiscard]] std::string facts_for_new_target(const std::string& location, const std::stop_token& stop);

}  // namespace hudi
