#include "postgres/changes/change_attempt.hpp"

#include <algorithm>

namespace headrace::pg {
namespace {

using By = ChangeStatements::By;

constexpr unsigned looks_after_a_twin = 16;

bool has_key(const Step* step) {
    return step->change->has_key;
}

[[noreturn]] void refuse_missing(const char* message) {
    ServerError error;
    error.sqlstate = "P0002";
    error.message = message;
    throw std::move(error);
}

}  // namespace

ChangeAttempt::Result ChangeAttempt::run(std::span<const Change> changes, bool utf8_server) {
    const ChangePlan plan(changes, number_keys(*connection_, *arrays_, changes), utf8_server);
    for (const std::vector<const Step*>& steps : plan.groups()) apply(steps);
    return result_;
}

void ChangeAttempt::apply(Steps steps) {
    const Step& first = *steps.front();
    ChangeStatements table(*connection_, *arrays_, first.table());
    if (first.operation == Operation::truncate) return table.truncate();
    if (first.operation == Operation::remove && first.table().key.empty()) return remove_equal(table, steps);
    if (first.operation == Operation::remove) return table.remove(steps, By::key);
    if (first.moves) return move(table, steps);
    if (first.operation == Operation::insert) return insert(table, steps);
    update(table, steps);
}

void ChangeAttempt::remove_equal(ChangeStatements& table, Steps steps) {
    const std::uint64_t missing = steps.size() - table.remove_equal(steps);
    if (missing > 0 && !skip_missing_) refuse_missing("the table has no key, and no row with all of the old values");
    result_.skipped += missing;
}

void ChangeAttempt::move(ChangeStatements& table, Steps steps) {
    const std::string at_old = table.look_up(steps, By::old_key);
    const std::string at_new = table.look_up(steps, By::key);
    std::vector<const Step*> moving;
    std::vector<const Step*> gone;
    for (std::size_t i = 0; i < steps.size(); ++i) {
        if (at_old[i] == '0') {
            gone.push_back(steps[i]);
        } else if (at_new[i] == '0') {
            moving.push_back(steps[i]);
        } else {
            table.move_onto(*steps[i]);
            ++result_.overwritten;
        }
    }
    if (!moving.empty()) table.move(moving);
    if (!gone.empty()) update(table, gone);
}

void ChangeAttempt::insert(ChangeStatements& table, Steps steps) {
    const ChangeTable& about = steps.front()->table();
    if (!std::ranges::all_of(steps, has_key)) {
        std::vector<const Step*> keyless(steps.begin(), steps.end());
        const auto keyed = std::ranges::stable_partition(keyless, std::not_fn(has_key));
        if (!keyed.empty()) insert(table, Steps(keyed.begin(), keyed.end()));
        result_.skipped += table.insert(Steps(keyless.begin(), keyed.begin()));
        return;
    }
    unsigned& looks = (*conflicts_)[about.table->sql_name];
    if (looks > 0 || !about.refuses_twins || about.reacts) {
        looks = put(table, steps, false) ? looks_after_a_twin : looks - std::min(looks, 1U);
        return;
    }
    try {
        result_.skipped += table.insert(steps);
    } catch (const ServerError& error) {
        too_hopeful_ = error.blames_row();  // A row that is there may also give what the change leaves out.
        looks = looks_after_a_twin;
        throw;
    }
}

void ChangeAttempt::update(ChangeStatements& table, Steps steps) {
    // Without a unique index, the number of updated rows does not show whether each step has found one.
    const ChangeTable& about = steps.front()->table();
    if (about.reacts || (about.is_sharded() && !about.refuses_twins)) return void(put(table, steps, false));
    if (table.update(steps, By::key) < steps.size()) put(table, steps, true);
}

bool ChangeAttempt::put(ChangeStatements& table, Steps steps, bool already_updated) {
    const std::string found = table.look_up(steps, By::key);
    std::vector<const Step*> present;
    std::vector<const Step*> missing;
    const auto send = [&] {
        if (!present.empty() && !already_updated) table.update(present, By::key);
        if (!missing.empty()) insert_missing(table, missing);
        present.clear();
        missing.clear();
    };
    for (std::size_t i = 0; i < steps.size(); ++i) {
        if (i > 0 && found[i] != found[i - 1] && steps[i]->table().reacts) send();
        (found[i] == '1' ? present : missing).push_back(steps[i]);
    }
    send();
    return found.find('1') != std::string::npos;
}

void ChangeAttempt::insert_missing(ChangeStatements& table, Steps steps) {
    std::vector<const Step*> whole;
    for (const Step* step : steps) {
        if (step->operation == Operation::insert || step->operation == Operation::update) {
            whole.push_back(step);
        } else if (skip_missing_ || step->operation == Operation::move) {
            result_.skipped += step->changes;
        } else {
            refuse_missing("the change gives only part of a row, and the table has no row with its key");
        }
    }
    if (!whole.empty()) result_.skipped += table.insert(whole);
}

}  // namespace headrace::pg
