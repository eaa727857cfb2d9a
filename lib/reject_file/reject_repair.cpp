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
namespace {

std::uint64_t identity_of(const RejectLine& line) {
    return hash_bytes(line.origin.run, line.hash());
}

}  // namespace

void RejectRepair::begin(std::vector<std::shared_ptr<const RejectTarget>> targets) {
    const std::scoped_lock lock(mutex_);
    targets_ = std::move(targets);
    tables_.reset();
    // The file has changed by then, so it cannot be read again, and its pending rows must still be put back.
    if (is_pending_) return;
    taken_.clear();
    by_file_and_line_.clear();
    by_mark_.clear();
}

const std::map<std::string, TableStorage>& RejectRepair::tables() {
    const std::scoped_lock lock(mutex_);
    if (tables_) return *tables_;
    std::map<std::string, TableStorage> tables;
    for (const auto& target : targets_) tables[target->table] = target->look();
    return tables_.emplace(std::move(tables));
}

bool RejectRepair::take(const std::string& path, const RejectLine& line, const Reject& row) {
    const std::scoped_lock lock(mutex_);
    if (targets_.empty() || line.origin.state.empty()) return false;
    by_file_and_line_[path].emplace(identity_of(line), taken_.size());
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

void RejectRepair::set_states(const std::function<std::string_view(const Taken&)>& state_of, const Log& log) {
    for (const auto& [path, lines] : by_file_and_line_) {
        auto left = lines;
        std::string why = "they are no longer as they were read, or are compressed, or not in UTF-8";
        try {
            if (std::error_code none; !std::filesystem::is_regular_file(path, none))
                throw Error(ErrorCode::destination, "it is no local file");
            RejectLinesFile file(path);
            file.edit_all([&](LineStatus& line) {
                if (reject_state::is_closed(line.state())) return;
                const std::optional<RejectLine> row = parse_reject_line(line.text());
                if (!row) return;
                if (const auto own = left.extract(identity_of(*row))) line.set_state(state_of(taken_[own.mapped()]));
            });
            file.flush();
        } catch (const Error& error) {
            why = error.failure().message;
        }
        if (left.empty() || !log) continue;
        log(LogLevel::warning,
            fmt::format("could not note in {} that {} of its rows have been loaded: {}. Remove them, or they will load "
                        "again with that file",
                        printable(path, 1000), left.size(), why));
    }
}

void RejectRepair::before_commit() {
    const std::scoped_lock lock(mutex_);
    is_pending_ = !taken_.empty();
    set_states([](const Taken&) { return reject_state::pending; }, {});
}

void RejectRepair::finish(Outcome outcome, const Log& log) {
    const std::scoped_lock lock(mutex_);
    spare_rejected_rows();
    if (outcome == Outcome::committed) {
        set_states([](const Taken& taken) { return taken.after; }, log);
    } else if (outcome == Outcome::unknown) {
        set_states([](const Taken&) { return reject_state::unknown; }, log);
    } else if (is_pending_) {
        set_states([](const Taken& taken) { return taken.before; }, {});
    }
}

}  // namespace headrace
