#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/report.hpp"

namespace headrace {

/// Collects the warnings and decisions of one run for its report. A retry makes them all again, so each is kept once.
/// Any thread may use it.
class RunNotes {
public:
    void add_warning(std::string_view warning);
    /// A later decision about a column's type replaces the earlier.
    void add_decision(Decision decision);

    [[nodiscard]] std::vector<std::string> warnings() const;
    /// In an order that does not depend on which thread came first.
    [[nodiscard]] std::vector<Decision> decisions() const;

private:
    mutable std::mutex mutex_;
    std::vector<std::string> warnings_;
    std::vector<Decision> decisions_;
};

}  // namespace headrace
