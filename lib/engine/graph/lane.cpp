#include "engine/graph/lane.hpp"
#include "engine/graph/operator_states.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "engine/job/control.hpp"
#include "engine/operators/rows.hpp"

namespace headrace {
namespace {

/// What an operator may pile up for one inlet, unless a checkpoint ties the batches together.
constexpr std::size_t most_gathered = 16;

}  // namespace

/// One operator or router on this lane.
class Lane::Step final : public Output {
public:
    Step(Lane& lane, std::size_t id)
        : lane_(&lane),
          id_(id),
          node_(&(*lane.route_->topology)[id]),
          choose_(node_->choose),
          ways_(lane.ways_from(id)) {
        if (node_->make_operator) operator_ = node_->make_operator();
        if (const auto* states = lane.route_->states; states != nullptr && node_->saves_state) {
            state_.emplace().split = state_split(lane.route_->head, id);
            if (const auto saved = states->find(state_->split); saved != states->end()) {
                state_->offset = saved->second.offset;
                operator_->restore(saved->second.state);
            }
        }
        if (operator_ && !(*lane.route_->topology)[node_->inputs[0].node].schema.empty()) {
            open((*lane.route_->topology)[node_->inputs[0].node].schema);
        }
    }

    void process(const Batch& batch) {
        in_node(node_->name, [&] {
            if (!operator_) return route(batch);
            if (batch.schema() != input_) {
                flush();
                open(batch.schema());
            }
            current_ = &batch;
            operator_->process(batch, *this);
            current_ = nullptr;
        });
    }

    void flush() {
        if (operator_ && !input_.empty()) in_node(node_->name, [&] { operator_->flush(*this); });
    }

    void save(std::vector<Checkpoint>& states) {
        if (!state_) return;
        ++state_->offset;
        states.push_back(*state_);
        states.back().state = in_node(node_->name, [&] { return operator_->save().value_or(""); });
    }

    void emit(Batch batch) override {
        if (batch.size() == 0) return;
        if (!output_.empty() && batch.schema() != output_) {
            if (!same_fields(batch.schema(), output_)) {
                throw Error(ErrorCode::usage, "it emitted a batch that does not have the schema it declared");
            }
            batch = batch.with_columns(output_, batch.columns());
        }
        if (batch.provenance().input.empty()) {
            const bool row_for_row = current_ != nullptr && current_->size() == batch.size();
            batch = batch.with_provenance(row_for_row ? current_->provenance()
                                                      : Provenance{.input = node_->name, .first_line = made_ + 1});
            if (current_ != nullptr && batch.target().empty()) batch = batch.with_target(current_->target());
        }
        // Or a delete would go on as a row to insert.
        if (current_ != nullptr && current_->changes() != nullptr && batch.changes() == nullptr) {
            throw Error(ErrorCode::usage, "it was given changes, and emitted plain rows",
                        "Make its batches from those it is given, or use with_changes().");
        }
        made_ += batch.size();
        lane_->leave(id_, 0, batch);
    }

    void reject(Reject reject) override {
        for (const auto& [job, way] : ways_) leave_out(job, *way, {&reject, 1}, 0);
    }

    void skip(std::size_t rows) override {
        for (const auto& [job, way] : ways_) leave_out(job, *way, {}, rows);
    }

private:
    void open(const Schema& input) {
        output_ = operator_->open(input);
        input_ = input;
    }

    void route(const Batch& batch) {
        std::vector<std::vector<std::uint32_t>> rows(node_->branches);
        for_each_row(batch, *this, [&](std::uint32_t row) {
            const std::size_t branch = choose_(batch.row(row));
            if (branch >= rows.size()) {
                throw Error(ErrorCode::usage,
                            fmt::format("it chose branch {}, but the last is {}", branch, rows.size() - 1));
            }
            rows[branch].push_back(row);
        });
        for (std::size_t branch = 0; branch < rows.size(); ++branch) {
            if (!rows[branch].empty()) lane_->leave(id_, branch, keep_rows(batch, rows[branch]));
        }
    }

