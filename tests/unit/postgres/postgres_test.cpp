#include <fmt/format.h>
#include <catch2/generators/catch_generators.hpp>

#include <thread>

#include "database.hpp"
#include "formats/inputs_source.hpp"

namespace headrace::test {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t row_count = 20'000;
constexpr std::string_view header = "id,n,note\n";
const char* const plain_table = "CREATE TABLE t (id bigint, n int, note text);";
const char* const keyed_table = "CREATE TABLE t (id bigint PRIMARY KEY, n int, note text);";

/// Row i is on line i + 1.
std::string csv_rows(std::int64_t first = 1, std::int64_t last = row_count) {
    std::string text;
    for (std::int64_t id = first; id <= last; ++id) text += fmt::format("{},42,the row with the number {}\n", id, id);
    return text;
}

/// A file of some forty ranges, on its way into a table.
struct Load {
    explicit Load(const std::string& rows = csv_rows()) : file(".csv", std::string(header) + rows) {}

    /// The lane that reads the middle of the file waits at the gate, if `held`.
    Run start(const PostgresOptions& sink, JobOptions options = {.parallel = 4}, bool held = false) {
        if (!held) gate.open();
        Graph graph({.log = messages.log()});
        graph.from(read_inputs_in_ranges(file_inputs({file.path()}), {}, 16 << 10))
            .then(transform([this](const Batch& batch) {
                if (batch.line(0) > row_count / 2) gate.pass();
                return batch;
            }))
            .to(postgres(sink), std::move(options));
        Run run = graph.start();
        if (held) REQUIRE(eventually([&] { return gate.is_reached(); }));
        return run;
    }
    Report succeed(const PostgresOptions& sink, JobOptions options = {.parallel = 4}) {
        Run run = start(sink, std::move(options));
        return finish(run);
    }
    Failure fail(const PostgresOptions& sink, JobOptions options = {.parallel = 4}) {
        Run run = start(sink, std::move(options));
        return failure_of(run);
    }

    TempFile file;
    Gate gate;
    Messages messages;
};

void check_whole(Database& db) {
    CHECK(db.value("SELECT count(*), count(DISTINCT id), bool_and(n = 42 AND note = 'the row with the number ' || id) "
                   "FROM t") == fmt::format("{0}|{0}|t", row_count));
}

void check_untouched(Database& db) {
    CHECK(db.comes_true("NOT EXISTS (SELECT " + db.loaders() + ')'));
    CHECK(db.value("SELECT count(*) FROM t") == "0");
}

bool someone_waits_for(Database& db, const std::string& mode) {
    return db.comes_true("EXISTS (SELECT FROM pg_locks WHERE relation = 't'::regclass AND NOT granted AND mode = '" +
                         mode + "')");
}

void kill_one_loader(Database& db) {
    const std::string pid = db.value("SELECT pid " + db.loaders() + " AND xact_start IS NOT NULL LIMIT 1");
    db.query("SELECT pg_terminate_backend(" + pid + ')');
}

std::uint64_t line_of(const Failure& failure) {
    return failure.reject.value_or(Reject{}).line;
}

}  // namespace

TEST_CASE("a file loads whole on several connections", "[postgres]") {
    Database db(plain_table);
    const Report report = Load().succeed(db.options());
    CHECK(report.rows_loaded == row_count);
    CHECK(report.slots == 4);
    CHECK(report.bytes_read == report.bytes_total);
    check_whole(db);
}

TEST_CASE("max_connections limits the connections that carry rows", "[postgres]") {
    Database db(plain_table);
    PostgresOptions options = db.options();
    options.max_connections = 2;
    Load load;
    Run run = load.start(options, {.parallel = 6}, true);
    CHECK(db.value("SELECT count(*) " + db.loaders()) == "2");
    load.gate.open();
    CHECK(finish(run).slots == 2);
    check_whole(db);
}

TEST_CASE("a duplicate key across slots fails the load without a hang", "[postgres]") {
    Database db(
        GENERATE(keyed_table, "CREATE TABLE t (id bigint UNIQUE DEFERRABLE INITIALLY DEFERRED, n int, note text)"));
    const std::int64_t repeated = GENERATE(std::int64_t{1}, row_count);
    CAPTURE(repeated);
    const Failure failure = Load(csv_rows() + csv_rows(1, repeated)).fail(db.options());
    CHECK(failure.code == ErrorCode::bad_row);
    CHECK(failure.sqlstate == "23505");
    CHECK(failure.report.retries == 0);
    check_untouched(db);
}

