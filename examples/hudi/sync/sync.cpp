#include "hudi/sync/sync.hpp"

#include <fmt/format.h>

#include <headrace/backoff.hpp>

#include "common/text.hpp"
#include "hudi/library.hpp"
#include "hudi/sync/progress.hpp"
#include "hudi/sync/target.hpp"

namespace hudi {
namespace {

using headrace::Database;
using headrace::ErrorCode;

constexpr unsigned most_attempts = 5;
constexpr headrace::Backoff between_attempts{.first = std::chrono::milliseconds(200)};

/// Rolls a dry run's transaction back.
struct DryRunEnded : std::exception {};

/// One transaction's worth of work, on one listing of the timeline.
class Attempt {
public:
    Attempt(const SyncRequest& request, const Access& access, const headrace::Log& log)
        : request_(&request), access_(&access), log_(&log), table_(request.location, request.until, access.stop) {}

    /// Whether the target is where it was asked to be. If not, a replay is still to come.
    bool run(SyncResult& result) {
        result_ = &result;
        result.commit = table_.instant();
        facts_ = table_.facts();
        if (facts_.columns.empty() && result.commit.empty()) return true;
        if (facts_.columns.empty()) refuse("neither a commit nor hoodie.properties gives the table's schema");
        look_at_target();

        const std::optional<Progress>& progress = state_.progress;
        const std::string start = request_->after.empty() ? state_.start_from : request_->after;
        const bool is_replay = !start.empty() && progress && !progress->applied.empty() &&
                               progress->applied.back() > start && progress->path == table_.location();
        // A replay compares with an old snapshot, which says nothing of what the target has been given since.
        if (start.empty() || (is_replay && !table_.is_reached_by(*progress))) {
            if (!start.empty() && request_->is_dry_run)
                refuse("a dry run cannot show a replay, since the target must first be brought up to date");
            const bool is_emptied = progress && state_.had_rows && !target_has_rows_;
            bring_up_to_date({.progress = progress, .why_full = is_emptied ? "the target has been emptied" : ""});
            return start.empty();
        }
        state_.start_from.clear();
        bring_up_to_date({.after = start});
        return true;
    }

private:
    void look_at_target() {
        Database database({.db = access_->db, .stop = access_->stop});
        database.transaction([&] {
            enter(database, *access_, request_->target);
            mapping_ = map_columns(database, request_->target, facts_of(facts_), request_->map);
            state_ = load_state(database, request_->target.oid);
            target_has_rows_ = has_rows(database, request_->target);
        });
    }

    void bring_up_to_date(PlanRequest wanted) {
        wanted.mapping = mapping_;
        wanted.target_has_rows = target_has_rows_;
        wanted.may_skip_check = true;
        const std::optional<Plan> plan = table_.plan(wanted);
        if (!plan) return;
        if (!plan->why_full.empty()) {
            result_->why_full = plan->why_full;
            (*log_)(headrace::LogLevel::info,
                    (target_has_rows_ ? "full sync, to reconcile the target: " : "full sync: ") + plan->why_full);
        }
        Delivery delivery(*access_, request_->target, *log_);
        try {
            return send(delivery, *plan);
        } catch (const headrace::Error& error) {
            if (!plan->is_unchecked || error.failure().sqlstate != "23505") throw;
        }
        wanted.may_skip_check = false;
        send(delivery, table_.plan(wanted).value());
    }

    [[nodiscard]] Way way_for(const Plan& plan) const {
        if (plan.why_full.empty()) return plan.is_unchecked ? Way::strict_changes : Way::changes;
        if (target_has_rows_) return Way::reconcile;
        return plan.is_large && !request_->keeps_index && !request_->is_dry_run ? Way::key_last : Way::strict_changes;
    }

    /// Rows that this source never wrote are what a wrongly named target looks like.
    void check_deletes(std::uint64_t rows) const {
        if (rows == 0 || request_->allows_deletes) return;
        if (state_.progress && state_.progress->path == table_.location()) return;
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
            widened = add_partition_to_key(database, request_->target, facts_, mapping_);
            if (widened && request_->is_dry_run)
                refuse(
                    "the same record key now occurs in two Hudi partitions, so a run would first add the partition to "
                    "the target's key");
        });
        if (widened)
            throw ConcurrentChange(
                "the same record key now occurs in two Hudi partitions, so the partition was added to the target's "
                "key");
    }

    void send(Delivery& delivery, const Plan& plan) {
        if (plan.drops_between_partitions) make_room_for_partitions();
        const Way way = way_for(plan);
        const TargetTable& target = request_->target;
        SyncState next = state_;
        next.progress = plan.reached;
        const auto first = [&](Database& transaction) { hold_state(transaction, target.oid, state_.version); };
        SentRows counts;
        const auto last = [&](Database& transaction, const SentRows& sent) {
            counts = sent;
            if (way == Way::reconcile) check_deletes(counts.deleted);
            if (request_->is_dry_run) throw DryRunEnded();
            next.had_rows = has_rows(transaction, target);
            store_state(transaction, target.oid, next,
                        request_->source_name.empty() ? plan.reached.path : request_->source_name, facts_);
        };
        try {
            delivery.send(table_, plan, way, {first, last});
        } catch (const DryRunEnded&) {  // NOLINT(bugprone-empty-catch): its counts are all that is wanted
        }
        result_->counts.written += counts.written;
        result_->counts.deleted += counts.deleted;
        result_->dropped = plan.dropped;
    }

    const SyncRequest* request_;
    const Access* access_;
    const headrace::Log* log_;
    SyncResult* result_ = nullptr;
    TableReader table_;
    TableFacts facts_;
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
