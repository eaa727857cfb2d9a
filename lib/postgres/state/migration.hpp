#pragma once

// Brings stored tables up to date. Step i leads from format i to format i + 1, and format 0 has no tables yet.
// The steps that are due run in one transaction, so the connection must have none open.

#include <cstddef>
#include <span>
#include <string>

#include "postgres/client/connection.hpp"

namespace headrace::pg {

/// For one of our own schemas, whose table `format` has the number. Throws if that is of a later release.
void migrate_schema(Connection& connection, const std::string& schema, std::span<const std::string> steps);

/// For a program's tables in the schema headrace, whose number is in headrace.programs.
void migrate_program(Connection& connection, const std::string& program, std::span<const std::string> steps);

}  // namespace headrace::pg
