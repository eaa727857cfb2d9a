#include "engine/graph/operator_states.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace headrace {
namespace {

constexpr std::string_view state_prefix = "state/";

}  // namespace

std::string state_split(std::size_t head, std::size_t node) {
    return fmt::format("{}{}/{}", state_prefix, node, head);
}

Positions saved_states(std::span<const Positions* const> jobs) {
    Positions states;
    for (const Positions* job : jobs) {
        for (const auto& [split, state] : *job) {
            if (!split.starts_with(state_prefix)) continue;
            const auto known = states.try_emplace(split, state).first;
            if (state.offset < known->second.offset) known->second = state;
        }
    }
    if (std::ranges::any_of(jobs, [](const Positions* job) { return job->empty(); })) states.clear();
    return states;
}

const Node* first_unrestorable(const Topology& topology, std::size_t source, const Positions& states) {
    for (std::size_t id = source + 1; id < topology.nodes().size(); ++id) {
        const Node& node = topology[id];
        if (!node.has_state || !topology.reaches(source, id)) continue;
        const std::string prefix = fmt::format("{}{}/", state_prefix, id);
        const auto saved = states.lower_bound(prefix);
        // The state of one job's branch could be ahead of where another job has the source go on.
        const bool serves_every_job = topology.jobs_after(id) == topology.jobs_after(source);
        if (!node.saves_state || !serves_every_job || saved == states.end() || !saved->first.starts_with(prefix))
            return &node;
    }
    return nullptr;
}

bool comes_straight_from(const Topology& topology, std::size_t node, const std::function<bool(std::size_t)>& test) {
    return std::ranges::all_of(topology[node].inputs, [&](const Edge& edge) {
        const Node& input = topology[edge.node];
        if (input.source) return test(edge.node);
        return !input.has_state && !input.choose && input.partition_key.empty() &&
               comes_straight_from(topology, edge.node, test);
    });
}

}  // namespace headrace
