#pragma once

#include <memory>

#include "postgres/client/connection.hpp"
#include "postgres/write/locality_sorter.hpp"
#include "postgres/write/statement.hpp"
#include "postgres/write/wire.hpp"

namespace headrace::pg {

/// Streams rows by COPY: in binary where every value is sure, and otherwise in text.
class CopyStatement final : public Statement {
public:
    enum class Order {
        unbroken,  ///< The input's, in one COPY if it can be.
        kept,
        any,
    };

    CopyStatement(Connection& connection, Order order) : connection_(&connection), order_(order) {}

    void add(const Piece& piece) override;
    std::uint64_t finish() override;
    [[nodiscard]] std::size_t lag_bytes() const override { return sorter_ ? sorter_->lag_bytes() : 0; }

private:
    struct Form {
        std::shared_ptr<const Mapping> mapping;
        ColumnList columns;
        bool binary = false;
        bool default_marker = false;
        bool operator==(const Form&) const = default;
    };

    void send(const Piece& piece, const Form& form);
    void drain();
    void release_held();
    void open(const Form& form);
    void close();
    [[noreturn]] void refuse(const ServerError& error);

    Connection* connection_;
    Order order_;
    std::optional<Form> open_;
    std::optional<LocalitySorter> sorter_;
    Buffer out_;
    std::size_t rows_before_ = 0;  ///< In earlier COPYs since the last finish().
    std::size_t rows_ = 0;
    std::uint64_t dropped_ = 0;
    std::size_t text_bytes_left_ = 0;
};

}  // namespace headrace::pg
