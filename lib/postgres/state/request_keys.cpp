#include "postgres/state/request_keys.hpp"

#include <fmt/format.h>

namespace headrace::pg {
namespace {

constexpr std::size_t forgotten_at_once = 5000;

}  // namespace

std::vector<RequestKey> find_keys(Connection& connection, const std::string& target,
                                  const std::vector<std::string>& keys) {
    std::vector<RequestKey> found;
    // Without ON CONFLICT an expired key cannot be replaced, so it holds until it is deleted.
    for (const Record& row : connection.query(R"(
        SELECT key, fingerprint, receipt FROM headrace.request_keys
        WHERE target = $1 AND key = ANY($2) AND ($3 OR expires > pg_catalog.clock_timestamp()))",
                                              {target, array_parameter(keys), connection.is_mpp() ? "t" : "f"})) {
        found.push_back({.key = row.text(0), .fingerprint = row.text(1), .receipt = row.text(2)});
    }
    return found;
}

bool store_keys(Connection& connection, const std::string& target, const std::vector<RequestKey>& keys,
                std::chrono::milliseconds lifetime) {
    std::vector<std::string> names;
    std::vector<std::string> fingerprints;
    std::vector<std::string> receipts;
    for (const RequestKey& key : keys) {
        names.push_back(key.key);
        fingerprints.push_back(key.fingerprint);
        receipts.push_back(key.receipt);
    }
    // In one order, so that two gateways with the same keys do not deadlock.
    const std::string insert = R"(
        INSERT INTO headrace.request_keys SELECT $1, *, pg_catalog.clock_timestamp() + $5 * interval '1 ms'
        FROM unnest($2::text[], $3::text[], $4::text[]) ORDER BY 2)";
    const std::vector<std::string> values{target, array_parameter(names), array_parameter(fingerprints),
                                          array_parameter(receipts), std::to_string(lifetime.count())};
    if (!connection.is_mpp()) {
        return connection
                   .query(insert + R"(
            ON CONFLICT (target, key) DO UPDATE
            SET fingerprint = excluded.fingerprint, receipt = excluded.receipt, expires = excluded.expires
            WHERE request_keys.expires <= pg_catalog.clock_timestamp() RETURNING true)",
                          values)
                   .size() == keys.size();
    }
    try {
        connection.query(insert, values);
    } catch (const ServerError& error) {
        if (error.sqlstate != "23505") throw;
        return false;
    }
    return true;
}

bool forget_expired_keys(Connection& connection) {
    if (connection.is_mpp()) {
        // A DELETE locks the whole table, so it is worth looking first.
        constexpr std::string_view expired = "FROM headrace.request_keys WHERE expires < now()";
        if (!connection.query(fmt::format("SELECT true {} LIMIT 1", expired)).empty())
            connection.execute(fmt::format("DELETE {}", expired));
        return false;
    }
    return connection
               .query(R"(
        DELETE FROM headrace.request_keys WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM headrace.request_keys WHERE expires < now() LIMIT $1 FOR UPDATE SKIP LOCKED))
        RETURNING true)",
                      {std::to_string(forgotten_at_once)})
               .size() == forgotten_at_once;
}

}  // namespace headrace::pg
