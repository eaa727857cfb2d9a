#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "headrace/input.hpp"

struct archive;

namespace headrace {

/// Goes through the files of a zip or tar archive. Nothing is written to disk, so their paths are only names.
/// Use it from one thread at a time. Calls throw Error.
class ArchiveReader {
public:
    enum class Kind { zip, tar };

    ArchiveReader(std::shared_ptr<const Input> input, Kind kind, std::stop_token stop);
    ArchiveReader(const ArchiveReader&) = delete;
    ArchiveReader& operator=(const ArchiveReader&) = delete;
    ~ArchiveReader();

    /// Goes to the next regular file, and gives its path. Nothing at the end.
    [[nodiscard]] std::optional<std::string> next(std::stop_token stop);
    /// Reads on in that file. 0 is its end.
    [[nodiscard]] std::size_t read(std::span<char> into, std::stop_token stop);

private:
    void check(std::int64_t status) const;
    void check_end();
    template <class Call>
    static std::int64_t from_library(void* self, Call call) noexcept;

    std::shared_ptr<const Input> input_;
    Kind kind_;
    std::stop_token stop_;
    std::unique_ptr<ByteStream> stream_;
    std::int64_t offset_ = 0;
    std::vector<char> block_;
    std::size_t block_bytes_ = 0;
    std::exception_ptr failure_;  ///< What the input threw inside the library.
    std::unique_ptr<archive, int (*)(archive*)> archive_;
};

/// The file at which a reader stands.
[[nodiscard]] std::unique_ptr<ByteStream> member_stream(std::shared_ptr<ArchiveReader> reader);

}  // namespace headrace
