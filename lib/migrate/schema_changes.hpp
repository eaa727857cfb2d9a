#pragma once

// The source's DDL is not in its stream. These bring over what can be known of it, and name the rest.

#include <string>
#include <vector>

#include "migrate/state.hpp"
#include "postgres/replication/pgoutput.hpp"

namespace headrace::migration {

/// Whether the target has the relation's table, with each of its columns.
[[nodiscard]] bool fits_target(Connection& target, const Plan& plan, const pg::Relation& relation);

/// Names a column whose built-in type the source has changed, and the target has not. It could round the new values.
[[nodiscard]] std::string retyped_column(Connection& source, Connection& target, const Plan& plan,
                                         const pg::Relation& relation);

/// Makes a new partition, or adds new columns, and saves the plan. Throws if the rows that the target has could then
/// differ from the source's, unless the table `may_differ` since a cut-over is about to compare it.
void adapt_target(Connection& source, Connection& target, Plan& plan, const pg::Relation& relation, bool may_differ);

/// Turns off the triggers and rules that act even in a replica's session. With `for_changes`, it also makes identity
/// columns BY DEFAULT, since no UPDATE could set them otherwise.
void relax_target(Connection& target, Plan& plan, bool for_changes);
void restore_target(Connection& target, const Plan& plan);

/// Gives the columns that were added their defaults and constraints.
void finish_columns(Connection& source, Connection& target, const Plan& plan);

/// Brings over the new partitions and columns that no change has shown. Returns how the tables still differ.
[[nodiscard]] std::vector<std::string> catch_up_definitions(Connection& source, Connection& target, Plan& plan);

}  // namespace headrace::migration
