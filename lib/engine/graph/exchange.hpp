#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "engine/job/chunk_in_flight.hpp"

namespace headrace {

/// Moves rows between lanes, by key and in input order, through short queues.
class Exchange final : public Inlet {
public:
    using Hash = std::function<void(const Batch&, std::span<std::uint64_t>)>;

    Exchange(std::string node, std::size_t partitions, Hash hash, std::stop_token stop);

    void add_stage() { ++open_stages_; }
    void deliver(Sender& from, ChunkInFlight chunk) override;
    void end_split(const Sender& from) override;
    void end_stage() override;

    /// Waits for the partition's next chunk. Returns nothing at the end, or when the run stops.
    [[nodiscard]] std::optional<ChunkInFlight> take(std::size_t partition);

private:
    /// Whose turn it is among one source's splits.
    struct Turn {
        std::uint64_t next = 0;
        std::set<std::uint64_t> ended_early;
    };

    [[nodiscard]] std::vector<ChunkInFlight> divide(ChunkInFlight chunk) const;

    std::string node_;
    Hash hash_;
    std::stop_token stop_;
    std::mutex mutex_;
    std::condition_variable_any changed_;
    std::vector<std::deque<ChunkInFlight>> queues_;
    std::map<std::size_t, Turn> turns_;
    std::size_t open_stages_ = 0;
};

}  // namespace headrace
