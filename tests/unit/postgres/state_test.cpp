#include "database.hpp"
#include "postgres/client/server_error.hpp"
#include "postgres/state/migration.hpp"

namespace headrace::test {
namespace {

TEST_CASE("A schema of an earlier format gets just the later steps, or none if one fails") {
    Database db;
    const std::string& schema = db.schema();
    Strings steps{"CREATE TABLE " + schema + ".kept (a int); INSERT INTO " + schema + ".kept VALUES (1)"};
    const auto migrate = [&](const Strings& some) {
        pg::Connection connection(pg::Endpoint{.db = db.options().db});
        pg::with_errors([&] { pg::migrate_schema(connection, schema, some); });
    };
    migrate(steps);
    steps.push_back("ALTER TABLE " + schema + ".kept ADD b int DEFAULT 2");
    steps.emplace_back("SELECT 1 / 0");
    CHECK(failure_of([&] { migrate(steps); }).sqlstate == "22012");
    CHECK(db.query("TABLE kept") == Strings{"1"});

    steps.pop_back();
    migrate(steps);
    migrate(steps);
    CHECK(db.query("TABLE kept") == Strings{"1|2"});
    CHECK(contains(failure_of([&] { migrate({steps[0]}); }).message, "has format 2, and this release knows format 1"));
}

TEST_CASE("Revoking a lease ends the transaction of its holder, and no other") {
    Database db("CREATE TABLE t (id int)");
    headrace::Database holder({.db = db.options().db});
    headrace::Database heir({.db = db.options().db});
    const auto work = [&](const std::string& revoked) {
        holder.transaction([&] {
            holder.work_under_lease(db.schema());
            holder.execute("INSERT INTO t VALUES (1)");
            heir.revoke_leases({revoked});
            if (revoked == db.schema()) holder.execute("SELECT pg_sleep(60)");
        });
    };
    work("another");
    CHECK(failure_of([&] { work(db.schema()); }).code == ErrorCode::transient);
    CHECK(db.query("TABLE t") == Strings{"1"});
}

TEST_CASE("The field mapper prefers the closest name, and leaves columns out by the same rule") {
    const FieldMapper mapper({{"id", false, true}, {"first_name"}, {"Total", true}, {"note"}, {"NOTE"}});
    using enum FieldMapper::Closeness;
    CHECK(mapper.by_name("ID").value().closeness == other_case);
    CHECK(mapper.by_name("firstName").value().column == 1);
    CHECK(mapper.by_name("NOTE").value().column == 4);
    CHECK_FALSE(mapper.by_name("Note"));
    CHECK(mapper.by_position() == std::vector<std::size_t>{0, 1, 3, 4});
    CHECK(mapper.by_position({"First Name"}, true) == std::vector<std::size_t>{3, 4});
}

}  // namespace
}  // namespace headrace::test
