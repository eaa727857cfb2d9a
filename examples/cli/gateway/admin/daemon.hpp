#pragma once

// The commands that start a gateway in the background, and look after its process.

#include "common/exit_status.hpp"
#include "gateway/admin/lock_file.hpp"
#include "gateway/flags.hpp"
#include "gateway/plan.hpp"

namespace cli {

/// The gateway that --pid or --config names, or else the only one. Throws if there is not exactly one.
[[nodiscard]] Process chosen_gateway(const Values& values);

/// Returns once it listens and has its lock file.
[[nodiscard]] ExitStatus start(const Plan& plan);
[[nodiscard]] ExitStatus stop(const Values& values);
[[nodiscard]] ExitStatus status(const Values& values);
[[nodiscard]] ExitStatus show_log(const Values& values);

}  // namespace cli
