#pragma once

#include "gateway/flags.hpp"

namespace cli {

/// watch --history: from the database that the flags name, or else from that of the running gateway.
void show_history(const Values& values);

}  // namespace cli
