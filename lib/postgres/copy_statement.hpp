#pragma once

#include <memory>

#include "postgres/connection.hpp"
#include "postgres/statement.hpp"
#include "postgres/wire.hpp"

namespace headrace::pg {

/// Streams rows by COPY: in binary where every value is sure, and otherwise in text.
class CopyStatement final : public Statement {
public:
    /// With `unbroken`, it keeps to one COPY if it can.
    CopyStatement(Connection& connection, bool unbroken) : connection_(&connection), unbroken_(unbroken) {}

    void add(const Piece& piece) override;
    std::uint64_t finish() override;

private:
    struct Form {
        std::shared_ptr<const Mapping> mapping;
        ColumnList columns;
        bool binary = false;
        bool default_marker = false;
        bool operator==(const Form&) const = default;
    };

    void send(const Piece& piece, const Form& form);
    void open(const Form& form);
    void close();
    [[noreturn]] void refuse(const ServerError& error);

    Connection* connection_;
    bool unbroken_;
    std::optional<Form> open_;
    Buffer out_;
    std::size_t rows_before_ = 0;  ///< In earlier COPYs since the last finish().
    std::size_t rows_ = 0;
    std::uint64_t dropped_ = 0;
    std::size_t text_bytes_left_ = 0;
};

}  // namespace headrace::pg
