#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "formats/csv/delimited_parser.hpp"
#include "gateway/pending.hpp"
#include "postgres/encode/column_rewrite.hpp"
#include "postgres/target/mapping.hpp"

namespace headrace {

/// What rejects and errors call a request.
inline constexpr const char* request_name = "request";

/// The text of a field that gives the column its default: the value itself if that is a constant, and else the
/// expression. mxgate's SDK sends this text for a column that was not set.
[[nodiscard]] std::string default_field(const pg::TableColumn& column);

/// Reads rows whose fields go to certain columns by position. Several lanes use it at once.
class RowFormat {
public:
    RowFormat(const std::vector<const pg::TableColumn*>& columns, const Schema& schema, const Dialect& dialect,
              const GatewayTable& options);

    [[nodiscard]] const Dialect& dialect() const { return dialect_; }
    [[nodiscard]] std::shared_ptr<Buffer> buffer() const { return buffers_.take(); }
    [[nodiscard]] Chunk parse(const Range& range) const;

private:
    void restate(Batch& batch, std::vector<Reject>& rejects) const;

    Dialect dialect_;
    DelimitedParser parser_;
    BufferPool buffers_;
    std::map<std::size_t, std::string> default_expressions_;  ///< By field.
    pg::ColumnRewrite first_field_;
    Schema restated_;
};

/// A table as a transaction found it under its lock, and how requests are read for it. Any thread may use it.
class RequestSchema {
public:
    RequestSchema(std::shared_ptr<const pg::Table> table, std::shared_ptr<const ColumnOrder> layout,
                  const GatewayTable& options);

    [[nodiscard]] const std::shared_ptr<const pg::Table>& table() const { return table_; }
    [[nodiscard]] const std::shared_ptr<const ColumnOrder>& layout() const { return layout_; }
    [[nodiscard]] const Schema& expected() const { return expected_; }

    // These throw Refused.

    /// For a request whose fields have no names: they go to the columns that the table had at its arrival.
    [[nodiscard]] std::shared_ptr<const RowFormat> format_for(const Pending& pending) const;
    [[nodiscard]] std::shared_ptr<const RowFormat> format_for(const std::shared_ptr<const ColumnOrder>& layout,
                                                              const Dialect& dialect) const;
    /// Each field must have a column, unless `new_fields` says otherwise. Null if it is for the sink to judge.
    std::shared_ptr<const pg::Mapping> check(const Schema& schema) const;

private:
    [[nodiscard]] Dialect dialect_for(std::string_view rows, std::size_t width) const;
    [[nodiscard]] const std::shared_ptr<const ColumnOrder>& layout_for(const Pending& pending) const;

    std::shared_ptr<const pg::Table> table_;
    std::shared_ptr<const ColumnOrder> layout_;
    const GatewayTable* options_;
    Schema expected_;

    mutable std::mutex mutex_;
    mutable std::map<std::pair<std::shared_ptr<const ColumnOrder>, std::string>, std::shared_ptr<const RowFormat>>
        formats_;
    mutable std::shared_ptr<const pg::Mapping> checked_;
};

}  // namespace headrace
