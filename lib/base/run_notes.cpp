#include "base/run_notes.hpp"

#include <algorithm>

namespace headrace {
namespace {

constexpr std::size_t most_notes = 1000;

}  // namespace

void RunNotes::add_warning(std::string_view warning) {
    const std::scoped_lock lock(mutex_);
    if (warnings_.size() < most_notes && std::ranges::find(warnings_, warning) == warnings_.end())
        warnings_.emplace_back(warning);
}

void RunNotes::add_decision(Decision decision) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(decisions_, [&](const Decision& known) {
        return known == decision ||
               (known.option == "column_type" && known.option == decision.option && known.column == decision.column);
    });
    if (decisions_.size() < most_notes) decisions_.push_back(std::move(decision));
}

std::vector<std::string> RunNotes::warnings() const {
    const std::scoped_lock lock(mutex_);
    return warnings_;
}

std::vector<Decision> RunNotes::decisions() const {
    std::unique_lock lock(mutex_);
    std::vector<Decision> sorted = decisions_;
    lock.unlock();
    // Those about inputs come first.
    std::ranges::sort(sorted, [](const Decision& a, const Decision& b) {
        return a.column != b.column ? a.column < b.column : a < b;
    });
    return sorted;
}

}  // namespace headrace
