#pragma once

#include <memory>

#include "headrace/sink.hpp"
#include "postgres/load/destination.hpp"

namespace headrace::pg {

[[nodiscard]] std::unique_ptr<Slot> make_postgres_slot(Destination& destination, SlotContext context);

}  // namespace headrace::pg
