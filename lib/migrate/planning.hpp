#pragma once

// Works out what a copy will do, and whether it may.

#include <vector>

#include "migrate/definitions.hpp"
#include "migrate/source_view.hpp"
#include "migrate/state.hpp"

namespace headrace::migration {

struct PlannedCopy {
    Plan plan{};
    std::vector<Definition> early{};  ///< What must exist before the rows.
    std::vector<Step> steps{};
};

/// Narrows the view's tables to those that will be copied. `earlier` is the plan of a run that did not finish.
/// Throws if the target cannot take the copy.
[[nodiscard]] PlannedCopy plan_copy(const MigrateOptions& options, SourceView& source, Connection& target,
                                    const std::optional<Plan>& earlier);

}  // namespace headrace::migration
