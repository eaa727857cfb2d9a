#include "hudi/sync/delivery.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <headrace/graph.hpp>
#include <headrace/postgres.hpp>

#include "hudi/faults.hpp"
#include "hudi/sync/plan_source.hpp"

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

Counts reconcile(Database& transaction, const Mapping& mapping, const std::string& target) {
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

    Counts counts;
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

void run(headrace::Graph& graph, const std::stop_token& stop) {
    headrace::Run running = graph.start();
    const std::stop_callback on_stop(stop, [&] { running.cancel(); });
    try {
        running.wait();
    } catch (const headrace::Error& error) {
        if (error.code() == headrace::ErrorCode::node && error.failure().cause)
            std::rethrow_exception(error.failure().cause);
        throw;
    }
}

}  // namespace

void deliver(const Plan& plan, const Reading& reading, Way way, const Delivery& delivery) {
    const std::string& target = delivery.target.name;
    std::string restore_key;
    const auto source =
        std::make_shared<PlanSource>(plan, reading, way == Way::reconcile ? staging : target, way != Way::changes);

    headrace::PostgresOptions options;
    options.db = delivery.access.db;
    options.changes.emplace();
    options.after_begin = [&](Database& transaction) {
        enter(transaction, delivery.access, delivery.target);
        delivery.first(transaction);
        if (way == Way::key_last)
            restore_key = transaction.query("SELECT headrace.hudi_lift_key($1::regclass)", {target}).at(0).text(0);
        if (way == Way::reconcile) {
            transaction.execute(fmt::format("CREATE TEMP TABLE {} ON COMMIT DROP AS SELECT {} FROM {} WITH NO DATA",
                                            staging, all_columns(*reading.mapping), target));
        }
    };
    options.store_positions = [&](Database& transaction, std::span<const headrace::Checkpoint>) {
        const Counts counts = way == Way::reconcile
                                  ? reconcile(transaction, *reading.mapping, target)
                                  : Counts{.written = source->sent(Step::update) + source->sent(Step::insert),
                                           .deleted = source->sent(Step::remove)};
        if (!restore_key.empty()) transaction.execute(restore_key);
        delivery.last(transaction, counts);
    };

    headrace::Graph graph({.log = delivery.log});
    graph.from(source).to(headrace::postgres(std::move(options)), {.retry_count = 0});
    run(graph, delivery.access.stop);
}

}  // namespace hudi
