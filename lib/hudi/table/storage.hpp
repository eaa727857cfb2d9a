#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "headrace/value.hpp"

namespace arrow::fs {
class FileSystem;
}
namespace arrow::io {
class RandomAccessFile;
}

namespace headrace::hudi {

/// The folder of a table, on a disk or in S3. Paths are relative to it, with slashes.
class Storage {
public:
    struct Entry {
        std::string name;
        bool is_folder = false;
        std::uint64_t size = 0;
        std::optional<TimestampTz> modified;
    };

    explicit Storage(const std::string& location);

    /// In one spelling, which does not depend on the working directory.
    [[nodiscard]] const std::string& location() const { return location_; }
    [[nodiscard]] bool is_remote() const { return location_.front() != '/'; }

    /// Empty if there is no such folder.
    [[nodiscard]] std::vector<Entry> list(const std::string& folder) const;
    [[nodiscard]] bool has(const std::string& path) const;
    // These two throw Cleaned if the file is not there.
    [[nodiscard]] std::string read(const std::string& path) const;
    [[nodiscard]] std::shared_ptr<arrow::io::RandomAccessFile> open(const std::string& path) const;
    /// Throws Cleaned if the file is gone, and otherwise an Error.
    [[noreturn]] void fail(const std::string& path, const std::string& why) const;

private:
    [[nodiscard]] std::string whole(const std::string& path) const;

    std::string location_;
    std::string root_;
    std::shared_ptr<arrow::fs::FileSystem> files_;
};

[[nodiscard]] inline std::string path_in(const std::string& folder, const std::string& name) {
    return folder.empty() ? name : folder + '/' + name;
}

}  // namespace headrace::hudi
