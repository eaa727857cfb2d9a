#pragma once

// What a sink does once its slots are gone.

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "headrace/report.hpp"
#include "postgres/load/sink_state.hpp"

namespace headrace::pg {

inline constexpr std::chrono::seconds clean_up_limit{5};

/// For tidying up, whose failure changes nothing about the rows, and so is only a warning.
void quietly(SinkState& sink, const std::function<void(Connection&)>& work,
             std::chrono::milliseconds limit = clean_up_limit, const std::string& failure = "could not tidy up");

void advance_sequences(SinkState& sink, std::chrono::milliseconds limit);

/// After a successful load: sequences, the label, statistics, and the finalize SQL.
void finalize(SinkState& sink, const Report& report, bool has_statistics);

/// After a failed one: the tables that it has made, if they are empty.
void drop_created_tables(SinkState& sink);

/// The run's own shadows, by their numbers, and any that earlier runs have left. A cancellation does not stop it.
void drop_shadows(SinkState& sink, const std::vector<std::int32_t>& numbers);

}  // namespace headrace::pg
