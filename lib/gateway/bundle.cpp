#include "gateway/bundle.hpp"

#include <fmt/format.h>
#include <malloc.h>

#include <algorithm>
#include <map>

#include "base/hash.hpp"
#include "base/strings.hpp"
#include "gateway/entries.hpp"
#include "gateway/manifest.hpp"
#include "gateway/receipt_json.hpp"
#include "postgres/sink/rider.hpp"
#include "postgres/state/request_keys.hpp"
#include "postgres/state/state_schema.hpp"

namespace headrace {
namespace {

using Status = Receipt::Status;

/// After so many failures that should have passed, a request is suspected of causing them, and then found guilty.
constexpr unsigned suspicious_failures = 3;
constexpr unsigned most_failures = 10;
/// What goes wrong before the lock may be a race with DDL.
constexpr unsigned most_failures_to_open = 3;
constexpr std::uint64_t many_rejects = 2000;

bool is_missing_table(const std::string& sqlstate) {
    return sqlstate == "42P01" || sqlstate == "3F000";
}

bool has_key(const Pending& pending) {
    return !pending.request.idempotency_key.empty();
}

class Bundle final : public pg::Rider {
public:
    Bundle(TableJob& table, const TableQueue::Opening& opening)
        : table_(&table), commons_(&table.commons()), queue_(&table.queue()), opening_(opening) {
        ++table.bundles();
    }
    Bundle(const Bundle&) = delete;
    Bundle& operator=(const Bundle&) = delete;
    ~Bundle() override { --table_->bundles(); }

    void start(std::size_t slot) override {
        entry_ = {.sequence = table_->next_sequence(slot),
                  .slot = slot,
                  .table = table_->name().sql,
                  .job = table_->number()};
        lease_ = commons_->pool.take();
        opening_.tether->tie(lease_.get());
        if (opening_.wants_keys && !commons_->keys_ready) prepare_keys();
    }

    /// A lock that is had at once shows that any change to the table came before the requests did.
    [[nodiscard]] bool is_hasty() const override { return opening_.after_rest; }

    void before_waiting() override {
        if (opening_.after_rest) table_->look(*lease_);
        queue_->about_to_lock();
    }

    [[nodiscard]] pg::Connection& connection() override { return *lease_; }
    [[nodiscard]] std::chrono::nanoseconds waited() const override { return opened_ - opening_.oldest; }

    void locked(const std::shared_ptr<const pg::Table>& table, std::int64_t backend) override {
        entry_.backend = backend;
        definition_ = table_->definition(*lease_, table);
        aboard_ = queue_->board(definition_->layout());
        passengers_.reserve(aboard_.size());
        for (const PendingPtr& pending : aboard_) passengers_.push_back({.pending = pending});
        manifest_.emplace(passengers_, *definition_, table_->options(), commons_->options.max_errors);
        replay_known_keys();
    }

    std::optional<Chunk> next() override { return manifest_->next(); }
    void reject(Reject reject) override {
        if (++rejects_ == many_rejects) wait_for_room();
        manifest_->reject(std::move(reject));
    }
    void skip(std::uint64_t rows) override { skipped_ += rows; }

    void written() override {
        manifest_->finish();
        entry_.skipped = skipped_;
        const auto wants_count = [&](const Passenger& each) { return !each.settled && !each.format; };
        if (skipped_ > 0 && unsettled() > 1) {
            skipped_ = 0;
            if (std::ranges::any_of(passengers_, wants_count)) {
                queue_->note_skipped_rows();
                start_over("rows were skipped, and the server does not say whose");
            }
        }
        store_keys();
        if (commons_->journal) entry_ = record_insert(*commons_->journal, *lease_, entry_, passengers_);
    }

    void checked() override {
        const bool recorded = entry_.flows > 0 && commons_->journal->is_on();
        const bool with_commit = recorded && commons_->journal->may_defer();
        if (recorded && !with_commit) commons_->journal->write(*lease_, entry_);
        if (!queue_->seal(aboard_)) start_over("a request timed out, or its sender has gone");
        if (with_commit) commons_->journal->defer(*lease_, entry_);
        entry_deferred_ = with_commit;
    }

