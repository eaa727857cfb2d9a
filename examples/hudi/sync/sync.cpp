#include "hudi/sync/sync.hpp"

#include <fmt/format.h>

#include <headrace/backoff.hpp>

#include "common/text.hpp"
#include "hudi/faults.hpp"
#include "hudi/sync/progress.hpp"
#include "hudi/sync/target.hpp"

namespace hudi {
namespace {

using headrace::Database;
using headrace::ErrorCode;
using Side = Part::Side;

constexpr unsigned most_attempts = 5;
constexpr headrace::Backoff between_attempts{.first = std::chrono::milliseconds(200)};
/// Above this, a first sync starts without looking for duplicates, and looks only if the table refuses one.
constexpr std::uint64_t small_table_bytes = std::uint64_t{8} << 20;

/// Rolls a dry run's transaction back.
struct DryRunEnded : std::exception {};

/// One transaction's worth of work, on one listing of the timeline.
class Attempt {
public:
    Attempt(const SyncRequest& request, const Access& access, const headrace::Log& log)
        : request_(&request), access_(&access), log_(&log), table_(request.location), after_(snapshot_wanted()) {}

    /// Whether the target is where it was asked to be. If not, a replay is still to come.
    bool run(SyncResult& result) {
        result_ = &result;
        result.commit = after_.newest();
        schema_ = table_.schema(after_);
        if (!schema_ && after_.instants.empty()) return true;
        if (!schema_) refuse("neither a commit nor hoodie.properties gives the table's schema");
        look_at_target();

        const std::optional<Progress>& progress = state_.progress;
        const std::string start = request_->after.empty() ? state_.start_from : request_->after;
        const bool is_replay = !start.empty() && progress && !progress->applied.empty() &&
                               progress->applied.back() > start && progress->path == table_.storage().location();
        // A replay compares with an old snapshot, which says nothing of what the target has been given since.
        if (start.empty() || (is_replay && !is_up_to_date(*progress))) {
            if (!start.empty() && request_->is_dry_run)
                refuse("a dry run cannot show a replay, since the target must first be brought up to date");
            from_progress();
            return start.empty();
        }
        state_.start_from.clear();
        if (start < table_.timeline().start) {
            in_full("the timeline does not reach back to " + start);
        } else {
            from(table_.timeline().snapshot(start), std::nullopt, true);
        }
        return true;
    }

private:
    [[nodiscard]] Snapshot snapshot_wanted() const {
        const Timeline& timeline = table_.timeline();
        if (!request_->until.empty() && request_->until < timeline.start) {
            refuse("the table cannot be read up to " + request_->until + ": its active timeline starts at " +
                   timeline.start + ", and earlier commits may have been archived and cleaned");
        }
        return timeline.snapshot(request_->until);
    }

    void look_at_target() {
        Database database({.db = access_->db, .stop = access_->stop});
        database.transaction([&] {
            enter(database, *access_, request_->target);
            mapping_ = map_columns(database, request_->target, facts_of(table_.config(), schema_), request_->map);
            state_ = load_state(database, request_->target.oid);
            target_has_rows_ = has_rows(database, request_->target);
        });
    }

    [[nodiscard]] bool is_up_to_date(const Progress& progress) const {
        return std::ranges::all_of(
                   after_.instants,
                   [&](const std::string& instant) { return std::ranges::binary_search(progress.applied, instant); }) &&
               std::ranges::none_of(progress.applied, [&](const std::string& instant) { return !after_.has(instant); });
    }

    void from_progress() {
        if (!state_.progress) return in_full("no progress is saved for this target");
        const Progress progress = *state_.progress;
        if (progress.had_rows && !target_has_rows_) return in_full("the target has been emptied");
        if (const std::string why = why_not_incremental(progress, table_, mapping_); !why.empty()) return in_full(why);
        // An instant from a clock that was put back must not make archived ones look uncommitted.
        if (request_->until.empty())
            after_.archived_before = std::max(after_.archived_before, progress.archived_before);
        if (!is_up_to_date(progress))
            from(table_.timeline().earlier(progress.applied, progress.archived_before), progress.contested, false);
    }

