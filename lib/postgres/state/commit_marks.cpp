#include "postgres/state/commit_marks.hpp"

#include <fmt/format.h>

#include <random>

#include "postgres/state/request_keys.hpp"
#include "postgres/state/state_schema.hpp"

namespace headrace::pg {

std::optional<CommitMarks> CommitMarks::open(Connection& connection) {
    try {
        with_errors([&] {
            ensure_state_schema(connection);
            (void)forget_expired_keys(connection);
            connection.execute("EXPLAIN INSERT INTO headrace.request_keys DEFAULT VALUES");
        });
    } catch (const Error& error) {
        if (error.code() != ErrorCode::destination || !connection.roll_back()) throw;
        connection.endpoint().trace(1,
                                    "commits cannot be recorded in headrace.request_keys: " + error.failure().message);
        return std::nullopt;
    }
    std::random_device random;
    CommitMarks marks;
    marks.owner_ = fmt::format("(writer {:08x}{:08x}{:08x})", random(), random(), random());
    return marks;
}

void CommitMarks::put(Connection& connection, std::size_t slot, const std::string& transaction) const {
    // On a cluster an UPDATE would lock the table. Elsewhere, an expiry that changes once a day spares the index.
    const bool updates = !connection.is_mpp();
    connection.defer(fmt::format(
        "INSERT INTO headrace.request_keys VALUES ('{}', {}, {}, '', CURRENT_DATE + 8){}", owner_,
        quote_literal(updates ? std::to_string(slot) : transaction), quote_literal(transaction),
        updates
            ? " ON CONFLICT (target, key) DO UPDATE SET fingerprint = excluded.fingerprint, expires = excluded.expires"
            : ""));
}

bool CommitMarks::has(Connection& connection, const std::string& transaction) const {
    return !connection
                .query("SELECT FROM headrace.request_keys WHERE target = $1 AND fingerprint = $2",
                       {owner_, transaction})
                .empty();
}

void CommitMarks::remove(Connection& connection) const {
    connection.query("DELETE FROM headrace.request_keys WHERE target = $1", {owner_});
}

}  // namespace headrace::pg
