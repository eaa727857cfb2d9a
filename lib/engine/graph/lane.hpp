#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "engine/graph/topology.hpp"
#include "engine/job/chunk_in_flight.hpp"

namespace headrace {

/// The nodes that rows pass on one thread: from a source or an exchange, up to the next exchanges and jobs.
struct LaneRoute {
    const Topology* topology = nullptr;
    std::size_t head = 0;
    std::vector<std::size_t> nodes{};        ///< The head first.
    std::map<std::size_t, Inlet*> inlets{};  ///< By the node that they lead to.
    std::mutex* factory_mutex = nullptr;
    /// What operators start from, by state_split(). Null if their states are not saved.
    const std::map<std::string, Checkpoint>* states = nullptr;
};

/// One thread's instances of a route's operators.
class Lane {
public:
    Lane(const LaneRoute& route, std::size_t number);
    Lane(const Lane&) = delete;
    Lane& operator=(const Lane&) = delete;
    ~Lane();

    void begin_split(std::uint64_t split);
    void end_split();
    /// Takes a chunk through the operators, and hands each inlet what comes out for it.
    void carry(ChunkInFlight chunk);
    /// The input has ended.
    void finish();
    /// Forgets the rows on their way, and those that operators hold.
    void start_afresh();

private:
    class Step;
    struct Outlet {
        std::size_t node = 0;
        Inlet* inlet = nullptr;
        Sender sender{};
        ChunkInFlight chunk{};
    };
    /// For each job, one outlet that leads there.
    using Ways = std::map<std::size_t, Outlet*>;

    [[nodiscard]] Ways ways_from(std::size_t node);
    static void leave_out(std::size_t job, Outlet& way, std::span<const Reject> rejects, std::uint64_t skipped);
    void pass(ChunkInFlight chunk, bool flush);
    void enter(std::size_t node, const Batch& batch);
    void leave(std::size_t node, std::size_t branch, const Batch& batch);
    void send(Outlet& outlet);

    const LaneRoute* route_;
    std::map<std::size_t, std::unique_ptr<Step>> steps_;
    std::map<std::size_t, Outlet> outlets_;
    Ways ways_;
    ChunkInFlight envelope_;
};

}  // namespace headrace