TEST_CASE("with rejects allowed, the first row of each key is the one that is kept", "[postgres]") {
    Database db(keyed_table);
    Rejects rejects;
    Load(csv_rows() + "1,0,late\n777,0,late\n+020000,0,late\n").succeed(db.options(), rejects.allowed({.parallel = 4}));
    CHECK(rejects.lines() == Ids{row_count + 2, row_count + 3, row_count + 4});
    check_whole(db);
}

TEST_CASE("a bad last row leaves the table as it was", "[postgres]") {
    Database db("CREATE TABLE t (id bigint, n int CHECK (n > 0), note text NOT NULL)");
    const std::string last = GENERATE("0,many,x", "0,-1,x", "0,1,", "0,1", "0,1,\xff");
    CAPTURE(last);
    const Failure failure = Load(csv_rows() + last).fail(db.options());
    CHECK(failure.code == ErrorCode::bad_row);
    CHECK(line_of(failure) == row_count + 2);
    CHECK(failure.reject.value_or(Reject{}).raw == last);
    CHECK(failure.report.rows_loaded == 0);
    check_untouched(db);
}

TEST_CASE("of several bad rows, the earliest is the one reported", "[postgres]") {
    Database db("CREATE TABLE t (id bigint, n int CHECK (n > 0), note text)");
    const Strings bad{"0,-1,x\n", "0,many,x\n", "0,1\n"};
    const std::size_t first = GENERATE(0U, 1U, 2U);
    const std::int64_t gap = GENERATE(3, 500);
    CAPTURE(bad[first], gap);
    std::string rows = csv_rows(1, 5000);
    for (std::size_t i = 0; i < 12; ++i) rows += bad[(first + i) % bad.size()] + csv_rows(1, gap);
    CHECK(line_of(Load(rows).fail(db.options())) == 5002);
    check_untouched(db);
}

TEST_CASE("a killed backend fails a load that may not retry, and leaves nothing", "[postgres][recovery]") {
    Database db(plain_table);
    Load load;
    Run run = load.start(db.options(), {.parallel = 4, .retry_count = 0}, true);
    kill_one_loader(db);
    load.gate.open();
    CHECK(failure_of(run).code == ErrorCode::transient);
    check_untouched(db);
}

TEST_CASE("a load that is retried after a killed backend has each row once", "[postgres][recovery]") {
    Database db(GENERATE(plain_table, keyed_table));
    const std::uint64_t commit_every = GENERATE(0U, 1500U);
    CAPTURE(commit_every);
    Load load;
    Run run = load.start(db.options(), {.parallel = 4, .commit_every = commit_every}, true);
    db.query("SELECT pg_terminate_backend(pid) " + db.loaders());
    load.gate.open();
    CHECK(finish(run).rows_loaded == row_count);
    check_whole(db);
}

TEST_CASE("an ALTER TABLE that comes while the slots begin does not hang the load", "[postgres][ddl]") {
    Database db(plain_table);
    Session other = db.connect();
    PostgresOptions options = db.options();
    options.trace_level = 3;
    const TempFile file(".csv", std::string(header) + csv_rows());
    Gate first_slot_began;
    Graph graph({.log = [&](LogLevel, std::string_view message) {
        if (contains(message, "stream 1: began")) first_slot_began.pass();
    }});
    graph.from(read_inputs_in_ranges(file_inputs({file.path()}), {}, 16 << 10)).to(postgres(options), {.parallel = 4});
    Run run = graph.start();
    CHECK(eventually([&] { return first_slot_began.is_reached(); }));
    other.send("ALTER TABLE t ALTER COLUMN n TYPE float4");
    CHECK(someone_waits_for(db, "AccessExclusiveLock"));
    first_slot_began.open();
    CHECK(finish(run).slots == 4);
    other.wait();
    check_whole(db);
}

TEST_CASE("an ALTER TABLE during a load neither hangs it nor makes it misread", "[postgres][ddl]") {
    Database db(plain_table);
    const std::uint64_t commit_every = GENERATE(0U, 1500U);
    CAPTURE(commit_every);
    Session other = db.connect();
    Load load;
    Run run = load.start(db.options(), {.parallel = 4, .commit_every = commit_every}, true);
    other.send("ALTER TABLE t ALTER COLUMN n TYPE float4");
    if (commit_every == 0) CHECK(someone_waits_for(db, "AccessExclusiveLock"));
    load.gate.open();
    CHECK(finish(run).rows_loaded == row_count);
    other.wait();
    check_whole(db);
}

