#pragma once

// Checks that a source or a sink of your own keeps the promises on which a Graph relies. Call these from your tests.
// Each returns one sentence for every promise that is broken, and so nothing if all is well.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/sink.hpp"
#include "headrace/source.hpp"

namespace headrace {

/// `make` gives a new source of the same input at each call. That input must end, have some rows, and fit in memory.
/// It is read on one lane and on several, again after a retry if it is replayable, and from several of its
/// checkpoints if it gives any.
[[nodiscard]] HEADRACE_API std::vector<std::string> check_source(const std::function<std::shared_ptr<Source>()>& make);

/// `make` gives a new sink into the same destination at each call. It is given rows of an int64 `id` and a text `name`.
/// `committed_ids` lists the id of every row that the destination has, in any order; at first there must be none.
/// The loads succeed, fail before a commit, fail between commits and, if the sink keeps positions, resume under a
/// label.
[[nodiscard]] HEADRACE_API std::vector<std::string> check_sink(
    const std::function<std::shared_ptr<Sink>()>& make,
    const std::function<std::vector<std::int64_t>()>& committed_ids);

}  // namespace headrace
