#include "postgres/changes/change_plan.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>

#include "postgres/write/upsert_batch.hpp"

namespace headrace::pg {
namespace {

using enum Operation;

enum class Phase { removing, moving, updating, inserting, removing_equal };

bool is_whole_row(Operation operation) {
    return operation == insert || operation == update;
}

bool keeps_its_place(const Step& step) {
    const ChangeTable& table = step.table();
    return table.reacts || step.operation == truncate || (table.cascades && (step.moves || step.operation == remove));
}

auto columns_of(const Step& step) {
    return std::views::iota(std::size_t{0}, step.table().table->columns.size());
}

bool can_share_a_statement(const Step& a, const Step& b) {
    return &a.table() == &b.table() && a.operation == b.operation && !a.moves && !b.moves && a.operation != truncate &&
           (a.operation == remove || std::ranges::all_of(columns_of(a), [&](std::size_t column) {
                return a.change->gives(column) == b.change->gives(column);
            }));
}

/// Where a step goes within its wave. Removing comes first, which frees unique values, except where other rows may
/// refer to the row until they have changed. Parents come before their children, and go after them.
auto place_of(const Step& step) {
    const ChangeTable& table = step.table();
    const bool removes = step.operation == remove || step.operation == truncate;
    const bool late = removes && table.referenced;
    Phase phase = step.operation == insert ? Phase::inserting : Phase::updating;
    if (removes || step.moves) phase = removes ? Phase::removing : Phase::moving;
    // Without a key it is not known which of the wave's inserts made the row.
    if (step.operation == remove && table.key.empty()) phase = Phase::removing_equal;
    return std::tuple(step.wave, late, late ? ~table.depth : table.depth, table.oid, &table, phase);
}

}  // namespace

ChangePlan::ChangePlan(std::span<const Change> changes, const KeyNumbers& keys, bool utf8_server)
    : utf8_server_(utf8_server), last_step_(keys.count, Step::none) {
    steps_.reserve(changes.size());
    for (std::size_t i = 0; i < changes.size(); ++i) add(changes[i], keys.before[i], keys.after[i]);
    group();
}

void ChangePlan::add(const Change& change, std::uint32_t before, std::uint32_t after) {
    Step step{
        .change = &change, .operation = change.operation, .moves = before != after, .previous = last_step_[after]};
    const bool in_order = keeps_its_place(step);
    if (!in_order && !step.moves && fold(last_step_[after], change)) return;
    std::uint32_t earliest = 0;
    for (const std::uint32_t key : {before, after}) {
        if (last_step_[key] != Step::none) earliest = std::max(earliest, steps_[last_step_[key]].wave + 1);
    }
    step.wave = in_order ? wave_in_order(step, earliest) : std::max(earliest, open_wave_);
    waves_ = std::max(waves_, step.wave + 1);
    last_step_[before] = last_step_[after] = static_cast<std::uint32_t>(steps_.size());
    steps_.push_back(step);
}

std::uint32_t ChangePlan::wave_in_order(const Step& step, std::uint32_t earliest) {
    const bool joins =
        open_wave_ > 0 && open_wave_ == waves_ && earliest < waves_ && can_share_a_statement(steps_.back(), step);
    if (!joins) open_wave_ = waves_ + 1;
    return open_wave_ - 1;
}

bool ChangePlan::fold(std::uint32_t& last, const Change& later) {
    if (last == Step::none) return false;
    Step& step = steps_[last];
    if (step.wave < open_wave_ || step.moves || later.operation == move) return false;
    if (step.operation == remove && later.operation == remove) return true;
    // Whether a patch finds its row must show.
    const bool absorbs = is_whole_row(step.operation) || (step.operation == patch && later.operation == patch);
    if (!absorbs || !is_certain(step)) return false;
    if (later.operation != remove) {
        merge(step, later);
        return true;
    }
    step.change = &later;
    step.sources = nullptr;
    step.operation = remove;
    if (step.previous != Step::none && steps_[step.previous].operation == remove &&
        steps_[step.previous].wave >= open_wave_) {
        step.change = nullptr;
        last = step.previous;
    }
    return true;
}

/// Whether its values would be taken, as far as the row alone decides.
bool ChangePlan::is_certain(const Step& step) const {
    const Table& table = *step.table().table;
    if (!utf8_server_ || table.traits.has_checks || table.traits.needs_insert) return false;
    return std::ranges::all_of(columns_of(step), [&](std::size_t index) {
        const TableColumn& column = table.columns[index];
        if (column.generated) return false;
        if (step.source(index) != nullptr) return is_certain_cell(step.cell(index), column);
        return step.operation == patch || (!column.required() && !column.type.domain);
    });
}

void ChangePlan::merge(Step& step, const Change& later) {
    const auto is_lost = [&](std::size_t column) { return !later.gives(column) && step.source(column) != nullptr; };
    if (std::ranges::none_of(columns_of(step), is_lost)) {
        step.sources = nullptr;
    } else {
        if (step.sources == nullptr) {
            std::vector<const Change*>& sources = sources_.emplace_back();
            for (const std::size_t column : columns_of(step)) sources.push_back(step.source(column));
            step.sources = &sources;
        }
        for (const std::size_t column : columns_of(step)) {
            if (later.gives(column)) (*step.sources)[column] = &later;
        }
    }
    step.change = &later;
    ++step.changes;
}

void ChangePlan::group() {
    std::map<decltype(place_of(steps_.front())), std::vector<const Step*>> places;
    auto place = places.end();
    for (const Step& step : steps_) {
        if (step.change == nullptr) continue;
        if (place == places.end() || place->first != place_of(step)) place = places.try_emplace(place_of(step)).first;
        place->second.push_back(&step);
    }
    for (auto& [where, steps] : places) groups_.push_back(std::move(steps));
}

}  // namespace headrace::pg
