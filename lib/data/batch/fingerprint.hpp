#pragma once

#include <cstdint>
#include <string>

#include "headrace/batch.hpp"

namespace headrace {

/// Identifies rows by their lines, names and values, however they are cut into batches.
/// Labels store the result, so it must never change.
class Fingerprint {
public:
    void add(const Batch& batch);
    void add(const Reject& reject);
    [[nodiscard]] std::string text() const;

private:
    std::uint64_t rows_ = 0;
    std::uint64_t sum_ = 0;
};

}  // namespace headrace