TEST_CASE("a column whose type changes between two transactions is not misread", "[postgres][ddl]") {
    Database db("CREATE TABLE t (n int)");
    Writer writer({{"n", GENERATE(Kind::text, Kind::int32)}});
    Graph graph;
    graph.from(writer.source()).to(postgres(db.options()), {.parallel = 1});
    Run run = graph.start();
    for (const std::string type : {"float4", "int8", "text"}) {
        writer.write({42});
        writer.flush();
        db.query("SET lock_timeout = '60s'; ALTER TABLE t ALTER COLUMN n TYPE " + type);
    }
    writer.write({42});
    writer.close();
    finish(run);
    CHECK(db.query("SELECT n FROM t") == Strings(4, "42"));
}

TEST_CASE("a flush gives up every lock, also in slots that took no rows", "[postgres][ddl]") {
    Database db("CREATE TABLE t (n int)");
    Writer writer({{"n", Kind::int32}});
    Graph graph;
    graph.from(writer.source()).to(postgres(db.options()), {.parallel = 4});
    Run run = graph.start();
    writer.write({42});
    writer.flush();
    CHECK(db.comes_true("NOT EXISTS (SELECT FROM pg_locks WHERE relation = 't'::regclass)"));
}

TEST_CASE("a load goes on with the connections that the server has free", "[postgres]") {
    Database db(plain_table);
    db.query(fmt::format(
        "CREATE ROLE {0} LOGIN CONNECTION LIMIT 2; GRANT USAGE ON SCHEMA {0} TO {0}; GRANT INSERT ON t TO {0}",
        db.schema()));
    PostgresOptions options = db.options();
    options.db += " user=" + db.schema();
    Load load;
    CHECK(load.succeed(options, {.parallel = 6}).slots <= 2);
    CHECK(load.messages.count("of 6 slots") == 1);
    check_whole(db);
}

TEST_CASE("cancelling a load leaves the table as it was", "[postgres]") {
    Database db(plain_table);
    Load load;
    Run run = load.start(db.options(), {.parallel = 4}, true);
    run.cancel();
    load.gate.open();
    CHECK(failure_of(run).code == ErrorCode::cancelled);
    check_untouched(db);
}

TEST_CASE("a load that waits for a lock can be cancelled, or time out", "[postgres]") {
    // The first blocks the slots as they begin, and the second as they write.
    const std::string obstacle = GENERATE("LOCK TABLE t", "INSERT INTO t VALUES (9000)");
    const bool timed = GENERATE(false, true);
    CAPTURE(obstacle, timed);
    Database db(keyed_table);
    Session other = db.connect();
    other.query("BEGIN; " + obstacle);
    PostgresOptions options = db.options();
    if (timed) options.timeout = 500ms;
    Load load;
    Run run = load.start(options, {.parallel = 4, .retry_count = 0});
    if (!timed) {
        CHECK(db.comes_true("EXISTS (SELECT " + db.loaders() + " AND wait_event_type = 'Lock')"));
        run.cancel();
    }
    CHECK(failure_of(run).code == (timed ? ErrorCode::transient : ErrorCode::cancelled));
    CHECK(db.comes_true("NOT EXISTS (SELECT " + db.loaders() + ')'));
    other.query("ROLLBACK");
    check_untouched(db);
}

