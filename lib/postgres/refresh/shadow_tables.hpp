#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "postgres/load/sink_state.hpp"
#include "postgres/refresh/shadow_sql.hpp"

namespace headrace::pg {

/// One set of shadows for a table and its partitions, up to the point where they are ready to take its place.
/// Nobody else uses them, so each step commits by itself. One thread at a time may call what is not const.
class ShadowTables {
public:
    /// `guard` is a transaction that outlasts them, and marks them as in use.
    ShadowTables(SinkState& sink, Connection& guard, const Table& live);

    [[nodiscard]] std::int32_t number() const { return number_; }
    /// The shadow of the target itself.
    [[nodiscard]] const std::string& sql_name() const { return nodes_.front().shadow; }
    /// The SQL names of the live tables that hold rows.
    [[nodiscard]] std::vector<std::string> live_leaves() const;
    [[nodiscard]] ShadowSql sql(Connection& connection) const;
    /// A message of the server's, with the names that users know.
    [[nodiscard]] std::string with_live_names(std::string message) const;

    /// Makes them in the open transaction. With `checks_rows`, they get every index and foreign key that could refuse a
    /// row.
    void create(Connection& connection, bool checks_rows);
    [[nodiscard]] bool checks_rows() const { return checks_rows_; }

    // These need a connection with no transaction open.

    /// Forgets the partitions whose shadows have no rows, which thus stay as they are.
    void keep_filled(Connection& connection);
    /// Takes over the rows of other shadows, frozen, so that even the oldest snapshot sees them.
    void copy_frozen(const ShadowTables& from, Connection& reader, Connection& writer);
    /// Builds the missing indexes side by side, and analyzes.
    void build(Connection& connection);

private:
    struct Node {
        std::string oid;
        std::string live;
        std::string shadow;
        bool is_leaf = false;
    };

    void begin(Connection& connection) const;

    SinkState* sink_;
    std::int32_t number_;
    std::vector<Node> nodes_;
    std::map<std::string, std::string> live_names_;  ///< Of tables and indexes, by the names of their shadows.
    bool checks_rows_ = false;
};

/// Of the shadows that have the same owner as the table `target`, drops those that no load is using, and those with the
/// numbers in `own`, as far as this role may and no long wait is needed. The connection has no transaction open.
void drop_unused_shadows(Connection& connection, const std::string& target, const std::vector<std::int32_t>& own);

}  // namespace headrace::pg
