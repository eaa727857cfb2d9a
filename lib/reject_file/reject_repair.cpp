#include "reject_file/reject_repair.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/hash.hpp"
#include "base/strings.hpp"
#include "reject_file/reject_lines_file.hpp"

namespace headrace {

void RejectRepair::begin(std::vector<std::shared_ptr<const RejectTarget>> targets) {
    const std::scoped_lock lock(mutex_);
    targets_ = std::move(targets);
    tables_.reset();
    // The file has changed by then, so it cannot be read again, and its pending rows must still be put back.
    if (is_pending_) return;
    taken_.clear();
    seen_.clear();
    files_.clear();
    by_mark_.clear();
}

const std::map<std::string, RejectRepair::Table>& RejectRepair::tables() {
    const std::scoped_lock lock(mutex_);
    if (tables_) return *tables_;
    std::map<std::string, Table> tables;
    for (const auto& target : targets_) tables[target->table] = {target->look(), target->options};
    return tables_.emplace(std::move(tables));
}

/// A run rejects a row once, and so do all the runs of a label.
void RejectRepair::check_is_new(const std::string& path, const RejectLine& line, const Reject& row) {
    const RejectOrigin& origin = line.origin;
    const std::uint64_t load = hash_bytes(origin.label.empty() ? origin.run : origin.label, hash_bytes(origin.table));
    const Seen now{.run = hash_bytes(origin.run), .path = &path};
    const Seen& first = seen_.try_emplace(hash_number(reject_mark(row.input, row.line), load), now).first->second;
    if (first.run == now.run && first.path == now.path) return;
    throw Error(ErrorCode::input,
                fmt::format("line {} of {} would load twice, from {} and from {}", row.line, row.input,
                            printable(*first.path, 1000),
                            first.path == now.path ? "a later line there" : printable(path, 1000)),
                "Leave one of the two out, or change its state to \"expired\".");
}

bool RejectRepair::take(const std::string& path, const RejectLine& line, const Reject& row) {
    const std::scoped_lock lock(mutex_);
    if (targets_.empty()) return false;
    if (line.origin.state.empty()) {
        files_without_states_.insert(path);
        return false;
    }
    auto& [known_path, lines] = *files_.try_emplace(path).first;
    check_is_new(known_path, line, row);
    lines.emplace(line.run_hash(), taken_.size());
    // Someone may have made two rows of it, and either may be rejected.
    for (std::uint64_t ends = 0, all = static_cast<std::uint64_t>(std::ranges::count(row.raw, '\n')); ends <= all;
         ++ends)
        by_mark_.emplace(reject_mark(row.input, row.line + ends), taken_.size());
    const bool is_checked = line.origin.state == reject_state::checked;
    taken_.push_back({.raw = hash_bytes(row.raw),
                      .before = is_checked ? reject_state::checked : reject_state::missing,
                      .after = reject_state::applied});
    return true;
}

void RejectRepair::rejected_again(const Reject& row, bool has_moved) {
    const std::scoped_lock lock(mutex_);
    if (!taken_.empty()) rejected_.push_back({reject_mark(row.input, row.line), hash_bytes(row.raw), has_moved});
}

/// The same line of two nights' files has one mark, so the text must tell them apart. Where it cannot, as when an
/// operator has made the row anew, none of the lines in question counts as loaded.
void RejectRepair::spare_rejected_rows() {
    bool has_stranger = false;
    for (const Rejected& row : std::exchange(rejected_, {})) {
        const auto [first, last] = by_mark_.equal_range(row.mark);
        has_stranger |= first == last;
        const auto same = std::find_if(first, last, [&](const auto& entry) {
            const Taken& taken = taken_[entry.second];
            return taken.raw == row.raw && taken.after == reject_state::applied;
        });
        if (same == last) {
            std::for_each(first, last, [&](const auto& entry) { taken_[entry.second].after = reject_state::unknown; });
        } else {
            Taken& taken = taken_[same->second];
            taken.after = row.has_moved ? reject_state::expired : taken.before;
        }
    }
    for (Taken& taken : taken_) {
        if (has_stranger && taken.after == reject_state::applied) taken.after = reject_state::unknown;
    }
}

/// Changes the lines that are as this run has left them, and returns the others. Throws if it can change none.
RejectRepair::Lines RejectRepair::set_states(const std::string& path, Lines lines,
                                             const std::function<std::string_view(Taken&)>& state_of) {
    if (std::error_code none; !std::filesystem::is_regular_file(path, none))
        throw Error(ErrorCode::destination, "it is no local file");
    RejectLinesFile file(path);
    bool has_states = false;
    file.edit_all([&](LineStatus& line) {
        const std::optional<RejectLine> row = parse_reject_line(line.text());
        if (!row) return;
        has_states = true;
        const auto [first, last] = lines.equal_range(row->run_hash());
        const auto own = std::find_if(first, last, [&](const auto& entry) {
            const Taken& taken = taken_[entry.second];
            return line.state() == (taken.is_pending ? reject_state::pending : taken.before);
        });
        if (own == last) return;
        line.set_state(state_of(taken_[own->second]));
        lines.erase(own);
    });
    if (!has_states) throw Error(ErrorCode::destination, "it is compressed, or not in UTF-8");
    file.flush();
    return lines;
}

void RejectRepair::before_commit() {
    const std::scoped_lock lock(mutex_);
    const auto claim = [&](Taken& taken) {
        is_pending_ = taken.is_pending = true;
        return reject_state::pending;
    };
    for (const auto& [path, lines] : files_) {
        try {
            if (set_states(path, lines, claim).empty()) continue;
        } catch (const Error&) {
            // The rows load all the same, and finish() warns.
            continue;
        }
        throw Error(
            ErrorCode::input,
            fmt::format("rows in {} have been edited, loaded or replaced since they were read", printable(path, 1000)),
            "Name the file just once, and load it again when any other load of the table has ended.");
    }
}

void RejectRepair::finish(Outcome outcome, const Log& log) {
    const std::scoped_lock lock(mutex_);
    if (outcome == Outcome::not_committed && !is_pending_) return;
    spare_rejected_rows();
    const auto warn = [&](const std::string& path, std::string_view why) {
        if (!log || outcome == Outcome::not_committed) return;
        log(LogLevel::warning, fmt::format("could not note in {} which rows have loaded: {}. Do not load it again",
                                           printable(path, 1000), why));
    };
    const auto state_of = [&](const Taken& taken) {
        if (outcome == Outcome::not_committed) return taken.before;
        return outcome == Outcome::committed ? taken.after : reject_state::unknown;
    };
    for (auto& [path, lines] : files_) {
        try {
            // A line that is left has been edited or has expired since it became pending, and cannot load as it is.
            (void)set_states(path, std::move(lines), state_of);
        } catch (const Error& error) {
            warn(path, error.failure().message);
        }
    }
    for (const std::string& path : files_without_states_) warn(path, "its lines have no state");
}

}  // namespace headrace
