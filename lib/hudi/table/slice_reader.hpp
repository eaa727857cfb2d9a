#pragma once

#include <deque>
#include <optional>

#include "hudi/table/log_merge.hpp"
#include "hudi/table/parquet_rows.hpp"

namespace headrace::hudi {

/// The rows of a slice, merged. They come in the same order whichever columns are asked for.
class SliceReader {
public:
    SliceReader(const Storage& storage, const Slice& slice, const Snapshot& snapshot, Projection wanted);

    /// The wanted columns, and perhaps others after them. A batch may be empty.
    [[nodiscard]] std::optional<Batch> next();

private:
    std::string partition_;
    Projection projection_;
    std::optional<LogMerge> fold_;
    std::optional<ParquetRows> base_;
    std::deque<Batch> log_rows_;
};

}  // namespace headrace::hudi
