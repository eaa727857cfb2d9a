#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <string_view>

#include "base/sqlstate.hpp"
#include "headrace/error.hpp"

namespace headrace::pg {

/// What the server said when it refused a statement.
struct ServerError : std::exception {
    std::string sqlstate;
    std::string message;
    std::string detail;
    std::string context;
    std::string column;
    std::string constraint;
    std::string function;
    bool in_statement = false;  ///< It points at a place in the SQL.
    bool fatal = false;         ///< The session is over.
    /// The row that the statement had reached, once a writer has worked that out.
    std::optional<Reject> row;

    [[nodiscard]] const char* what() const noexcept override { return message.c_str(); }

    /// Makes an error that a coordinator has passed on read as it did on the server that raised it.
    void unwrap();
    /// The message and its detail, on one line.
    [[nodiscard]] std::string reason() const;
    /// Whether the statement could pass with other rows.
    [[nodiscard]] bool blames_row() const;
    /// As VACUUM, CREATE INDEX CONCURRENTLY and procedures that commit are refused inside a transaction.
    [[nodiscard]] bool needs_own_transactions() const { return sqlstate == "25001" || sqlstate == "2D000"; }
    /// From 0. An error in an array of the column's own type names the parameter, and one in a cast does not.
    [[nodiscard]] std::optional<std::size_t> parameter() const;
    [[nodiscard]] Error to_error() const;
};

[[nodiscard]] inline bool is_transient(std::string_view sqlstate) {
    return cause_of(sqlstate) == Cause::transient;
}

struct CopyPlace {
    std::uint64_t line = 0;  ///< From 1.
    std::string_view rest;   ///< What follows the number, which may name a column.
};

/// Reads "COPY t, line 7, column c", in any language that keeps this order.
[[nodiscard]] std::optional<CopyPlace> copy_place(const ServerError& error, std::string_view table);

/// Runs `call`, and lets only Error out of it.
template <class Call>
decltype(auto) with_errors(Call&& call) {
    try {
        return std::forward<Call>(call)();
    } catch (const ServerError& error) {
        throw error.to_error();
    }
}

}  // namespace headrace::pg
