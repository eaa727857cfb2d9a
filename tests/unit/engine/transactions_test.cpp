#include <future>

#include "database.hpp"

namespace headrace::test {
namespace {

Split rows_of(Batch batch) {
    return split_of([batch = std::move(batch)] { return batch; });
}

/// A running graph from a queue of transactions into the table t.
struct Submitting {
    explicit Submitting(PostgresOptions options, JobOptions job_options = {})
        : job(graph.from_transactions(queue).to(postgres(std::move(options)), std::move(job_options))),
          run(graph.start()) {}

    std::shared_ptr<TransactionQueue> queue = transaction_queue();
    Graph graph;
    Job job;
    Run run;
};

TEST_CASE("A transaction that fails is rolled back alone, and the run goes on") {
    Database db("CREATE TABLE t (id bigint PRIMARY KEY)");
    Submitting load(db.options());
    CHECK(load.queue->submit({.rows = rows_of(id_batch(1, 3))}).rows_loaded == 3);

    const Transaction::Result refused = load.queue->submit({.rows = rows_of(id_batch(3, 3))});
    CHECK(refused.outcome == Outcome::not_committed);
    CHECK(refused.rows_loaded == 0);
    CHECK(refused.error.value().failure().sqlstate == "23505");
    CHECK_FALSE(refused.error.value().may_pass());

    CHECK(load.queue->submit({.rows = rows_of(id_batch(7, 1))}).outcome == Outcome::committed);
    load.queue->finish();
    const Report report = finish(load.run);
    CHECK(report.rows_loaded == 4);
    CHECK(report.rows_uncommitted == 0);
    CHECK(db.query("TABLE t ORDER BY id") == Strings{"1", "2", "3", "7"});
    CHECK(load.queue->submit({}).error.value().code() == ErrorCode::usage);
}

TEST_CASE("Hooks run once each, in order, inside the transaction") {
    Database db("CREATE TABLE t (id bigint); CREATE TABLE seen (n serial, hook text, rows bigint)");
    const auto noting = [](const std::string& name) {
        return [name](headrace::Database& transaction) {
            transaction.query("INSERT INTO seen (hook, rows) SELECT $1, count(*) FROM t", {name});
        };
    };
    PostgresOptions options = db.options();
    options.hooks = {.after_begin = noting("sink begin"), .before_commit = noting("sink commit")};
    Submitting load(options);
    const TransactionHooks hooks{
        .after_begin = noting("begin"), .after_rows = noting("rows"), .before_commit = noting("commit")};
    REQUIRE_FALSE(load.queue->submit({.rows = rows_of(id_batch(1, 2)), .hooks = hooks}).error);

    TransactionHooks failing = hooks;
    failing.before_commit = [](headrace::Database&) { throw std::runtime_error("not today"); };
    CHECK(load.queue->submit({.rows = rows_of(id_batch(5, 2)), .hooks = failing}).error.value().failure().message ==
          "not today");
    CHECK(db.query("SELECT hook, rows FROM seen ORDER BY n") ==
          Strings{"sink begin|0", "begin|0", "rows|2", "sink commit|2", "commit|2"});
    CHECK(db.value("SELECT count(*) FROM t") == "2");
}

TEST_CASE("Each transaction has its own allowance of bad rows, and hears of them") {
    Database db("CREATE TABLE t (id bigint CHECK (id % 10 <> 0))");
    Submitting load(db.options(), {.max_errors = 1});
    for (const std::int64_t first : {9, 19}) {
        Ids lines;
        const Transaction::Result result = load.queue->submit(
            {.rows = rows_of(id_batch(first, 3).with_provenance({.input = "sent", .first_line = 1})),
             .on_reject = [&](const Reject& reject) { lines.push_back(static_cast<std::int64_t>(reject.line)); }});
        CHECK(result.rows_loaded == 2);
        CHECK(result.rows_rejected == 1);
        CHECK(lines == Ids{2});
    }
    CHECK(load.queue->submit({.rows = rows_of(id_batch(30, 11))}).error.value().code() == ErrorCode::bad_row);
    CHECK(db.value("SELECT count(*) FROM t") == "4");
}

TEST_CASE("Transactions with one key wait for each other, and the second is refused") {
    Database db("CREATE TABLE t (id bigint PRIMARY KEY)");
    Submitting load(db.options());
    Gate gate;
    const auto submit = [&](const TransactionHooks& hooks) {
        return std::async(std::launch::async, [&load, hooks] {
            return load.queue->submit({.rows = rows_of(id_batch(1, 1)), .hooks = hooks});
        });
    };
    auto first = submit({.before_commit = [&](headrace::Database&) { gate.pass(); }});
    REQUIRE(eventually([&] { return gate.is_reached(); }));
    auto second = submit({});
    CHECK(db.comes_true("EXISTS (SELECT " + db.loaders() + " AND wait_event_type = 'Lock')"));
    gate.open();
    CHECK(first.get().outcome == Outcome::committed);
    CHECK(second.get().error.value().failure().sqlstate == "23505");
}

TEST_CASE("A cancelled run commits no part of a transaction") {
    Database db("CREATE TABLE t (id bigint)");
    Submitting load(db.options());
    const Split interrupted = [&, calls = 0](const std::stop_token&) mutable -> std::optional<Chunk> {
        if (calls++ == 0) return id_batch(1, 5);
        load.run.cancel();
        return std::nullopt;
    };
    CHECK(load.queue->submit({.rows = interrupted}).error.value().code() == ErrorCode::cancelled);
    CHECK(failure_of(load.run).code == ErrorCode::cancelled);
    CHECK(db.query("TABLE t").empty());
}

TEST_CASE("A queue whose run cannot start says why") {
    const Database db;
    Submitting load(db.options("missing"));
    CHECK(load.queue->submit({.rows = rows_of(id_batch(1, 1))}).error.value().failure().sqlstate == "42P01");
}

TEST_CASE("Init SQL stays committed when the first transaction fails") {
    Database db("CREATE TABLE t (id bigint CHECK (id < 5)); INSERT INTO t VALUES (0)");
    PostgresOptions options = db.options();
    options.init_sql = "DELETE FROM t";
    Submitting load(options);
    CHECK(load.queue->submit({.rows = rows_of(id_batch(9, 1))}).error);
    CHECK_FALSE(load.queue->submit({.rows = rows_of(id_batch(1, 1))}).error);
    CHECK(db.query("TABLE t") == Strings{"1"});
}

TEST_CASE("A graph of transactions has no branches and no label") {
    Graph graph;
    const Stream rows = graph.from_transactions(transaction_queue());
    CHECK(failure_of([&] { rows.to(discard(), {.label = "nightly"}); }).code == ErrorCode::usage);
    rows.to(discard());
    CHECK(failure_of([&] { rows.to(discard()); }).code == ErrorCode::usage);
    CHECK(failure_of([&] { (void)graph.from(read_batches({})); }).code == ErrorCode::usage);
    const Run run = graph.start();
    CHECK(failure_of([&] { (void)graph.start(); }).code == ErrorCode::usage);
}

TEST_CASE("Back-off doubles up to its limit") {
    using std::chrono::milliseconds;
    constexpr Backoff backoff{.first = milliseconds(100), .longest = milliseconds(500)};
    Ids delays;
    for (const unsigned failures : {0U, 1U, 2U, 3U, 4U, ~0U}) delays.push_back(backoff.delay(failures).count());
    CHECK(delays == Ids{0, 100, 200, 400, 500, 500});
}

TEST_CASE("Trouble of the server's own may pass, and a fault of the rows may not") {
    const auto may_pass = [](const char* sqlstate) {
        return Error(Failure{.code = ErrorCode::destination, .sqlstate = sqlstate}).may_pass();
    };
    for (const char* sqlstate : {"53100", "57014", "25006", "58030"}) CHECK(may_pass(sqlstate));
    for (const char* sqlstate : {"23505", "22P02", "42P01", "25001", ""}) CHECK_FALSE(may_pass(sqlstate));
}

}  // namespace
}  // namespace headrace::test
