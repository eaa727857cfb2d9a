#include "hudi/sync/delivery.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <headrace/graph.hpp>
#include <headrace/postgres.hpp>

#include "hudi/library.hpp"

namespace hudi {
namespace {

using headrace::Database;

constexpr const char* staging = "pg_temp.headrace_hudi_snapshot";

/// The pattern for each column, with its quoted name put in.
std::string for_columns(const Mapping& mapping, const std::function<bool(const Feed&)>& is_wanted,
                        std::string_view pattern, std::string_view between = ", ") {
    std::vector<std::string> items;
    for (const Feed& feed : mapping) {
        if (is_wanted(feed)) items.push_back(fmt::format(fmt::runtime(pattern), Database::quote_name(feed.target)));
    }
    return fmt::format("{}", fmt::join(items, between));
}

std::string all_columns(const Mapping& mapping) {
    return for_columns(mapping, [](const Feed&) { return true; }, "{}");
}

RowCounts reconcile(Database& transaction, const Mapping& mapping, const std::string& target) {
    const auto count = [&](const std::string& statement) {
        const std::string sql = "WITH done AS (" + statement + " RETURNING 1) SELECT pg_catalog.count(*) FROM done";
        return static_cast<std::uint64_t>(transaction.query(sql).at(0).number(0));
    };
    const auto others = [&](std::string_view pattern) {
        return for_columns(mapping, std::not_fn(&Feed::in_key), pattern);
    };
    const std::string key = for_columns(mapping, &Feed::in_key, "{}");
    const std::string same_key = for_columns(mapping, &Feed::in_key, "stored.{0} = fresh.{0}", " AND ");
    transaction.execute(fmt::format("ANALYZE {} ({}); SET CONSTRAINTS ALL DEFERRED", staging, key));
    const std::vector<headrace::Record> twins = transaction.query(
        fmt::format("SELECT ROW({0}) FROM {1} GROUP BY {0} HAVING pg_catalog.count(*) > 1 LIMIT 1", key, staging));
    if (!twins.empty()) refuse("several keys of the source are the one key " + twins[0].text(0) + " in the target");

    RowCounts counts;
    counts.deleted = count(fmt::format("DELETE FROM {} stored WHERE NOT EXISTS (SELECT FROM {} fresh WHERE {})", target,
                                       staging, same_key));
    counts.written = count(
        fmt::format("UPDATE {} stored SET {} FROM {} fresh WHERE {} AND pg_catalog.record_image_ne(ROW({}), ROW({}))",
                    target, others("{0} = fresh.{0}"), staging, same_key, others("stored.{}"), others("fresh.{}")));
    counts.written += count(fmt::format(
        "INSERT INTO {0} ({1}) OVERRIDING SYSTEM VALUE SELECT {1} FROM {2} fresh WHERE NOT EXISTS (SELECT FROM {0} "
        "stored WHERE {3})",
        target, all_columns(mapping), staging, same_key));
    return counts;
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
      queue_(headrace::transaction_queue()),
      run_(start_run(queue_, access_.db, std::move(log))) {}

void Delivery::send(TableReader& table, const Plan& plan, Way way, const Bookkeeping& bookkeeping) {
    const Mapping& mapping = plan.reached.mapping;
    const std::string& target = target_.name;
    std::string restore_key;
    RowCounts sent;
    const auto before_rows = [&](Database& transaction) {
        enter(transaction, access_, target_);
        bookkeeping.first(transaction);
        if (way == Way::key_last)
            restore_key = transaction.query("SELECT headrace.hudi_lift_key($1::regclass)", {target}).at(0).text(0);
        if (way == Way::reconcile) {
            transaction.execute(fmt::format("CREATE TEMP TABLE {} ON COMMIT DROP AS SELECT {} FROM {} WITH NO DATA",
                                            staging, all_columns(mapping), target));
        }
    };
    const auto after_rows = [&](Database& transaction) {
        const RowCounts counts = way == Way::reconcile ? reconcile(transaction, mapping, target) : sent;
        if (!restore_key.empty()) transaction.execute(restore_key);
        bookkeeping.last(transaction, counts);
    };
    const std::stop_callback on_stop(access_.stop, [&] { run_.cancel(); });
    const std::optional<headrace::Error> error =
        queue_
            ->submit({.rows = table.rows(plan, way == Way::reconcile ? staging : target, way != Way::changes, sent),
                      .hooks = {.after_begin = before_rows, .after_rows = after_rows}})
            .error;
    if (!error) {
        // The end of the run advances the sequences of the columns that were loaded.
        queue_->finish();
        run_.wait();
        return;
    }
    if (error->code() == headrace::ErrorCode::node && error->failure().cause)
        std::rethrow_exception(error->failure().cause);
    throw headrace::Error(*error);
}

}  // namespace hudi
