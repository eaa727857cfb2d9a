#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/batch.hpp"
#include "headrace/operator.hpp"
#include "headrace/schema.hpp"
#include "headrace/value.hpp"

// The built-in operators. Each lane calls a copy of its own of a function given here.

namespace headrace {

/// Keeps these fields, in this order.
[[nodiscard]] HEADRACE_API OperatorFactory select(std::vector<std::string> fields);

/// Renames fields, from old name to new.
[[nodiscard]] HEADRACE_API OperatorFactory rename(std::map<std::string, std::string> names);

/// Keeps the rows for which `keep` is true. The others count as skipped.
[[nodiscard]] HEADRACE_API OperatorFactory filter(std::function<bool(const Row&)> keep);

/// Adds a field, or replaces the one of that name. Where that one was absent and the result is NULL, it stays absent.
[[nodiscard]] HEADRACE_API OperatorFactory derive(Field field, std::function<Value(const Row&)> compute);

/// Converts a field as ColumnBuilder::append() does, and rejects the rows that do not convert.
[[nodiscard]] HEADRACE_API OperatorFactory cast(std::string field, Type type);

/// Sends rows that are equal in these fields down the same lane, in input order. Text is compared as it is spelt.
[[nodiscard]] HEADRACE_API OperatorFactory partition_by(std::vector<std::string> fields);

/// Sends each row to the target, within the job's sink, that `target` names.
[[nodiscard]] HEADRACE_API OperatorFactory to_target(std::function<std::string(const Row&)> target);

/// Makes changes of the rows. The field is dropped, and says what each does: insert, update or delete, in any letter
/// case, or i, u or d. Debezium's c and r are inserts. A row with anything else is rejected.
[[nodiscard]] HEADRACE_API OperatorFactory as_changes(std::string field);

/// Promises that an operator, such as one of those that take a function, has no state. See Operator::has_state().
[[nodiscard]] HEADRACE_API OperatorFactory stateless(OperatorFactory factory);

/// Applies a function to each batch. Give `output` if it changes the schema.
[[nodiscard]] HEADRACE_API OperatorFactory transform(std::function<Batch(const Batch&)> function, Schema output = {});

}  // namespace headrace
