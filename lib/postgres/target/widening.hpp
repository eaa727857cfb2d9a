#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "data/values/value_format.hpp"
#include "headrace/batch.hpp"
#include "postgres/client/connection.hpp"
#include "postgres/target/mapping.hpp"

namespace headrace::pg {

/// Widens the columns of a new table when a value comes that the types guessed from the first rows cannot hold.
///
/// ALTER TABLE would wait for the other slots' transactions. So if the input can be read again, the slots only look
/// through the rest of it, for all the columns that need widening; then the run rolls back, alters the table and starts
/// again. Otherwise there is one slot, which alters the table in its own transaction. Any thread may use it.
class Widening {
public:
    enum class Way { none, restart, in_place };

    /// Call before each attempt's slots are made. `has_earlier_rows` says that an earlier run loaded some.
    void begin(Way way, bool has_earlier_rows);
    [[nodiscard]] Way way() const { return way_; }

    /// Notes which columns the batch needs wider. Returns the rows that no column can be made to hold, in order.
    /// Without `only`, all columns are new.
    [[nodiscard]] std::map<std::uint32_t, Reject> examine(const Batch& batch, const Mapping& mapping,
                                                          const std::string& sql_name, const Target& target,
                                                          const PostgresOptions& options,
                                                          const std::set<std::string>* only);
    /// Whether some column must be widened before any more rows are sent.
    [[nodiscard]] bool is_due() const { return is_due_; }

    /// Alters the tables. With `may_roll_back`, a further attempt will make them anew, and must alter them again.
    void apply(Connection& connection, const DecisionLog& decided, bool may_roll_back = false);

private:
    using ColumnKey = std::pair<std::string, std::string>;  ///< A table's SQL name, and a column's name.
    struct Wider {
        Kind kind = Kind::text;
        std::string reason;
    };

    void examine_text(const Batch& batch, const Binding& binding, const ColumnKey& key, const ValueFormat& format,
                      std::map<std::uint32_t, Reject>& refused);
    [[nodiscard]] bool want(const ColumnKey& key, Kind kind, std::string reason);

    Way way_ = Way::none;
    std::atomic<bool> is_due_ = false;

    std::mutex mutex_;
    bool has_earlier_rows_ = false;
    std::map<ColumnKey, Wider> wanted_;
    /// Columns that have stored a value in another spelling than the input's, which a cast to text would not give back.
    std::set<ColumnKey> respelt_;
    std::set<ColumnKey> never_text_;  ///< Those of them whose rows have been committed.
};

/// Whether a new table's type for this field is a guess that a later value could prove too narrow.
[[nodiscard]] bool may_need_widening(const Field& field);

}  // namespace headrace::pg
