#pragma once

#include <vector>

#include "gateway/plan.hpp"

namespace cli {

/// One for each [[source.kafka.topic]]. `tables` are the plan's, in the order of the settings' own.
[[nodiscard]] std::vector<kafka::Request> kafka_requests(const Settings& settings,
                                                         const std::vector<headrace::GatewayTable>& tables);

}  // namespace cli
