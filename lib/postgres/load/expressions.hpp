#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "postgres/load/sink_state.hpp"
#include "postgres/write/arrays.hpp"
#include "postgres/write/converter.hpp"

namespace headrace::pg {

/// The SQL types of the fields that a target's `set` and `where` name, by those names.
[[nodiscard]] std::map<std::string, std::string> operand_types(const Mapping& mapping, const Target& target);

/// Has the server evaluate a target's `set` and `where`, for batches of one schema, in the open transaction.
///
/// Only the fields that the SQL names are sent, as arrays, and the values come back as text. The rows then take the
/// same way as any others, so every mode of loading and the search for bad rows work as they do without it. A constant
/// is asked for once in a run. The connection must be free for each call that may use it.
class Expressions {
public:
    Expressions(SinkState& sink, Connection& connection, const Mapping& mapping, const TargetState& target);

    [[nodiscard]] bool needs_server() const { return !per_row_.empty() || has_condition_; }

    struct Result {
        std::vector<std::uint32_t> kept{};       ///< The rows that meet the condition and are not rejected.
        std::map<std::string, Column> values{};  ///< For those, by the names in `set`.
        std::map<std::uint32_t, Reject> refused{};
    };
    /// The batch must have the mapping's fields, but for those of `set`.
    [[nodiscard]] Result evaluate(const Batch& batch, const Reading& reading);

private:
    struct Term {
        std::string name{};  ///< In `set`.
        std::string column{};
        std::string sql{};
    };
    using Rows = std::span<const std::uint32_t>;

    [[nodiscard]] std::string from_clause(const Converted* operands, std::size_t rows) const;
    /// Throws if the SQL is not valid. Returns whether it could give each row another value by itself.
    bool is_volatile(const std::string& sql, const std::string& what);
    [[nodiscard]] std::vector<Record> ask(const Converted* operands, Rows rows, const std::string& list,
                                          const std::string& condition);
    void search(const Batch& batch, const Converted* operands, Rows rows, std::vector<ColumnBuilder>& values,
                Result& result);
    [[nodiscard]] std::string failing_column(const Converted* operands, Rows row);

    Connection* connection_;
    bool stops_at_first_;                 ///< The first bad row ends the load.
    std::optional<Converter> converter_;  ///< Of the operands. Nothing if there are none.
    /// For each name that the SQL may use, its value in terms of the operands.
    std::map<std::string, std::string> names_;
    std::string condition_ = "true";
    bool has_condition_ = false;
    std::vector<Term> per_row_;
    std::string list_;                         ///< Those, for a SELECT.
    std::map<std::string, Column> constants_;  ///< Each has one row.
    Arrays arrays_;
};

}  // namespace headrace::pg