    void end(const Result& result) override {
        opening_.tether->tie(nullptr);
        lease_.reset();
        if (!manifest_) return fail_to_open(*result.error);
        TableQueue::Ending ending{.committed = result.outcome == Outcome::committed,
                                  .work = result.timing.encode + result.timing.copy};
        if (result.error) judge(result, ending);
        std::uint64_t loaded = 0;
        std::vector<pg::Journal::Entry> failures;
        for (Passenger& passenger : passengers_) {
            if (ending.committed && !passenger.settled) {
                passenger.settled = receipt_of(passenger);
                passenger.settled->rejects = std::move(passenger.rejects);
                loaded += passenger.settled->rows_loaded;
                ending.lines += passenger.pending->lines;
                ending.rows += passenger.rows;
                ending.bytes += passenger.pending->rows().size();
                log_rejects(passenger);
            } else if (passenger.settled && passenger.settled->status != Status::committed &&
                       passenger.settled->status != Status::unknown) {
                failures.push_back(failed_entry(entry_, *passenger.pending, *passenger.settled));
            }
        }
        queue_->close(opening_, aboard_, ending);
        record_failures(*commons_, std::move(failures));
        for (Passenger& passenger : passengers_) {
            if (passenger.settled) passenger.pending->answer(std::move(*passenger.settled));
        }
        if (!ending.committed || passengers_.empty() || !commons_->options.on_commit) return;
        commons_->options.on_commit({.table = table_->label(),
                                     .requests = passengers_.size(),
                                     .rows = loaded,
                                     .backend = entry_.backend,
                                     .slot = entry_.slot,
                                     .sequence = entry_.sequence,
                                     .timing = result.timing});
    }

private:
    /// Not for long, since those who have the room may be waiting for this transaction's locks.
    void wait_for_room() {
        if (!commons_->room_for_rejects.try_acquire_for(std::chrono::seconds(1)))
            start_over("other transactions hold many bad rows");
        room_for_rejects_.reset(&commons_->room_for_rejects, [](auto* room) {
            // Each thread's arena would otherwise keep what its bad rows took, and the limit would hold for none.
            malloc_trim(0);
            room->release();
        });
    }

    void warn(std::string_view message) const {
        commons_->options.log(LogLevel::warning, fmt::format("{}: {}", table_->label(), message));
    }

    [[nodiscard]] std::size_t unsettled() const {
        return static_cast<std::size_t>(
            std::ranges::count_if(passengers_, [](const auto& each) { return !each.settled; }));
    }

    /// Without its rejects.
    [[nodiscard]] Receipt receipt_of(const Passenger& passenger) const {
        const std::uint64_t left_out = passenger.rejects.size() + skipped_;
        return {.table = table_->label(),
                .rows_loaded = passenger.rows - std::min(passenger.rows, left_out),
                .rows_skipped = skipped_,
                .warnings = passenger.warnings};
    }

    void log_rejects(const Passenger& passenger) const {
        const std::vector<Reject>& rejects = passenger.settled->rejects;
        if (rejects.empty() || passenger.pending->sequence) return;
        warn(fmt::format("{} of a request's {} rows were rejected; line {}: {}", rejects.size(), passenger.rows,
                         rejects.front().line + passenger.pending->lines_before, rejects.front().error));
    }

    void prepare_keys() {
        try {
            pg::with_errors([&] { pg::ensure_state_schema(*lease_); });
            commons_->keys_ready = true;
        } catch (const Error& error) {
            if (error.code() != ErrorCode::destination || !lease_->roll_back()) throw;
            const Refused refused(Status::failed,
                                  "idempotency keys are kept in the schema headrace, which cannot be "
                                  "made or used: " +
                                      error.failure().message);
            warn(refused.what());
            queue_->refuse(refused.receipt, has_key);
        }
    }

    [[nodiscard]] static const std::string& fingerprint_of(Pending& pending) {
        if (pending.fingerprint.empty()) pending.fingerprint = fmt::format("{:016x}", hash_bytes(pending.rows()));
        return pending.fingerprint;
    }

    void replay_known_keys() {
        std::map<std::string, Passenger*> keyed;
        std::vector<std::string> keys;
        for (Passenger& passenger : passengers_) {
            if (!has_key(*passenger.pending)) continue;
            keyed[keys.emplace_back(passenger.pending->request.idempotency_key)] = &passenger;
            (void)fingerprint_of(*passenger.pending);  // Before the rows are transcoded.
        }
        if (keys.empty()) return;
        try {
            for (const pg::RequestKey& known : pg::find_keys(*lease_, table_->name().sql, keys)) {
                Passenger& passenger = *keyed.at(known.key);
                passenger.settled =
                    known.fingerprint == passenger.pending->fingerprint
                        ? committed_receipt_from(known.receipt)
                        : Refused(Status::key_reused, "this idempotency key has been used for other rows").receipt;
            }
        } catch (const pg::ServerError& error) {
            if (!is_missing_table(error.sqlstate)) throw;
            commons_->keys_ready = false;
            throw Error(ErrorCode::transient, "the table of idempotency keys has gone");
        }
    }

