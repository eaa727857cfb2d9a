#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace headrace::hudi {

/// A block of a log file. It points into that file's bytes.
struct LogBlock {
    enum Type : std::int32_t { command, deletes, corrupt, avro, hfile, parquet, change_capture };

    std::int32_t type = command;
    std::string_view instant{};
    std::string_view rolls_back{};  ///< The instant that a command cancels.
    std::string_view schema{};
    std::vector<std::string> stands_for{};  ///< The instants of which it is the log compaction.
    bool partial = false;
    std::string_view content{};
};

/// The sound blocks. What a crashed or running writer has left unfinished is passed over. Throws Damaged.
[[nodiscard]] std::vector<LogBlock> read_log_blocks(std::string_view file);

/// Calls `take` with each bare record of an Avro block. Throws Damaged.
void each_avro_record(const LogBlock& block, const std::function<void(std::string_view datum)>& take);

}  // namespace headrace::hudi
