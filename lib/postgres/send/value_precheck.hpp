#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <utility>

#include "postgres/client/connection.hpp"
#include "postgres/write/statement.hpp"

namespace headrace::pg {

/// Asks the server about the values that the client is not sure of, all in one query, and refuses the rows of those
/// that are invalid. The rest of the batch can then go in binary, and no statement has to fail.
class ValuePrecheck {
public:
    /// `pause` frees the connection.
    ValuePrecheck(Connection& connection, std::function<void()> pause)
        : connection_(&connection), pause_(std::move(pause)) {}

    /// Whether to show it these rows. Never before PostgreSQL 16, which added the means to ask.
    [[nodiscard]] bool wants(const Converted& rows);
    void apply(std::span<Converted> batches);

private:
    using Question = std::pair<std::string, std::string>;  ///< A type and a text.
    void ask(const std::vector<Question>& questions);

    Connection* connection_;
    std::function<void()> pause_;
    /// Bad input tends to repeat itself. No refusal means valid.
    std::map<Question, std::optional<ServerError>> answers_;
    std::size_t batches_to_pass_ = 0;
};

}  // namespace headrace::pg
