#pragma once

#include <cstdint>
#include <fstream>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace headrace::hudi {

/// One row, as far as choosing among rows with one key needs it.
struct RowDigest {
    std::uint64_t key_hash = 0;
    std::uint64_t digest = 0;  ///< Of its values.
    std::uint32_t part = 0;
    std::uint32_t row = 0;
    std::string_view key{};
    std::string_view rank{};  ///< The greater wins.
};

/// Brings the rows of each key together. What does not fit in a few megabytes waits in a temporary file.
class KeyIndex {
public:
    void add(const RowDigest& digest);
    /// Calls `judge` for each key, with its rows from the weakest to the strongest. Call it once.
    void each_key(const std::function<void(std::span<const RowDigest>)>& judge);

private:
    struct Extent {
        std::streamoff start;
        std::streamsize size;
    };
    struct Bucket {
        std::string held;
        std::vector<Extent> spilled;
    };

    void spill();
    [[nodiscard]] std::string take(Bucket& bucket);

    std::vector<Bucket> buckets_{1024};
    std::size_t held_bytes_ = 0;
    std::fstream file_;
};

}  // namespace headrace::hudi