    void store_keys() {
        std::vector<pg::RequestKey> keys;
        for (const Passenger& passenger : passengers_) {
            if (passenger.settled || !has_key(*passenger.pending)) continue;
            Receipt receipt = receipt_of(passenger);
            receipt.rejects = passenger.rejects;
            keys.push_back({.key = passenger.pending->request.idempotency_key,
                            .fingerprint = passenger.pending->fingerprint,
                            .receipt = to_json(receipt, false)});
        }
        if (!keys.empty() && !pg::store_keys(*lease_, table_->name().sql, keys, commons_->options.key_lifetime))
            start_over("a request with the same key has just committed");
    }

    void fail_to_open(const Error& error) {
        const unsigned failures = queue_->fail_to_open(opening_);
        const Failure& failure = error.failure();
        if (failure.code == ErrorCode::cancelled) return;
        const bool missing = is_missing_table(failure.sqlstate);
        if (failures == 1) warn(failure.message);
        // A wait for the lock may have been cancelled.
        if (failure.code == ErrorCode::transient || failure.sqlstate == "57014") return;
        if (!missing && failures < most_failures_to_open) return;
        const Refused refused(missing || failure.sqlstate == "42809" ? Status::no_table : Status::failed,
                              missing ? fmt::format("the table {} does not exist", table_->label()) : failure.message);
        const std::vector<PendingPtr> doomed =
            queue_->take_out([&](const Pending& each) { return each.arrived <= opened_; });
        std::vector<pg::Journal::Entry> entries;
        for (const PendingPtr& pending : doomed) entries.push_back(failed_entry(entry_, *pending, refused.receipt));
        record_failures(*commons_, std::move(entries));
        for (const PendingPtr& pending : doomed) pending->answer(refused.receipt);
    }

    /// Settles the requests that a failure is final for, and has the others tried again.
    void judge(const Result& result, TableQueue::Ending& ending) {
        const Failure& failure = result.error->failure();
        const bool may_be_the_entry = entry_deferred_ && result.outcome == Outcome::not_committed;
        if (may_be_the_entry) commons_->journal->stop_deferring();
        const bool blameless = is_start_over(*result.error) || failure.code == ErrorCode::cancelled || may_be_the_entry;
        const bool may_pass = failure.code == ErrorCode::transient || result.outcome == Outcome::unknown;
        const std::size_t suspects = unsettled();
        if (!blameless && may_pass) warn(failure.message);
        // A partition may have gained a constraint, so a request fails only at its second try.
        if (!blameless && !may_pass) table_->doubt_definition();
        ending.deadlocked = failure.sqlstate == "40P01";
        // After a failover, these would go on talking to a standby.
        if (failure.sqlstate == "25006") commons_->pool.close_idle();
        for (Passenger& passenger : passengers_) {
            Pending& pending = *passenger.pending;
            if (passenger.settled) continue;
            if (result.outcome == Outcome::unknown && (!has_key(pending) || commons_->stop.stop_requested())) {
                passenger.settled =
                    Refused(Status::unknown, "the rows may or may not have been loaded: " + failure.message).receipt;
                continue;
            }
            pending.failures += blameless ? 0 : 1;
            if (!blameless && suspects == 1 && pending.failures >= (may_pass ? most_failures : 2)) {
                passenger.settled = Refused(Status::failed, *result.error).receipt;
                warn("a request failed: " + passenger.settled->message);
                continue;
            }
            if (!blameless && (!may_pass || pending.failures >= suspicious_failures))
                pending.company = std::max<std::size_t>(suspects / 2, 1);
            if (!blameless && may_pass)
                ending.rest =
                    std::max<Clock::duration>(ending.rest, std::chrono::milliseconds(20) * (pending.failures - 1));
            ending.again.push_back(passenger.pending);
        }
    }

    TableJob* table_;
    std::shared_ptr<void> room_for_rejects_;  ///< It is given up last, when the rejects have been freed.
    Commons* commons_;
    TableQueue* queue_;
    TableQueue::Opening opening_;
    Clock::time_point opened_ = Clock::now();
    std::uint64_t rejects_ = 0;
    bool entry_deferred_ = false;
    pg::ConnectionPool::Lease lease_;
    pg::Journal::Entry entry_;
    std::shared_ptr<const Definition> definition_;
    std::vector<PendingPtr> aboard_;
    std::vector<Passenger> passengers_;
    std::optional<Manifest> manifest_;
    std::uint64_t skipped_ = 0;
};

}  // namespace

std::unique_ptr<Errand> make_bundle(TableJob& table, const TableQueue::Opening& opening) {
    return std::make_unique<Bundle>(table, opening);
}

}  // namespace headrace
