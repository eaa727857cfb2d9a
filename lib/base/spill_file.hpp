#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

namespace headrace {

/// Bytes that are kept in memory while they are few, and then in a temporary file that has no name.
/// Several threads may read it while none appends. Calls throw Error if there is no room.
class SpillFile {
public:
    void append(std::string_view bytes);
    [[nodiscard]] std::uint64_t size() const { return written_ + tail_.size(); }
    [[nodiscard]] std::string read(std::uint64_t offset, std::size_t count) const;

private:
    std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
    std::uint64_t written_ = 0;
    std::string tail_;
};

}  // namespace headrace
