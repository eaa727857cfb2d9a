#pragma once

#include <functional>

#include "common/exit_status.hpp"
#include "gateway/admin/lock_file.hpp"
#include "gateway/plan.hpp"

namespace cli {

/// Runs a gateway until it is signalled or its input ends. SIGINT, SIGTERM and SIGQUIT drain it; a second one, or
/// SIGUSR1, does not wait for that. SIGHUP reloads it. Throws if it cannot start.
[[nodiscard]] ExitStatus serve(Plan plan, const std::function<void(const Process&)>& on_ready = {});

}  // namespace cli
