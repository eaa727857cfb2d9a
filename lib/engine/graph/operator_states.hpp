#pragma once

// An operator's saved state travels and is stored as a checkpoint, beside that of the rows which it has seen.

#include <cstddef>
#include <map>
#include <span>
#include <string>

#include "engine/graph/topology.hpp"
#include "engine/job/job_state.hpp"

namespace headrace {

/// The name of that checkpoint, for the instance of a node in the stage that starts at `head`.
[[nodiscard]] std::string state_split(std::size_t head, std::size_t node);

/// The states as of the job that is furthest behind. Without one for each, there are none.
[[nodiscard]] Positions saved_states(std::span<const Positions* const> jobs);

/// The first operator after a source whose state would be lost if the source went on from the middle.
[[nodiscard]] const Node* first_unrestorable(const Topology& topology, std::size_t source, const Positions& states);

/// Whether rows reach a node from sources that pass a test, and only through operators that have no state.
[[nodiscard]] bool comes_straight_from(const Topology& topology, std::size_t node,
                                       const std::function<bool(std::size_t source)>& test);

}  // namespace headrace
