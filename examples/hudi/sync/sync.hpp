#pragma once

#include <cstdint>
#include <headrace/log.hpp>
#include <string>

#include "hudi/sync/delivery.hpp"

namespace hudi {

struct SyncRequest {
    std::string location{};
    std::string source_name{};  ///< For listings. Empty is the location.
    TargetTable target{};
    std::string map{};    ///< JSON, or empty.
    std::string after{};  ///< Takes this commit and those before it as applied.
    std::string until{};  ///< Leaves out the commits after this one.
    bool keeps_index = false;
    bool allows_deletes = false;  ///< Also in the target's first sync from this source.
    bool is_dry_run = false;
};

struct SyncResult {
    SentRows counts{};
    std::uint64_t dropped = 0;
    std::string commit{};
    std::string why_full{};  ///< Empty if it was incremental.
    bool is_dry_run = false;

    [[nodiscard]] std::string summary() const;
};

/// Makes the target equal to the source. Notices go to the log, as LogLevel::info.
[[nodiscard]] SyncResult sync(const SyncRequest& request, const Access& access, const headrace::Log& log);

}  // namespace hudi
