#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

#include "engine/graph/lane.hpp"
#include "engine/job/slot_pool.hpp"
#include "headrace/source.hpp"

namespace headrace {

/// Splits of different sources may have the same name, so jobs know them by this one.
[[nodiscard]] std::string split_prefix(std::size_t source_number);

/// Feeds one source's splits to the lanes that ask, during one attempt.
class SourceReader {
public:
    struct Setup {
        const Node* node = nullptr;
        std::size_t number = 0;
        std::vector<SlotPool*> pools{};
        std::uint64_t commit_every = 0;
        bool rereads = false;             ///< Operators are to see even the rows that every job has committed.
        std::vector<Checkpoint> ahead{};  ///< As in SourceContext.
        std::atomic<std::uint64_t>* bytes_read = nullptr;
        std::atomic<std::uint64_t>* lines_skipped = nullptr;
    };

    explicit SourceReader(Setup setup);

    /// Reads splits on the calling thread until there are no more, or `stop`.
    void feed(Lane& lane, const std::stop_token& stop);

private:
    void carry(Lane& lane, Chunk chunk, ChunkOrder order, std::uint64_t& rows_carried);
    void check_boundaries(const Chunk& chunk, const Checkpoint& end);
    void hand_over(Lane& lane, ChunkInFlight in_flight) const;
    [[nodiscard]] std::vector<std::uint64_t> committed_lines(const Checkpoint& checkpoint) const;

    Setup setup_;
    std::mutex mutex_;
    std::uint64_t next_split_ = 0;
    bool ended_ = false;
    std::atomic<std::uint64_t> rows_numbered_ = 0;
    std::mutex boundaries_mutex_;
    std::multimap<std::string, std::uint64_t> boundaries_;  ///< Those of `ahead` that no chunk has reached yet.
};

}  // namespace headrace
