#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "headrace/postgres.hpp"
#include "postgres/client/connection.hpp"
#include "postgres/schema/constraints.hpp"
#include "postgres/send/row_list.hpp"

namespace headrace::pg {

/// Asks the server about a chunk's keys in one query, to find the rows whose parent is missing or whose key is taken.
/// No statement then has to fail, and leave dead rows behind.
///
/// It names only what the server is bound to refuse, and leaves every doubt to the BadRowSearch. It rests while the
/// rows are good, so that they do not pay for it. One slot uses it, for one transaction.
class KeyPrecheck {
public:
    struct Setup {
        const Table* table = nullptr;
        const Target* target = nullptr;
        bool checks_at_once = true;  ///< No constraint is deferred.
        bool starts_awake = false;
    };

    KeyPrecheck(Connection& connection, const Setup& setup)
        : connection_(&connection), setup_(setup), clean_chunks_(setup.starts_awake ? 0 : rests_after) {}

    [[nodiscard]] bool is_awake() const { return is_of_use_ && clean_chunks_ < rests_after; }
    /// The server has refused a key.
    void wake() { clean_chunks_ = 0; }

    struct Verdict {
        RowList passed{};
        /// Rows with the key of one that has passed. They are bad unless that one is, for some other reason.
        RowList repeated{};
        std::vector<Reject> rejects{};
    };
    /// The connection must be free.
    [[nodiscard]] Verdict check(const RowList& rows);

private:
    static constexpr std::size_t rests_after = 8;

    void read_keys();

    Connection* connection_;
    Setup setup_;
    std::size_t clean_chunks_;
    bool is_of_use_ = true;
    std::optional<std::vector<KeyConstraint>> keys_;  ///< Read at the first check.
};

}  // namespace headrace::pg