    Lane* lane_;
    std::size_t id_;
    const Node* node_;
    std::function<std::size_t(const Row&)> choose_;
    Ways ways_;
    std::unique_ptr<Operator> operator_;
    std::optional<Checkpoint> state_;  ///< Its name, and how often it has been saved.
    Schema input_;
    Schema output_;
    const Batch* current_ = nullptr;
    std::uint64_t made_ = 0;
};

Lane::Lane(const LaneRoute& route, std::size_t number) : route_(&route) {
    for (const auto& [node, inlet] : route.inlets) {
        outlets_.emplace(node, Outlet{.node = node, .inlet = inlet, .sender = {.stage = route.head, .lane = number}});
    }
    ways_ = ways_from(route.head);
    start_afresh();
}

void Lane::start_afresh() {
    for (auto& [node, outlet] : outlets_) outlet.chunk = {};
    const std::scoped_lock lock(*route_->factory_mutex);
    for (const std::size_t id : route_->nodes) {
        const Node& node = (*route_->topology)[id];
        if (node.make_operator || node.choose)
            steps_[id] = in_node(node.name, [&] { return std::make_unique<Step>(*this, id); });
    }
}

Lane::~Lane() = default;

Lane::Ways Lane::ways_from(std::size_t node) {
    const Topology& topology = *route_->topology;
    Ways ways;
    for (auto& [end, outlet] : outlets_) {
        if (!topology.reaches(node, end)) continue;
        for (const std::size_t job : topology.jobs_after(end)) ways.try_emplace(job, &outlet);
    }
    return ways;
}

void Lane::leave_out(std::size_t job, Outlet& way, std::span<const Reject> rejects, std::uint64_t skipped) {
    if (rejects.empty() && skipped == 0) return;
    const auto add_to = [&](auto& account) {
        account.rejects.insert(account.rejects.end(), rejects.begin(), rejects.end());
        account.skipped += skipped;
    };
    if (way.node == job) return add_to(way.chunk);
    add_to(way.chunk.onward[job]);
}

void Lane::begin_split(std::uint64_t split) {
    for (auto& [node, outlet] : outlets_) {
        outlet.sender.split = split;
        outlet.sender.slot.reset();
    }
}

void Lane::end_split() {
    for (auto& [node, outlet] : outlets_) {
        outlet.inlet->end_split(outlet.sender);
        outlet.sender.split.reset();
    }
}

void Lane::enter(std::size_t node, const Batch& batch) {
    if (const auto outlet = outlets_.find(node); outlet != outlets_.end()) {
        outlet->second.chunk.batches.push_back(batch);
        if (!envelope_.checkpoint && outlet->second.chunk.batches.size() >= most_gathered) send(outlet->second);
    } else if (const auto step = steps_.find(node); step != steps_.end()) {
        step->second->process(batch);
    } else {
        leave(node, 0, batch);
    }
}

void Lane::leave(std::size_t node, std::size_t branch, const Batch& batch) {
    for (const Edge& edge : (*route_->topology)[node].outputs) {
        if (edge.branch == branch) enter(edge.node, batch);
    }
}

void Lane::send(Outlet& outlet) {
    ChunkInFlight chunk = envelope_.envelope();
    chunk.batches = std::exchange(outlet.chunk.batches, {});
    chunk.rejects = std::exchange(outlet.chunk.rejects, {});
    chunk.skipped = std::exchange(outlet.chunk.skipped, 0);
    chunk.onward = std::exchange(outlet.chunk.onward, {});
    outlet.inlet->deliver(outlet.sender, std::move(chunk));
}

void Lane::carry(ChunkInFlight chunk) {
    const bool flush = chunk.flush;
    pass(std::move(chunk), flush);
}

void Lane::pass(ChunkInFlight chunk, bool flush) {
    envelope_ = chunk.envelope();
    chunk.ack.settle(Outcome::committed);
    for (const auto& [job, way] : ways_) leave_out(job, *way, chunk.rejects, chunk.skipped);
    for (const auto& [job, rows] : chunk.onward) leave_out(job, *ways_.at(job), rows.rejects, rows.skipped);
    for (const Batch& batch : chunk.batches) {
        if (batch.size() > 0) enter(route_->head, batch);
    }
    if (flush) {
        for (auto& [node, step] : steps_) step->flush();
    }
    if (envelope_.checkpoint) {
        for (auto& [node, step] : steps_) step->save(envelope_.states);
    }
    for (auto& [node, outlet] : outlets_) send(outlet);
    envelope_.ack.settle(Outcome::committed);
}

void Lane::finish() {
    // What operators still hold comes after everything that a source has asked to commit.
    constexpr std::uint64_t last = ~std::uint64_t{0};
    // Only this lane's input has ended, so operators beyond an exchange are not flushed yet.
    pass({.source = envelope_.source, .order = {.split = last, .chunk = last}}, true);
}

}  // namespace headrace