    void from(const Snapshot& before, const Contested& contested, bool rewrites_count) {
        for (const auto& [instant, commit] : table_.timeline().commits) {
            if (before.has(instant) != after_.has(instant) && table_.facts(commit).is_blank)
                return in_full("the commit " + instant + " does not say what it wrote");
        }
        const std::set<GroupId> changed = groups().changed(before, after_);
        std::map<GroupId, Slice> old;
        try {
            for (const GroupId& id : changed) old[id] = groups().slice(id, before);
        } catch (const Cleaned& cleaned) {
            return in_full(cleaned.what());
        }
        const auto parts_of = [&](const std::set<GroupId>& ids) {
            std::vector<Part> parts;
            for (const GroupId& id : ids) {
                if (changed.contains(id)) parts.push_back({old[id], &before, Side::before});
                parts.push_back({groups().slice(id, after_), &after_, changed.contains(id) ? Side::after : Side::both});
            }
            std::erase_if(parts, [](const Part& part) { return part.slice.empty(); });
            return parts;
        };
        if (changed.empty()) return send({.contested = contested}, Way::changes);
        if (contested) {
            std::optional<Plan> plan = compare(parts_of(changed), reading(), {.contested_outside = &*contested});
            if (plan && plan->contested) plan->contested->insert(contested->begin(), contested->end());
            if (plan && send_unless_twins(*plan, Way::strict_changes)) return;
        }
        std::set<GroupId> all = groups().all();
        all.insert(changed.begin(), changed.end());
        send(compare(parts_of(all), reading(), {.rewrites_count = rewrites_count}).value(), Way::changes);
    }

    void in_full(const std::string& why) {
        const std::set<GroupId> ids = groups().all();
        if (target_has_rows_ && table_.timeline().commits.empty() && !ids.empty())
            refuse("the table has data files but no commit, so the target is left as it is");
        result_->why_full = why;
        (*log_)(headrace::LogLevel::info,
                (target_has_rows_ ? "full sync, to reconcile the target: " : "full sync: ") + why);
        Plan whole;
        std::uint64_t bytes = 0;
        for (const GroupId& id : ids) {
            Slice slice = groups().slice(id, after_);
            bytes += slice.bytes();
            if (!slice.empty()) whole.parts.push_back({std::move(slice), &after_});
        }
        const bool is_large = bytes > small_table_bytes;
        const Way into_empty =
            is_large && !request_->keeps_index && !request_->is_dry_run ? Way::key_last : Way::strict_changes;
        if (!target_has_rows_ && is_large && send_unless_twins(whole, into_empty)) return;
        send(compare(std::move(whole.parts), reading(), {}).value(), target_has_rows_ ? Way::reconcile : into_empty);
    }

    bool send_unless_twins(const Plan& plan, Way way) {
        try {
            send(plan, way);
            return true;
        } catch (const headrace::Error& error) {
            if (error.failure().sqlstate != "23505") throw;
            return false;
        }
    }

    /// Rows that this source never wrote are what a wrongly named target looks like.
    void check_deletes(std::uint64_t rows) const {
        if (rows == 0 || request_->allows_deletes) return;
        if (state_.progress && state_.progress->path == table_.storage().location()) return;
        const std::string message =
            fmt::format("the first sync from this source would delete {} {} of {}, which the source lacks", rows,
                        rows == 1 ? "row" : "rows", request_->target.name);
        if (request_->is_dry_run) return (*log_)(headrace::LogLevel::warning, message + "; that needs --allow-deletes");
        refuse(message, "If that is the right table, run headrace-hudi sync once with --allow-deletes.");
    }

    /// The run then starts again, and reconciles the target under its new key.
    void make_room_for_partitions() const {
        Database database({.db = access_->db, .stop = access_->stop});
        bool widened = false;
        database.transaction([&] {
            enter(database, *access_, request_->target);
            widened = add_partition_to_key(database, request_->target, table_.config(), mapping_);
            if (widened && request_->is_dry_run)
                refuse(
                    "a key now stands in two partitions, so a run would first add the partition to the target's key");
        });
        if (widened)
            throw ConcurrentChange(
                "a key now stands in two partitions, so the partition was added to the target's key");
    }

