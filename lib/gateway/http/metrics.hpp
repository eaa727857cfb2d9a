#pragma once

#include <string>

#include "gateway/http/http_session.hpp"

namespace headrace::net {

/// In Prometheus's text format.
[[nodiscard]] std::string metrics_of(const HttpSite& site);

}  // namespace headrace::net
