#pragma once

#include <deque>
#include <string>
#include <vector>

#include "hudi/format/log_blocks.hpp"
#include "hudi/table/file_groups.hpp"

namespace headrace::hudi {

/// The data and delete blocks of a slice that count in a snapshot, in the order in which they apply.
class LogOrder {
public:
    struct Entry {
        LogBlock block;
        std::string path;
    };

    LogOrder(const Storage& storage, const Slice& slice, const Snapshot& snapshot);

    [[nodiscard]] const std::vector<Entry>& blocks() const { return blocks_; }

private:
    void put_compactions_in_place();

    std::deque<std::string> files_;
    std::vector<Entry> blocks_;
};

}  // namespace headrace::hudi
