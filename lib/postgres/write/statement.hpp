#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "postgres/client/server_error.hpp"
#include "postgres/write/converter.hpp"

namespace headrace::pg {

/// A statement was refused.
struct Refusal : ServerError {
    explicit Refusal(ServerError error) : ServerError(std::move(error)) {}

    /// Which row the server had reached, counted from the last finish(). It is a bad row, but not always the first.
    std::optional<std::size_t> index;
    std::optional<std::size_t> binding;
};

/// A way of getting rows into one table. Both calls may throw Refusal, after which it starts afresh.
class Statement {
public:
    Statement() = default;
    Statement(const Statement&) = delete;
    Statement& operator=(const Statement&) = delete;
    virtual ~Statement() = default;

    /// Sends the rows, now or later.
    virtual void add(const Piece& piece) = 0;
    /// Waits for the server's verdict, and returns how many rows it took and dropped. The connection is then free.
    virtual std::uint64_t finish() = 0;
    /// About how many bytes of rows it may be holding back, which puts their refusal off.
    [[nodiscard]] virtual std::size_t lag_bytes() const { return 0; }
};

}  // namespace headrace::pg
