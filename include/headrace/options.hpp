#pragma once

// The options of a load by their names. The command, the configuration file and Python all go by this one table.

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/files.hpp"
#include "headrace/job.hpp"
#include "headrace/postgres.hpp"

namespace headrace {

struct Option {
    enum class Group { target, input, new_files, values, safety, running, cluster, stream };
    enum class Kind {
        flag,
        text,
        number,
        seconds,
        texts,  ///< It may be given several times.
        names,  ///< The same, or once with commas between.
        pairs,  ///< It may be given several times, each as NAME=VALUE.
    };

    std::string_view name;  ///< In snake case. A command's flag has hyphens instead.
    Group group = Group::target;
    Kind kind = Kind::text;
    std::string_view value{};  ///< What stands for its value in a usage line.
    std::string_view help{};
};

[[nodiscard]] HEADRACE_API std::span<const Option> all_options();
/// Takes hyphens for underscores. Null if there is none.
[[nodiscard]] HEADRACE_API const Option* find_option(std::string_view name);
/// Those that a remedy names. See Failure::remedy.
[[nodiscard]] HEADRACE_API std::vector<const Option*> options_in(std::string_view remedy);

struct GivenOption {
    std::string name{};
    std::string text{};  ///< As it would be typed. A flag takes true, false, on, off and the like.
    /// In place of `text`, for names or one pair that may hold commas or equals signs themselves.
    std::vector<std::string> parts{};
};

/// See load_new_files().
struct NewFilesOptions {
    bool follow = false;  ///< Keep looking until the run is cancelled.
    /// A file is left alone until it has not changed for so long.
    std::chrono::milliseconds quiet_period{2000};
    /// The least time between two looks. It grows with the time that one takes.
    std::chrono::milliseconds poll_interval{1000};
};

struct LoadOptions {
    FileOptions file{};
    PostgresOptions postgres{};
    JobOptions job{};
    std::optional<NewFilesOptions> new_files{};
};

/// Throws ErrorCode::usage for an unknown name, a value that does not suit, or options that exclude each other.
[[nodiscard]] HEADRACE_API LoadOptions read_options(std::span<const GivenOption> given);

}  // namespace headrace
