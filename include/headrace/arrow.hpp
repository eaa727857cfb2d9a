#pragma once

#include <functional>
#include <memory>
#include <string>

#include "headrace/api.hpp"
#include "headrace/batch.hpp"
#include "headrace/schema.hpp"
#include "headrace/source.hpp"

// Arrow's C data and stream interfaces. Arrow's own header defines these, and so does arrow_abi.hpp.
struct ArrowArray;
struct ArrowArrayStream;
struct ArrowSchema;

namespace headrace {

/// The fields of a record batch. Structs, maps and nested lists become JSON.
/// Throws an Error that names the field if its type has no counterpart.
[[nodiscard]] HEADRACE_API Schema from_arrow(const ArrowSchema& schema);

/// Takes over a record batch, also when it throws. Values are shared, not copied, where the layouts agree.
[[nodiscard]] HEADRACE_API Batch from_arrow(const ArrowSchema& schema, ArrowArray& array);

/// Fills in a record batch, which the caller must release. An absent value becomes NULL. Intervals become durations,
/// which more libraries know, if none has months or days. Throws an Error that names the row if text is not UTF-8.
HEADRACE_API void to_arrow(const Batch& batch, ArrowSchema& schema, ArrowArray& array);

/// Takes over a stream of record batches, also when it throws. Large batches are shared out among the lanes.
/// A row's line is its number in the stream. The stream is read once, so a lost connection fails the run.
[[nodiscard]] HEADRACE_API std::shared_ptr<Source> read_arrow(ArrowArrayStream& stream, std::string name = "arrow");

/// The same for rows that can be read again: `open` fills in a new stream of them, now and for each retry.
[[nodiscard]] HEADRACE_API std::shared_ptr<Source> read_arrow(std::function<void(ArrowArrayStream&)> open,
                                                              std::string name = "arrow");

}  // namespace headrace
