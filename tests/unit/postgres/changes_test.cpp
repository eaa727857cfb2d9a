// The change mode and what programs build on, through the public API.

#include <stdexcept>

#include "database.hpp"

namespace headrace::test {
namespace {

using Op = Operation;

const Schema& id_and_name() {
    static const Schema schema{{"id", Kind::int64}, {"name", Kind::text}};
    return schema;
}

/// Hands out its chunks in order.
class Chunks final : public Source {
public:
    explicit Chunks(std::vector<Chunk> chunks) : chunks_(std::move(chunks)) {}
    [[nodiscard]] Schema schema() const override { return id_and_name(); }
    std::optional<Chunk> next(std::stop_token /*stop*/) override {
        return next_ < chunks_.size() ? std::optional(chunks_[next_++]) : std::nullopt;
    }

private:
    std::vector<Chunk> chunks_;
    std::size_t next_ = 0;
};

Graph applying(std::vector<Chunk> chunks, PostgresOptions options) {
    if (!options.changes) options.changes.emplace();
    Graph graph;
    graph.from(std::make_shared<Chunks>(std::move(chunks))).to(postgres(std::move(options)));
    return graph;
}

Batch changes(std::vector<Operation> operations, std::initializer_list<std::initializer_list<Value>> rows) {
    return batch_of(id_and_name(), rows).with_changes({.operations = std::move(operations)});
}

const std::string two_rows =
    "CREATE TABLE t (id bigint PRIMARY KEY, name text); INSERT INTO t VALUES (1, 'one'), (2, 'two')";

TEST_CASE("Changes have the result of applying them one by one") {
    Database db(two_rows);
    applying({changes({Op::insert, Op::update, Op::remove, Op::insert, Op::update, Op::remove},
                      {{3, "three"}, {1, "uno"}, {2, nullptr}, {2, "again"}, {4, "missing"}, {9, nullptr}})},
             db.options())
        .run();
    CHECK(db.query("TABLE t ORDER BY id") == Strings{"1|uno", "2|again", "3|three", "4|missing"});
}

TEST_CASE("A change with an old key moves its row, and keeps what is absent") {
    Database db(two_rows);
    ColumnBuilder names(Kind::text);
    names.append_absent();
    const Batch row(id_and_name(), {id_batch(7, 1).column(0), names.finish()});
    applying({row.with_changes({.operations = {Op::patch}, .old_key = id_batch(1, 1)})}, db.options()).run();
    CHECK(db.query("TABLE t ORDER BY id") == Strings{"2|two", "7|one"});
}

TEST_CASE("A patch that finds no row is bad, unless such are to be skipped") {
    Database db(two_rows);
    const Batch batch = changes({Op::patch, Op::patch}, {{1, "uno"}, {5, "five"}});
    Graph strict = applying({batch}, db.options());
    CHECK(failure_of(strict).reject.value_or(Reject{}).line == 2);
    CHECK(db.value("SELECT name FROM t WHERE id = 1") == "one");

    PostgresOptions options = db.options();
    options.changes = ChangeOptions{.skip_missing_rows = true};
    CHECK(applying({batch}, options).run().rows_skipped == 1);
    CHECK(db.query("TABLE t ORDER BY id") == Strings{"1|uno", "2|two"});
}

TEST_CASE("A program's position commits with its rows, or neither does") {
    Database db(two_rows + "; CREATE TABLE reached (at bigint CHECK (at < 10))");
    PostgresOptions options = db.options();
    options.store_positions = [](headrace::Database& transaction, std::span<const Checkpoint> checkpoints) {
        transaction.query("INSERT INTO reached VALUES ($1)", {std::to_string(checkpoints.back().offset)});
    };
    const auto removing = [](std::int64_t id, std::uint64_t offset) {
        Chunk chunk(changes({Op::remove}, {{id, nullptr}}));
        chunk.checkpoint = {.split = "only", .offset = offset};
        chunk.commit = true;
        return chunk;
    };
    applying({removing(1, 5)}, options).run();
    Graph refused = applying({removing(2, 10)}, options);
    CHECK(failure_of(refused).sqlstate == "23514");
    CHECK(db.query("SELECT id, at FROM t, reached") == Strings{"2|5"});
}

TEST_CASE("A Database binds values, describes tables and rolls back") {
    Database db("CREATE TABLE t (a numeric(7, 2), b varchar(5)[], PRIMARY KEY (b, a))");
    headrace::Database session({.db = db.options().db});
    const Strings odd{"a,\"b", "", "NULL"};
    CHECK(session.query("SELECT ($1::text[])[1], cardinality($1::text[]), NULL", {headrace::Database::array(odd)})
              .at(0)
              .cells() == std::vector<std::optional<std::string>>{"a,\"b", "3", std::nullopt});

    const TableDefinition table = session.describe("t").value_or(TableDefinition{});
    CHECK(table.primary_key == Strings{"b", "a"});
    CHECK(table.columns.at(0).type == Type(Kind::decimal, 2));
    CHECK(table.columns.at(1).type == Type::list_of(Kind::text));
    CHECK_FALSE(session.describe("nowhere"));

    CHECK_THROWS_AS(session.transaction([&] {
        session.execute("INSERT INTO t VALUES (1, '{}')");
        throw std::runtime_error("no");
    }),
                    std::runtime_error);
    CHECK(session.query("TABLE t").empty());
}

TEST_CASE("Migrations run once each, and a later format is refused") {
    Database db;
    headrace::Database session({.db = db.options().db});
    const std::string program = unique_name();
    const Strings steps{"CREATE TABLE steps (n int); INSERT INTO steps VALUES (1)", "INSERT INTO steps VALUES (2)"};
    session.migrate(program, {steps[0]});
    session.migrate(program, steps);
    session.migrate(program, steps);
    CHECK(db.query("TABLE steps ORDER BY n") == Strings{"1", "2"});
    CHECK(contains(failure_of([&] { session.migrate(program, {steps[0]}); }).message, "format 2"));
}

TEST_CASE("Rows in pieces are numbered by their piece") {
    ColumnBuilder pieces(Kind::bytes);
    for (const std::string_view piece : {"1,a\n2,b", "3", "4,\"d\ne\"\n"}) pieces.append_text(piece);
    const Chunk chunk = parse_pieces(pieces.finish(), {"id", "name"});
    const Batch& rows = chunk.batches.at(0);
    CHECK(shown(rows) == Strings{"1|a", "2|b", "4|d\ne"});
    CHECK(std::vector{rows.line(0), rows.line(1), rows.line(2)} == std::vector<std::uint64_t>{0, 0, 2});
    CHECK(chunk.rejects.at(0).line == 1);
}

TEST_CASE("A builder forgets the NULLs and gaps that it truncates") {
    ColumnBuilder builder(Kind::text);
    for (int row = 0; row < 9; ++row) builder.append_text("a");
    builder.append_null();
    builder.append_absent();
    builder.truncate(9);
    builder.append_text("b");
    builder.append_null();
    builder.append_absent();
    const Column column = builder.finish();
    CHECK(shown(column.slice(8, 4)) == Strings{"a", "b", "NULL", "ABSENT"});
    CHECK(std::vector{column.is_absent(9), column.is_absent(10), column.is_absent(11)} ==
          std::vector{false, false, true});
}

}  // namespace
}  // namespace headrace::test
