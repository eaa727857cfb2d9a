#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "io/byte_stream.hpp"

namespace headrace {

/// Differs once a regular file has been written to, or another has taken its place.
struct FileVersion {
    std::uint64_t inode = 0;
    std::int64_t size = 0;
    std::int64_t written = 0;  ///< In nanoseconds.

    bool operator==(const FileVersion&) const = default;
};

/// A file, a pipe or standard input. A regular file is read only as it was when this was made.
class InputFile {
public:
    /// Throws if it cannot be read.
    explicit InputFile(std::filesystem::path path);

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }
    [[nodiscard]] const std::string& name() const { return name_; }
    /// Only a regular file has a size, and only that can be opened twice.
    [[nodiscard]] std::optional<std::uint64_t> size() const { return size_; }

    /// For a reader that opens the path by itself. The streams of open() check by themselves.
    void check_unchanged() const;
    /// The stream adds what it reads to `bytes_read`.
    [[nodiscard]] std::unique_ptr<ByteStream> open(std::uint64_t& bytes_read, std::uint64_t from = 0) const;

private:
    std::filesystem::path path_;
    std::string name_;
    std::optional<std::uint64_t> size_;
    std::uint64_t start_ = 0;
    FileVersion version_;
};

/// Throws if there are none, or if one cannot be read.
[[nodiscard]] std::vector<InputFile> input_files(const std::vector<std::filesystem::path>& paths);
/// The first file's name, and how many more there are.
[[nodiscard]] std::string name_of(const std::vector<InputFile>& files);
/// A hash of every byte of regular files. Labels store it, so it must never change.
[[nodiscard]] std::string fingerprint_of(const std::vector<InputFile>& files, const std::stop_token& stop);

}  // namespace headrace