    void send(const Plan& plan, Way way) {
        if (plan.drops_between_partitions) make_room_for_partitions();
        const Timeline& timeline = table_.timeline();
        const TargetTable& target = request_->target;
        SyncState next = state_;
        next.progress = {.path = table_.storage().location(),
                         .table_version = table_.config().version,
                         .applied = {after_.instants.begin(), after_.instants.end()},
                         .archived_before = after_.archived_before,
                         .oldest_pending = timeline.pending.empty() ? "" : *timeline.pending.begin(),
                         .mapping = mapping_,
                         .contested = plan.contested};
        const auto first = [&](Database& transaction) { hold_state(transaction, target.oid, state_.version); };
        Counts counts;
        const auto last = [&](Database& transaction, const Counts& sent) {
            counts = sent;
            if (way == Way::reconcile) check_deletes(counts.deleted);
            if (request_->is_dry_run) throw DryRunEnded();
            next.progress->had_rows = has_rows(transaction, target);
            store_state(transaction, target.oid, next,
                        request_->source_name.empty() ? next.progress->path : request_->source_name, table_.config());
        };
        try {
            deliver(plan, reading(), way, {*access_, target, *log_, first, last});
        } catch (const DryRunEnded&) {  // NOLINT(bugprone-empty-catch): its counts are all that is wanted
        }
        result_->counts.written += counts.written;
        result_->counts.deleted += counts.deleted;
        result_->dropped = plan.dropped;
    }

    FileGroups& groups() { return groups_ ? *groups_ : groups_.emplace(table_); }
    [[nodiscard]] Reading reading() const { return {&table_, &*schema_, &mapping_, access_->stop}; }

    const SyncRequest* request_;
    const Access* access_;
    const headrace::Log* log_;
    SyncResult* result_ = nullptr;
    Table table_;
    Snapshot after_;
    std::optional<TableSchema> schema_;
    std::optional<FileGroups> groups_;
    Mapping mapping_;
    SyncState state_;
    bool target_has_rows_ = false;
};

}  // namespace

std::string SyncResult::summary() const {
    const std::uint64_t rows = counts.written + counts.deleted;
    std::string text = commit.empty() ? fmt::format("sync {} rows: the source has no commit.", rows)
                                      : fmt::format("sync {} rows up to {}.", rows, commit);
    if (counts.deleted > 0 || is_dry_run)
        text += fmt::format(" {} written, {} deleted.", counts.written, counts.deleted);
    return is_dry_run ? "would " + text + " Nothing was changed." : text;
}

void check_instant(const std::string& text) {
    if (!cli::is_digits(text) || (text.size() != 14 && text.size() != 17))
        cli::wrong(fmt::format("{:?} is not a commit, which has 17 digits, as 20230511114021573, or 14", text));
}

SyncResult sync(const SyncRequest& request, const Access& access, const headrace::Log& log) {
    for (const std::string& instant : {request.after, request.until}) {
        if (!instant.empty()) check_instant(instant);
    }
    if (!request.until.empty() && request.after > request.until)
        cli::wrong("the commit to start after, " + request.after + ", is later than the one to end at");
    SyncResult result{.is_dry_run = request.is_dry_run};
    for (unsigned failures = 0;;) {
        std::string trouble;
        try {
            if (Attempt(request, access, log).run(result)) break;
            continue;
        } catch (const ConcurrentChange& change) {
            trouble = change.what();
            if (++failures == most_attempts) refuse(trouble);
        } catch (const headrace::Error& error) {
            // The stored progress tells what became of a commit in doubt.
            if ((error.code() != ErrorCode::transient && error.code() != ErrorCode::in_doubt) ||
                ++failures == most_attempts)
                throw;
            trouble = error.failure().message;
        }
        log(headrace::LogLevel::warning, trouble + "; starting again");
        between_attempts.wait(failures, access.stop);
    }
    if (result.dropped > 0) {
        log(headrace::LogLevel::info, fmt::format("{} duplicate {} dropped: another row has the same key, and is newer",
                                                  result.dropped, result.dropped == 1 ? "row was" : "rows were"));
    }
    return result;
}

}  // namespace hudi
