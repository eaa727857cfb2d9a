#include "engine/graph/attempt.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/require.hpp"
#include "base/strings.hpp"
#include "data/batch/cells.hpp"
#include "engine/graph/operator_states.hpp"
#include "engine/graph/transaction_runner.hpp"

namespace headrace {
namespace {

/// Where the sink sets no limit. A server takes 100 connections unless it is told otherwise.
constexpr std::size_t most_tuned_slots = 32;

/// Up to this size, a second transaction would gain only milliseconds.
constexpr std::uint64_t small_input_bytes = std::uint64_t{1} << 20;

std::size_t at_most(std::size_t count, std::size_t limit) {
    return limit == 0 ? count : std::min(count, limit);
}

Exchange::Hash hash_by(std::vector<std::string> fields) {
    return [fields = std::move(fields)](const Batch& batch, std::span<std::uint64_t> hashes) {
        for (const std::string& field : fields) hash_column(batch.column(field), hashes);
    };
}

}  // namespace

Attempt::Attempt(RunState& run, Control& control) : run_(&run), topology_(&run.topology), control_(&control) {}

Attempt::~Attempt() {
    for (const auto& [id, plan] : jobs_) {
        if (JobState& job = *(*topology_)[id].job; job.transactions() == nullptr) job.controls().set_driver({});
    }
    // Stages share readers, exchanges and pools, so none of those may go before the last thread has.
    for (const auto& stage : stages_) stage->wait();
}

void Attempt::run() {
    control_->guard("graph", [&] {
        for (const std::size_t id : topology_->jobs()) open_sink(id, run_->opened_sinks.insert(id).second);
        const std::vector<std::size_t> sources = topology_->sources();
        for (std::size_t number = 0; number < sources.size(); ++number) open_source(sources[number], number);
        if (!is_complete()) run_->topology.derive_schemas();
        if (topology_->transactions()) return run_transactions(sources.front(), jobs_.begin()->first);
        for (const auto& [id, plan] : jobs_) open_slots(id);
        if (control_->failed() || is_complete()) return;
        run_->has_begun_slots = true;
        add_exchanges();
        add_stages();
        flow();
        commit();
    });
}

void Attempt::run_transactions(std::size_t source, std::size_t job) {
    const Node& node = (*topology_)[job];
    require(!jobs_.at(job).info.wants_positions,
            "transactions have no checkpoints for `store_positions`; store a position in their hooks");
    const JobSettings settings = node.job->controls().settings();
    const SlotRules rules = in_node(node.name, [&] {
        return node.job->sink().plan(
            {.schema = node.schema, .slots = settings.slots, .slots_are_chosen = settings.slots_are_chosen});
    });
    TransactionRunner(*node.job, rules, *control_, topology_->log()).run(route_from(source));
}

bool Attempt::is_complete() const {
    return std::ranges::all_of(jobs_, [](const auto& job) { return job.second.info.complete; });
}

void Attempt::open_sink(std::size_t id, bool first_attempt) {
    JobState& job = *(*topology_)[id].job;
    const JobOptions& options = job.options();
    job.update([](Report& report) { report.rows_uncommitted = 0; });
    const auto set_phase = [&job](const std::string& phase) {
        job.update([&](Report& report) { report.phase = phase; });
    };
    set_phase({});
    job.rejects().open({.log = topology_->log(), .stop = run_->cancel.get_token()});
    SinkInfo info = in_node(job.name(), [&] {
        return job.sink().open({.log = topology_->log(),
                                .stop = control_->writing(),
                                .label = options.label,
                                .rejects_allowed = options.max_errors > 0,
                                .independent_transactions = job.transactions() != nullptr,
                                .decided = topology_->decision_log(),
                                .phase = set_phase});
    });
    in_node(job.name(), [&] { job.rejects().set_sink(info); });
    job.set_sink_wants_positions(info.wants_positions);
    if (job.labelled()) {
        if (!info.keeps_positions)
            throw Error(ErrorCode::usage, job.name() + " keeps no positions, so it cannot take a label");
        Positions positions;
        for (Checkpoint& checkpoint : info.stored) positions[checkpoint.split] = checkpoint;
        const bool resumed = info.complete || !positions.empty();
        job.update([&](Report& report) {
            report.resumed = report.resumed || (resumed && (first_attempt || report.commits == 0));
            if (report.commits == 0) report.rows_rejected_earlier = info.rows_rejected;
        });
        job.set_committed(std::move(positions));
    }
    const bool complete = info.complete;
    jobs_[id] = {
        .info = std::move(info),
        .pool = std::make_unique<SlotPool>(job, *control_, run_->cancel.get_token(), topology_->log(), complete)};
}

/// For each split, the least that any unfinished job has committed.
std::vector<Checkpoint> Attempt::resume_point(std::size_t id, std::size_t number) const {
    std::vector<const Positions*> done;
    for (const std::size_t job : topology_->jobs_after(id)) {
        if (!jobs_.at(job).info.complete) done.push_back(&jobs_.at(job).pool->done());
    }
    if (done.empty()) return {};
    const std::string prefix = split_prefix(number);
    std::vector<Checkpoint> resume;
    for (const auto& [split, checkpoint] : *done.front()) {
        const auto has_it = [&](const Positions* positions) { return positions->contains(split); };
        if (!split.starts_with(prefix) || !std::ranges::all_of(done, has_it)) continue;
        const auto offset = [&](const Positions* positions) { return positions->at(split).offset; };
        resume.push_back(std::ranges::min(done, {}, offset)->at(split));
        resume.back().split.erase(0, prefix.size());
    }
    return resume;
}

std::vector<Checkpoint> Attempt::points_ahead(std::size_t id, std::size_t number,
                                              const std::vector<Checkpoint>& resume) const {
    std::map<std::string_view, std::uint64_t> least;
    for (const Checkpoint& checkpoint : resume) least[checkpoint.split] = checkpoint.offset;
    const std::string prefix = split_prefix(number);
    std::vector<Checkpoint> ahead;
    for (const std::size_t job : topology_->jobs_after(id)) {
        for (const auto& [split, checkpoint] : jobs_.at(job).pool->done()) {
            if (jobs_.at(job).info.complete || !split.starts_with(prefix)) continue;
            const auto shared = least.find(std::string_view(split).substr(prefix.size()));
            if (shared != least.end() && shared->second == checkpoint.offset) continue;
            ahead.push_back(checkpoint);
            ahead.back().split.erase(0, prefix.size());
        }
    }
    return ahead;
}

/// Returns an operator that cannot be restored, and so must see the source's rows from the start.
const Node* Attempt::restore_operators(std::size_t source) {
    std::vector<const Positions*> done;
    for (const std::size_t job : topology_->jobs_after(source)) {
        if (!jobs_.at(job).info.complete) done.push_back(&jobs_.at(job).pool->done());
    }
    Positions states = saved_states(done);
    const Node* unrestorable = first_unrestorable(*topology_, source, states);
    if (unrestorable == nullptr) states_.merge(states);
    return unrestorable;
}

void Attempt::open_source(std::size_t id, std::size_t number) {
    const auto known = run_->sources.find(id);
    if (known != run_->sources.end() && !known->second.replayable) return;

    SourceContext context{.log = topology_->log(),
                          .stop = control_->reading(),
                          .wants_rows = !is_complete(),
                          .resume = resume_point(id, number),
                          .decided = topology_->decision_log()};
    ahead_[id] = context.ahead = points_ahead(id, number, context.resume);
    context.repair = run_->repairs.try_emplace(id, std::make_shared<RejectRepair>()).first->second;
    std::vector<std::shared_ptr<const RejectTarget>> targets;
    std::vector<Field> expected;
    for (const std::size_t job : topology_->jobs_after(id)) {
        JobState& state = *(*topology_)[job].job;
        const SinkInfo& sink = jobs_.at(job).info;
        for (const Field& field : sink.expected.fields()) {
            if (std::ranges::find(expected, field.name, &Field::name) == expected.end()) expected.push_back(field);
        }
        if (sink.reject_target) targets.push_back(sink.reject_target);
        state.rejects().tell(context.repair);
        if (sink.guess_kind) context.guess_kind = sink.guess_kind;
        context.wants_checkpoints |= state.stores_positions() || state.commits_early();
        context.wants_fingerprint |= state.labelled();
    }
    context.repair->begin(std::move(targets));
    context.expected = Schema(std::move(expected));
    const Node& node = (*topology_)[id];
    if (node.outputs.size() == 1 && jobs_.contains(node.outputs[0].node)) {
        context.takes_binary = jobs_.at(node.outputs[0].node).info.takes_binary;
        context.uses_fields = jobs_.at(node.outputs[0].node).info.uses_fields;
    }
    for (std::size_t later = id + 1; later < topology_->nodes().size(); ++later) {
        const Node& each = (*topology_)[later];
        context.has_unsaved_state |= each.has_state && !each.saves_state && topology_->reaches(id, later);
    }
    const Node* unrestorable = context.resume.empty() ? nullptr : restore_operators(id);
    context.wants_committed_rows = unrestorable != nullptr;
    if (unrestorable != nullptr) reread_.insert(id);
    run_->sources[id] = in_node(node.name, [&] { return node.source->open(context); });
    for (const std::size_t job : topology_->jobs_after(id)) {
        JobState& state = *(*topology_)[job].job;
        state.set_retry_timeout(std::max(state.retry_timeout(), run_->sources[id].retry_timeout));
    }
    if (unrestorable != nullptr && !run_->sources[id].rereads) {
        throw Error(Failure{.code = ErrorCode::usage,
                            .message = "some rows are committed, but the run cannot go on from there, since this "
                                       "operator may have had state that it does not save",
                            .remedy = "Have it save and restore its state, or have its has_state say false.",
                            .node = unrestorable->name});
    }

    std::uint64_t total = 0;
    bool all_known = true;
    for (const auto& [source, info] : run_->sources) {
        total += info.bytes;
        all_known = all_known && info.bytes > 0;
    }
    run_->bytes_total = all_known ? total : 0;
    run_->bytes_read = run_->lines_skipped = 0;
}

/// Such a job's rows cannot be spread by key: a position must commit with all of its rows.
bool Attempt::keeps_positions(std::size_t job) const {
    const JobState& state = *(*topology_)[job].job;
    const auto replayable = [&](std::size_t source) { return run_->sources.at(source).replayable; };
    return state.stores_positions() || state.retry_timeout().count() > 0 ||
           (state.commits_early() && std::ranges::any_of(topology_->sources_before(job), replayable));
}

/// How many lanes the inputs of a node are large enough to keep busy.
std::size_t Attempt::lanes_before(std::size_t id) const {
    std::size_t lanes = 0;
    for (const std::size_t source : topology_->sources_before(id)) {
        lanes = std::max(lanes, at_most(most_slots, run_->sources.at(source).max_splits));
    }
    return lanes;
}

void Attempt::open_slots(std::size_t id) {
    const Node& node = (*topology_)[id];
    JobPlan& plan = jobs_.at(id);
    std::string fingerprint;
    bool bounded = true;
    for (const std::size_t source : topology_->sources_before(id)) {
        bounded = bounded && !run_->sources.at(source).fingerprint.empty();
        fingerprint += (fingerprint.empty() ? "" : "+") + run_->sources.at(source).fingerprint;
    }
    if (!bounded) fingerprint.clear();
    if (node.job->labelled() && (plan.info.complete || !plan.info.stored.empty()) &&
        plan.info.fingerprint != fingerprint) {
        throw Error(Failure{.code = ErrorCode::input,
                            .message = fmt::format("the input has changed since rows were loaded under the label {}",
                                                   in_quotes(node.job->options().label)),
                            .remedy = "Give the same input, or another `label` to load this one as well.",
                            .node = node.name});
    }
    if (plan.info.complete) return;

    node.job->set_has_rejoined_branches(topology_->rejoins_before(id));
    plan.asked = node.job->parallel();
    const bool slots_are_chosen = node.job->controls().settings().slots_are_chosen;
    const bool is_small = run_->bytes_total > 0 && run_->bytes_total <= small_input_bytes;
    const std::size_t wanted = is_small && !slots_are_chosen ? 1 : std::min(plan.asked, lanes_before(id));
    const bool can_restart =
        std::ranges::all_of(run_->sources, [](const auto& source) { return source.second.replayable; }) &&
        std::ranges::all_of(topology_->jobs(), [&](std::size_t job) { return (*topology_)[job].job->can_resume(); });
    plan.rules = in_node(node.name, [&] {
        return node.job->sink().plan({.schema = node.schema,
                                      .fingerprint = fingerprint,
                                      .slots = wanted,
                                      .slots_are_chosen = slots_are_chosen,
                                      .commits_once = !node.job->commits_early(),
                                      .can_restart = can_restart,
                                      .shared = &shared_by_sinks_,
                                      .bytes = run_->bytes_total,
                                      .is_only_job = jobs_.size() == 1,
                                      .must_resolve_commits = node.job->retry_timeout().count() > 0});
    });
    // One saved state describes the rows up to one point, so they must commit in their order.
    if (keeps_positions(id) && std::ranges::any_of(topology_->nodes(), &Node::saves_state))
        saves_states_ = plan.rules.ordered = true;
    if (plan.rules.ordered && (!plan.rules.hash || keeps_positions(id))) plan.rules.max_slots = 1;
    plan.slots = plan.pool->begin(at_most(wanted, plan.rules.max_slots));
    plan_shares(id);
}

/// An operator could hold rows back from one chunk to another, so shares are kept only for rows that come straight.
void Attempt::plan_shares(std::size_t id) {
    const Node& node = (*topology_)[id];
    const JobPlan& plan = jobs_.at(id);
    JobState::Shares& shares = node.job->shares();
    const bool is_spread_by_key = plan.rules.ordered && plan.rules.hash;
    if (!shares.committed.empty()) {
        if (shares.partitions > 1 ? !is_spread_by_key : plan.rules.ordered != (shares.partitions == 1))
            throw Error(ErrorCode::destination, "the target's keys changed when only some of the rows were committed");
        return;
    }
    const auto repeats = [&](std::size_t source) { return run_->sources.at(source).repeats_chunks; };
    shares.are_kept = !keeps_positions(id) && comes_straight_from(*topology_, id, repeats);
    shares.partitions = shares.are_kept && plan.rules.ordered ? plan.slots : 0;
}

void Attempt::add_exchanges() {
    for (std::size_t id = 0; id < topology_->nodes().size(); ++id) {
        const Node& node = (*topology_)[id];
        std::size_t lanes = 1;
        bool in_order = false;
        for (const std::size_t job : topology_->jobs_after(id)) {
            lanes = std::max(lanes, std::min((*topology_)[job].job->parallel(), lanes_before(id)));
            in_order = in_order || jobs_.at(job).rules.ordered || keeps_positions(job);
        }
        Exchange::Hash hash;
        if (node.source) {
            lanes_[id] = saves_states_ ? 1 : lanes;
            continue;
        }
        if (node.job && jobs_.at(id).rules.ordered) {
            lanes_[id] = node.job->shares().partitions > 0 ? node.job->shares().partitions : jobs_.at(id).slots;
            hash = jobs_.at(id).rules.hash;
        } else if (!node.partition_key.empty()) {
            lanes_[id] = in_order || saves_states_ ? 1 : lanes;
            hash = hash_by(node.partition_key);
        } else {
            continue;
        }
        exchanges_[id] = std::make_unique<Exchange>(node.name, lanes_[id], std::move(hash), control_->reading());
    }
}

LaneRoute Attempt::route_from(std::size_t head) {
    LaneRoute route{.topology = topology_,
                    .head = head,
                    .factory_mutex = &factory_mutex_,
                    .states = saves_states_ ? &states_ : nullptr};
    std::set<std::size_t> waiting{head};
    while (!waiting.empty()) {
        const std::size_t id = waiting.extract(waiting.begin()).value();
        if (id != head && exchanges_.contains(id)) {
            route.inlets[id] = exchanges_.at(id).get();
            exchanges_.at(id)->add_stage();
        } else if (jobs_.contains(id)) {
            route.inlets[id] = jobs_.at(id).pool.get();
        } else {
            route.nodes.push_back(id);
            for (const Edge& edge : (*topology_)[id].outputs) waiting.insert(edge.node);
        }
    }
    return route;
}

void Attempt::check_paths(const LaneRoute& route) const {
    for (const auto& [job, plan] : jobs_) {
        const auto leads_there = [&](const auto& inlet) { return topology_->reaches(inlet.first, job); };
        if (keeps_positions(job) && std::ranges::count_if(route.inlets, leads_there) > 1) {
            throw Error(ErrorCode::usage, fmt::format("rows reach {} both through a partitioned operator and by a path "
                                                      "that bypasses it, so its positions "
                                                      "could not commit with them",
                                                      (*topology_)[job].name));
        }
    }
}

void Attempt::add_stages() {
    const std::vector<std::size_t> sources = topology_->sources();
    for (const auto& [head, lanes] : lanes_) {
        LaneRoute route = route_from(head);
        check_paths(route);
        std::function<void(Lane&, std::size_t)> feed;
        if (exchanges_.contains(head)) {
            feed = [&exchange = *exchanges_.at(head)](Lane& lane, std::size_t partition) {
                while (std::optional<ChunkInFlight> chunk = exchange.take(partition)) lane.carry(std::move(*chunk));
            };
        } else {
            SourceReader::Setup setup{
                .node = &(*topology_)[head],
                .number = static_cast<std::size_t>(std::ranges::find(sources, head) - sources.begin()),
                .rereads = reread_.contains(head),
                .ahead = ahead_[head],
                .bytes_read = &run_->bytes_read,
                .lines_skipped = &run_->lines_skipped};
            for (const std::size_t job : topology_->jobs_after(head)) {
                setup.pools.push_back(jobs_.at(job).pool.get());
                const std::uint64_t every = (*topology_)[job].job->options().commit_every;
                if (every > 0) setup.commit_every = at_most(every, setup.commit_every);
            }
            SourceReader& reader = *readers_.emplace_back(std::make_unique<SourceReader>(std::move(setup)));
            feed = [&reader, stop = control_->reading()](Lane& lane, std::size_t) { reader.feed(lane, stop); };
        }
        stages_.push_back(std::make_unique<Stage>(std::move(route), *control_, std::move(feed)));
    }
}

void Attempt::resize(std::size_t job, std::size_t slots) {
    const JobPlan& plan = jobs_.at(job);
    if (plan.rules.ordered || plan.info.complete || saves_states_) return;
    slots = at_most(slots, plan.rules.max_slots);
    plan.pool->resize(slots);
    for (const auto& stage : stages_) {
        if ((*topology_)[stage->head()].source && topology_->reaches(stage->head(), job)) stage->grow(slots);
    }
}

void Attempt::flow() {
    run_->started = true;
    for (const auto& stage : stages_) stage->grow(lanes_.at(stage->head()));
    for (const auto& [id, plan] : jobs_) {
        JobState& job = *(*topology_)[id].job;
        const auto apply_settings = [this, id, asked = plan.asked](const JobSettings& settings) mutable {
            if (std::exchange(asked, settings.slots) != settings.slots) resize(id, settings.slots);
        };
        const auto describe = [&plan](JobStatus& status) {
            const std::size_t unbounded = status.auto_tune ? most_tuned_slots : most_slots;
            status.max_slots = plan.rules.ordered ? plan.slots : at_most(unbounded, plan.rules.max_slots);
        };
        job.controls().set_driver({.apply_settings = apply_settings,
                                   .describe = describe,
                                   .log = plan.rules.ordered ? Log() : topology_->log()});
    }
    for (const auto& stage : stages_) stage->wait();
}

void Attempt::commit() {
    SlotPool::Steps end;
    SlotPool::Steps prepare;
    SlotPool::Steps commit;
    for (const auto& [id, plan] : jobs_) {
        plan.pool->hold_commits();
        plan.pool->add_end_steps(end);
        plan.pool->add_prepare_steps(prepare);
        plan.pool->add_commit_steps(commit);
    }
    if (!control_->failed()) run_together(end);
    // After a bad row too: an earlier one may still be on its way.
    run_together(prepare);
    if (control_->failed()) return;
    // One slot may have died while it waited for the others.
    if (prepare.size() > 1) run_together(prepare);
    for (const auto& [id, plan] : jobs_) {
        if (!control_->failed()) (*topology_)[id].job->rejects().commit();
    }
    for (const auto& [id, plan] : jobs_) plan.pool->before_commit();
    if (!control_->failed()) {
        in_node((*topology_)[jobs_.begin()->first].name, [&] {
            for (const auto& [id, repair] : run_->repairs) repair->before_commit();
            for (const auto& [id, plan] : jobs_) (*topology_)[id].job->rejects().before_commit();
        });
    }
    if (control_->begin_commit()) {
        run_together(commit);
        control_->end_commit();
    }
    for (const auto& [id, plan] : jobs_) (*topology_)[id].job->sink().after_commit();
}

}  // namespace headrace
