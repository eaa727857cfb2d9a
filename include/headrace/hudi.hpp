#pragma once

// In the library headrace::hudi. hudi/table_reader.hpp has the parts for a sync that keeps its own state.

#include <memory>
#include <string>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/source.hpp"

namespace headrace {

struct HudiOptions {
    std::string location{};  ///< The table's folder, on a disk or as s3://bucket/folder.
    /// Empty is all but Hudi's own. Changes always have the columns of the key and of the partition too.
    std::vector<std::string> columns{};
    /// With a commit's instant, it gives the deletes, updates and inserts since that commit, in place of every row.
    std::string after{};
    std::string until{};  ///< Leaves out the commits after this one.
};

/// Reads a Copy-on-Write or Merge-on-Read table as of one commit, with a lane for each file group.
/// It checks the options, and reads nothing yet.
[[nodiscard]] HEADRACE_API std::shared_ptr<Source> read_hudi(HudiOptions options);

/// Arrow's client for S3 must be shut down before the process ends. Does nothing if it has not been used.
HEADRACE_API void shut_down_s3();

}  // namespace headrace
