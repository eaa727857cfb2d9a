// Decides which file groups a TableReader compares, and when only the whole table will do.

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "hudi/faults.hpp"
#include "hudi/plan/reader_state.hpp"

namespace headrace::hudi {
namespace {

/// Above this, a first sync starts without looking for duplicates, and looks only if the table refuses one.
constexpr std::uint64_t small_table_bytes = std::uint64_t{8} << 20;

/// Why the snapshot that the progress describes cannot be compared with. Empty if it can.
std::string why_not_incremental(const Progress& progress, const Table& table, const Mapping& mapping) {
    const Timeline& timeline = table.timeline();
    if (progress.path != table.storage().location()) return "the target was last synced from " + progress.path;
    if (progress.table_version != table.config().version)
        return fmt::format("the table version has changed from {} to {}", progress.table_version,
                           table.config().version);
    if (progress.mapping != mapping) return "the columns that are synced have changed";
    if (progress.applied.empty()) return timeline.commits.empty() ? "" : "no commit has been synced yet";
    for (const std::string& instant : progress.applied) {
        if (instant >= timeline.start && !timeline.commits.contains(instant))
            return "the commit " + instant + " was synced, and has vanished in a rollback or restore";
    }
    if (timeline.start > progress.applied.back())
        return "the timeline has been archived past " + progress.applied.back() + ", the last commit synced";
    if (!progress.oldest_pending.empty() && timeline.start > progress.oldest_pending)
        return "the timeline has been archived past " + progress.oldest_pending +
               ", which was pending at the last sync";
    return "";
}

}  // namespace

Plan TableReader::State::plan_of(const PlanRequest& request, Differences differences) const {
    const Timeline& timeline = table.timeline();
    Plan plan{.dropped = differences.dropped,
              .drops_between_partitions = differences.drops_between_partitions,
              .reached = {.path = table.storage().location(),
                          .table_version = table.config().version,
                          .applied = {snapshot.instants.begin(), snapshot.instants.end()},
                          .archived_before = snapshot.archived_before,
                          .oldest_pending = timeline.pending.empty() ? "" : *timeline.pending.begin(),
                          .mapping = request.mapping,
                          .contested = differences.contested}};
    plan.differences = std::make_shared<const Differences>(std::move(differences));
    return plan;
}

Plan TableReader::State::whole(const PlanRequest& request, std::string why) {
    if (request.target_has_rows && table.timeline().commits.empty() && !groups().all().empty())
        refuse("the table has data files but no commit, so the target is left as it is");
    std::vector<Part> parts = all_parts();
    std::uint64_t bytes = 0;
    for (const Part& part : parts) bytes += part.slice.bytes();
    const bool is_large = bytes > small_table_bytes;
    const bool is_unchecked = request.may_skip_check && is_large && !request.target_has_rows;
    Plan plan = plan_of(request, is_unchecked ? Differences{.parts = std::move(parts)}
                                              : compare(std::move(parts), reading(request.mapping), {}).value());
    plan.why_full = std::move(why);
    plan.is_unchecked = is_unchecked;
    plan.is_large = is_large;
    return plan;
}

Plan TableReader::State::changes(const PlanRequest& request, const Snapshot& before, const Contested& contested) {
    for (const auto& [instant, commit] : table.timeline().commits) {
        if (before.has(instant) != snapshot.has(instant) && table.facts(commit).is_blank)
            return whole(request, "the commit " + instant + " does not say what it wrote");
    }
    const std::set<GroupId> changed = groups().changed(before, snapshot);
    std::map<GroupId, Slice> old;
    try {
        for (const GroupId& id : changed) old[id] = groups().slice(id, before);
    } catch (const Cleaned& cleaned) {
        return whole(request, cleaned.what());
    }
    const auto parts_of = [&](const std::set<GroupId>& ids) {
        std::vector<Part> parts;
        for (const GroupId& id : ids) {
            if (changed.contains(id)) parts.push_back({old[id], &before, Part::Side::before});
            parts.push_back(
                {groups().slice(id, snapshot), &snapshot, changed.contains(id) ? Part::Side::after : Part::Side::both});
        }
        std::erase_if(parts, [](const Part& part) { return part.slice.empty(); });
        return parts;
    };
    if (changed.empty()) return plan_of(request, {.contested = contested});
    if (contested && request.may_skip_check) {
        if (std::optional<Differences> found =
                compare(parts_of(changed), reading(request.mapping), {.contested_outside = &*contested})) {
            if (found->contested) found->contested->insert(contested->begin(), contested->end());
            Plan plan = plan_of(request, std::move(*found));
            plan.is_unchecked = true;
            return plan;
        }
    }
    std::set<GroupId> all = groups().all();
    all.insert(changed.begin(), changed.end());
    // Nothing says that the target has the values of a commit that was named by hand.
    return plan_of(
        request, compare(parts_of(all), reading(request.mapping), {.rewrites_count = !request.after.empty()}).value());
}

bool TableReader::is_reached_by(const Progress& progress) const {
    const Snapshot& snapshot = state_->snapshot;
    const auto is_applied = [&](const std::string& instant) {
        return std::ranges::binary_search(progress.applied, instant);
    };
    return std::ranges::all_of(snapshot.instants, is_applied) &&
           std::ranges::all_of(progress.applied, [&](const std::string& instant) { return snapshot.has(instant); });
}

std::optional<Plan> TableReader::plan(const PlanRequest& request) {
    State& state = *state_;
    const Timeline& timeline = state.table.timeline();
    if (!request.why_full.empty()) return state.whole(request, request.why_full);
    if (!request.after.empty()) {
        if (request.after < timeline.start)
            return state.whole(request, "the timeline does not reach back to " + request.after);
        return state.changes(request, state.earlier.emplace_back(timeline.snapshot(request.after)), std::nullopt);
    }
    if (!request.progress) return state.whole(request, "the target has not been synced from this table before");
    const Progress& progress = *request.progress;
    if (std::string why = why_not_incremental(progress, state.table, request.mapping); !why.empty())
        return state.whole(request, std::move(why));
    // An instant from a clock that was put back must not make archived ones look uncommitted.
    if (state.until.empty())
        state.snapshot.archived_before = std::max(state.snapshot.archived_before, progress.archived_before);
    if (is_reached_by(progress)) return std::nullopt;
    return state.changes(request,
                         state.earlier.emplace_back(timeline.earlier(progress.applied, progress.archived_before)),
                         progress.contested);
}

}  // namespace headrace::hudi
