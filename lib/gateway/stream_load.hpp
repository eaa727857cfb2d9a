#pragma once

#include "gateway/core.hpp"

namespace headrace {

/// Gateway::load().
Report load_stream(GatewayContext& context, TableJob& table, const std::filesystem::path& path,
                   const std::function<void(const Reject&)>& on_reject, const std::stop_token& stop);

}  // namespace headrace
