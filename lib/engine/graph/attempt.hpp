#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <stop_token>
#include <vector>

#include "engine/graph/exchange.hpp"
#include "engine/graph/source_reader.hpp"
#include "engine/graph/stage.hpp"
#include "engine/graph/topology.hpp"
#include "engine/job/control.hpp"
#include "engine/job/slot_pool.hpp"

namespace headrace {

/// What a run's attempts share.
struct RunState {
    Topology topology;
    std::stop_source cancel{};
    std::map<std::size_t, SourceInfo> sources{};
    std::map<std::size_t, std::shared_ptr<RejectRepair>> repairs{};  ///< One for each source.
    std::set<std::size_t> opened_sinks{};
    bool started = false;          ///< Some source has been asked for rows.
    bool has_begun_slots = false;  ///< In the latest attempt.
    std::atomic<std::uint64_t> bytes_read = 0;
    std::atomic<std::uint64_t> bytes_total = 0;
    std::atomic<std::uint64_t> lines_skipped = 0;
};

/// One try at a whole run: opens everything, moves the rows, and commits. Destroying it rolls back what is left. The
/// run's thread owns it. Lanes touch only the pools, exchanges and readers, which lock themselves.
class Attempt {
public:
    Attempt(RunState& run, Control& control);
    Attempt(const Attempt&) = delete;
    Attempt& operator=(const Attempt&) = delete;
    ~Attempt();

    /// Reports failure through the Control.
    void run();

private:
    struct JobPlan {
        SinkInfo info{};
        SlotRules rules{};
        std::size_t asked = 0;  ///< What the job wanted when its slots were opened.
        std::size_t slots = 1;
        std::unique_ptr<SlotPool> pool{};
    };

    void run_transactions(std::size_t source, std::size_t job);
    [[nodiscard]] bool is_complete() const;
    void open_sink(std::size_t id, bool first_attempt);
    void open_source(std::size_t id, std::size_t number);
    [[nodiscard]] std::vector<Checkpoint> resume_point(std::size_t id, std::size_t number) const;
    [[nodiscard]] std::vector<Checkpoint> points_ahead(std::size_t id, std::size_t number,
                                                       const std::vector<Checkpoint>& resume) const;
    [[nodiscard]] const Node* restore_operators(std::size_t source);
    void open_slots(std::size_t id);
    void plan_shares(std::size_t id);
    [[nodiscard]] bool keeps_positions(std::size_t job) const;
    [[nodiscard]] std::size_t lanes_before(std::size_t id) const;

    void add_exchanges();
    [[nodiscard]] LaneRoute route_from(std::size_t head);
    void check_paths(const LaneRoute& route) const;
    void add_stages();
    void resize(std::size_t job, std::size_t slots);
    void flow();
    void commit();

    RunState* run_;
    const Topology* topology_;
    Control* control_;
    Positions states_;                                      ///< What operators start from.
    std::set<std::size_t> reread_;                          ///< The sources that give their committed rows again.
    std::map<std::size_t, std::vector<Checkpoint>> ahead_;  ///< By source, as in SourceContext.
    std::map<std::string, std::shared_ptr<void>> shared_by_sinks_;
    bool saves_states_ = false;
    std::mutex factory_mutex_;
    std::map<std::size_t, JobPlan> jobs_;
    std::map<std::size_t, std::unique_ptr<Exchange>> exchanges_;
    std::map<std::size_t, std::size_t> lanes_;
    std::vector<std::unique_ptr<SourceReader>> readers_;
    std::vector<std::unique_ptr<Stage>> stages_;
};

}  // namespace headrace
