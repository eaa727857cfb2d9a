#pragma once

#include "headrace/api.hpp"
#include "headrace/batch.hpp"
#include "headrace/schema.hpp"

// Arrow's C data interface. Any header that defines these two will do.
struct ArrowArray;
struct ArrowSchema;

namespace headrace {

/// The fields of a record batch. Structs, maps and nested lists become JSON.
/// Throws an Error that names the field if its type has no counterpart.
[[nodiscard]] HEADRACE_API Schema from_arrow(const ArrowSchema& schema);

/// Takes over a record batch, also when it throws. Values are shared, not copied, where the layouts agree.
[[nodiscard]] HEADRACE_API Batch from_arrow(const ArrowSchema& schema, ArrowArray& array);

}  // namespace headrace
