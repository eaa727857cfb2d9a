#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "postgres/load/expressions.hpp"

namespace headrace::pg {

/// Gives batches of one schema the fields that their target's options add, and drops the rows that `where` leaves out.
/// It serves one transaction.
class Shaper {
public:
    /// `pause` frees the connection for a query.
    Shaper(SinkState& sink, Connection& connection, const Mapping& mapping, const TargetState& target,
           std::function<void()> pause);

    struct Shaped {
        Batch batch{};  ///< With the mapping's schema.
        std::vector<Reject> rejects{};
        std::size_t skipped = 0;
    };
    [[nodiscard]] Shaped shape(const Batch& batch, const Reading& reading);

private:
    SinkState* sink_;
    Schema schema_;
    Schema operand_schema_;  ///< The same without the fields of `set`.
    std::function<void()> pause_;
    std::optional<Expressions> expressions_;
    /// For each expression that reads its own column's field, that field if the batches have it. Where that is absent,
    /// so is a NULL that the expression gives.
    std::map<std::string, std::optional<std::size_t>> own_fields_;
    bool has_shaped_ = false;
};

}  // namespace headrace::pg