TEST_CASE("a cancelled load leaves no backend waiting in the middle of a COPY", "[postgres]") {
    Database db("CREATE TABLE t (id bigint PRIMARY KEY)");
    Session other = db.connect();
    other.query("BEGIN; INSERT INTO t VALUES (1)");
    Writer writer({{"id", Kind::int64}}, {.batch_rows = 10'000});
    Graph graph;
    graph.from(writer.source()).to(postgres(db.options()), {.parallel = 1});
    Run run = graph.start();
    // Enough to be sent, and little enough for the socket to hold, so that the client itself does not wait.
    writer.write(id_batch(1, 10'000));
    CHECK(db.comes_true("EXISTS (SELECT " + db.loaders() + " AND wait_event_type = 'Lock')"));
    run.cancel();
    CHECK(failure_of(run).code == ErrorCode::cancelled);
    check_untouched(db);
}

TEST_CASE("init and finalize SQL run once, even across a retry", "[postgres]") {
    Database db("CREATE TABLE steps (n serial, what text)");
    PostgresOptions options = db.options();
    options.init_sql = std::string(plain_table) + "INSERT INTO steps (what) VALUES ('init')";
    options.finalize_sql = "INSERT INTO steps (what) SELECT 'saw ' || count(*) FROM t";
    SECTION("a load that succeeds") {
        Load load;
        Run run = load.start(options, {.parallel = 4}, true);
        kill_one_loader(db);
        load.gate.open();
        CHECK(finish(run).retries == 1);
        CHECK(db.query("SELECT what FROM steps ORDER BY n") == Strings{"init", fmt::format("saw {}", row_count)});
    }
    SECTION("a load that fails") {
        Load(csv_rows() + "bad,,\n").fail(options);
        CHECK(db.query("SELECT what FROM steps") == Strings{"init"});
    }
}

TEST_CASE("fields go to columns by name, by rename or by position", "[postgres]") {
    Database db("CREATE TABLE t (a int NOT NULL, b text DEFAULT 'default')");
    PostgresOptions options = db.options();
    const auto loaded = [&](const Schema& schema) {
        Graph graph;
        graph.from(read_batches({batch_of(schema, {{"1", "2"}})})).to(postgres(options));
        graph.run();
        return db.value("DELETE FROM t RETURNING a, b");
    };
    CHECK(loaded({{"B"}, {"a"}}) == "2|1");
    CHECK(loaded({{"x"}, {"y"}}) == "1|2");
    CHECK(loaded({{"ignored"}, {"a"}}) == "2|default");
    CHECK(contains(failure_of([&] { loaded({{"b"}, {"y"}}); }).message, "no field like the column a"));
    options.target.rename = {{"y", "a"}};
    CHECK(loaded({{"x"}, {"y"}}) == "2|default");
    CHECK(loaded({{"a"}, {"y"}}) == "2|default");
    CHECK(failure_of([&] { loaded({{"a"}, {"b"}}); }).code == ErrorCode::input);
}

TEST_CASE("rows for several targets commit together or not at all", "[postgres]") {
    Database db(std::string(plain_table) + "CREATE TABLE odd (key bigint CHECK (key > 0))");
    const bool bad = GENERATE(false, true);
    const TempFile file(".csv", std::string(header) + csv_rows() + (bad ? "-1,42,x\n" : ""));
    const auto sink = postgres(db.options());
    sink->add_target({.table = "odd", .rename = {{"id", "key"}}});
    CHECK_THROWS_AS(sink->add_target({.table = "odd"}), Error);
    Graph graph;
    graph.from(read_inputs_in_ranges(file_inputs({file.path()}), {}, 16 << 10))
        .then(to_target([](const Row& row) { return id_of(row) % 2 == 0 ? "t" : "odd"; }))
        .to(sink, {.parallel = 4});
    if (bad) {
        CHECK(line_of(failure_of(graph)) == row_count + 2);
    } else {
        graph.run();
    }
    CHECK(db.value("SELECT (SELECT count(*) FROM t WHERE id % 2 = 0), (SELECT count(*) FROM odd WHERE key % 2 = 1)") ==
          fmt::format("{0}|{0}", bad ? 0 : row_count / 2));
}

TEST_CASE("a target can be added while the graph runs", "[postgres]") {
    Database db("CREATE TABLE t (id bigint)");
    const auto sink = postgres(db.options());
    Writer writer({{"id", Kind::int64}});
    Graph graph;
    graph.from(writer.source()).to(sink);
    Run run = graph.start();
    writer.write({1});
    writer.flush();
    sink->add_target({.table = "later", .create = true});
    writer.write(id_batch(2, 2).with_target("later"));
    writer.flush();
    CHECK(db.query("SELECT id FROM t UNION ALL SELECT -id FROM later ORDER BY 1") == Strings{"-3", "-2", "1"});
    writer.write(id_batch(4, 1).with_target("unknown"));
    CHECK(contains(failure_of(run).message, "not a target"));
}

TEST_CASE("what a Writer has flushed is visible to other sessions, and stays after a failure", "[postgres][writer]") {
    Database db(keyed_table);
    Writer writer({{"id", Kind::int64}, {"n", Kind::int32}, {"note"}}, {.batch_rows = 500});
    Graph graph;
    graph.from(writer.source()).to(postgres(db.options()), {.parallel = 3});
    Run run = graph.start();
    {
        std::vector<std::jthread> threads;
        for (const std::int64_t first : ids_to(4)) {
            threads.emplace_back([&, first] {
                for (std::int64_t id = first; id <= row_count; id += 4)
                    writer.write({id, 42, fmt::format("the row with the number {}", id)});
            });
        }
    }
    CHECK(db.value("SELECT count(*) FROM t") == "0");
    writer.flush();
    check_whole(db);
    writer.write({1, 42, "again"});
    CHECK_THROWS_AS(writer.flush(), Error);
    const Failure failure = failure_of(run);
    CHECK(failure.sqlstate == "23505");
    CHECK(failure.report.rows_loaded == row_count);
    check_whole(db);
}

}  // namespace headrace::test
