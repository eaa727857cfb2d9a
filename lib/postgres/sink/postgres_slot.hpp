#pragma once

#include <memory>

#include "headrace/sink.hpp"
#include "postgres/load/sink_state.hpp"

namespace headrace::pg {

[[nodiscard]] std::unique_ptr<Slot> make_postgres_slot(SinkState& sink, SlotContext context);

}  // namespace headrace::pg
