#pragma once

#include <functional>
#include <vector>

#include "common/exit_status.hpp"
#include "gateway/flags.hpp"

namespace cli {

struct Command {
    std::vector<Flag> flags;
    std::function<ExitStatus(const CommandLine&)> run;
    std::size_t most_words = 0;
};

/// These, and the flags that choose a process.
[[nodiscard]] inline std::vector<Flag> process_flags(std::vector<Flag> own) {
    own.push_back({"", "pid", Flag::Kind::number, "", "Which gateway, if several run", 'p'});
    own.push_back({"", "config", Flag::Kind::text, "", "The one that was started with this file", 'c'});
    return own;
}

/// And the one that chooses its table.
[[nodiscard]] inline std::vector<Flag> job_flags(std::vector<Flag> own) {
    own.push_back({"", "job", Flag::Kind::text, "", "Which table, as schema.table (default: all)"});
    return process_flags(std::move(own));
}

}  // namespace cli
