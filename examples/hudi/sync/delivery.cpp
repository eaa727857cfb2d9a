#include "hudi/sync/delivery.hpp"

#include <headrace/graph.hpp>
#include <headrace/postgres.hpp>

#include "hudi/library.hpp"

namespace hudi {
namespace {

using headrace::Database;

/// The rows of one plan.
class PlanSource final : public headrace::Source {
public:
    explicit PlanSource(headrace::Split rows) : rows_(std::move(rows)) {}

    [[nodiscard]] headrace::Schema schema() const override { return {}; }
    [[nodiscard]] std::optional<headrace::Chunk> next(std::stop_token stop) override { return rows_(std::move(stop)); }

private:
    headrace::Split rows_;
};

/// What a hook has thrown comes out as it was.
[[noreturn]] void rethrow(const headrace::Error& error) {
    if (error.code() == headrace::ErrorCode::node && error.failure().cause)
        std::rethrow_exception(error.failure().cause);
    throw headrace::Error(error);
}

headrace::Run start_run(const std::shared_ptr<headrace::TransactionQueue>& queue, const std::string& db,
                        headrace::Log log) {
    headrace::Graph graph({.log = std::move(log)});
    graph.from_transactions(queue).to(headrace::postgres({.db = db, .changes = headrace::ChangeOptions{}}),
                                      {.parallel = 1});
    return graph.start();
}

}  // namespace

Delivery::Delivery(Access access, TargetTable target, headrace::Log log)
    : access_(std::move(access)),
      target_(std::move(target)),
      log_(std::move(log)),
      queue_(headrace::transaction_queue()),
      run_(start_run(queue_, access_.db, log_)) {}

void Delivery::reconcile(TableReader& table, const Plan& plan, const Bookkeeping& bookkeeping) {
    SentRows counts;
    headrace::PostgresOptions options{
        .db = access_.db, .target = {.table = target_.name, .mode = headrace::LoadMode::sync}, .min_rows = 0};
    options.hooks.after_begin = [&](Database& transaction) {
        enter(transaction, access_, target_, transaction.is_mpp() ? "EXCLUSIVE" : "SHARE ROW EXCLUSIVE");
        bookkeeping.first(transaction);
    };
    options.check_counts = [&](const headrace::RowCounts& done) {
        counts = {.written = done.inserted + done.updated, .deleted = done.deleted};
    };
    options.hooks.after_rows = [&](Database& transaction) { bookkeeping.last(transaction, counts); };
    SentRows sent;
    headrace::Graph graph({.log = log_});
    graph.from(std::make_shared<PlanSource>(table.rows(plan, {}, true, sent)))
        .to(headrace::postgres(std::move(options)), {.parallel = 1, .retry_count = 0});
    headrace::Run run = graph.start();
    const std::stop_callback on_stop(access_.stop, [&] { run.cancel(); });
    try {
        run.wait();
    } catch (const headrace::Error& error) {
        rethrow(error);
    }
}

void Delivery::send(TableReader& table, const Plan& plan, Way way, const Bookkeeping& bookkeeping) {
    if (way == Way::reconcile) return reconcile(table, plan, bookkeeping);
    const std::string& target = target_.name;
    std::string restore_key;
    SentRows sent;
    const auto before_rows = [&](Database& transaction) {
        // A lock that the changes would have to raise could deadlock with that of another run.
        transaction.is_mpp() ? enter(transaction, access_, target_, "EXCLUSIVE") : enter(transaction, access_, target_);
        bookkeeping.first(transaction);
        if (way == Way::key_last && !transaction.is_mpp())
            restore_key = transaction.query("SELECT headrace.hudi_lift_key($1::regclass)", {target}).at(0).text(0);
    };
    const auto after_rows = [&](Database& transaction) {
        if (!restore_key.empty()) transaction.execute(restore_key);
        bookkeeping.last(transaction, sent);
    };
    const std::stop_callback on_stop(access_.stop, [&] { run_.cancel(); });
    const std::optional<headrace::Error> error =
        queue_
            ->submit({.rows = table.rows(plan, target, way != Way::changes, sent),
                      .hooks = {.after_begin = before_rows, .after_rows = after_rows}})
            .error;
    if (!error) {
        // The end of the run advances the sequences of the columns that were loaded.
        queue_->finish();
        run_.wait();
        return;
    }
    rethrow(*error);
}

}  // namespace hudi
