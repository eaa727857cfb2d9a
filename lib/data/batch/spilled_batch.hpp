#pragma once

#include <cstdint>
#include <memory>

#include "base/spill_file.hpp"
#include "headrace/batch.hpp"

namespace headrace {

/// A batch whose values lie in a SpillFile. Its schema, its names and any changes stay in memory.
class SpilledBatch {
public:
    /// Throws Error if there is no room.
    SpilledBatch(const Batch& batch, std::shared_ptr<SpillFile> file);

    [[nodiscard]] Batch read() const;

private:
    std::shared_ptr<SpillFile> file_;
    std::uint64_t offset_;
    std::size_t bytes_;
    Schema schema_;
    Provenance origin_;  ///< Without its columns.
    std::string target_;
    std::optional<Changes> changes_;
};

}  // namespace headrace
