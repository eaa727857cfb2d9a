#include "postgres/changes/change_query.hpp"

#include <fmt/format.h>

namespace headrace::pg {

ChangeQuery::ChangeQuery(Connection& connection, Arrays& arrays, const ChangeTable& table, std::size_t rows)
    : connection_(&connection), arrays_(&arrays), table_(&table), rows_(rows) {
    arrays.clear();
}

std::string ChangeQuery::name(const std::string& expression, std::optional<std::size_t> column) {
    columns_.push_back(column);
    inputs_ += fmt::format("{}{} AS c{}", inputs_.empty() ? "" : ", ", expression, columns_.size());
    return fmt::format("fresh.c{}", columns_.size());
}

std::string ChangeQuery::add_bytes(std::string_view elements, std::size_t width) {
    return name(fmt::format("pg_catalog.unnest(${}::bytea[])", arrays_->add_bytes(elements, width)), {});
}

std::string ChangeQuery::as_stored(const std::string& value, std::size_t column) const {
    const TableColumn& declared = table_->column(column);
    const ColumnType& type = declared.type;
    const bool rounds = type.modifier >= 0 && (type.is(Codec::numeric) || type.is(Codec::time) || type.is_timestamp());
    return rounds ? fmt::format("{}::{}::{}", value, declared.type_name, type.base_name) : value;
}

std::string ChangeQuery::value_in(std::string_view row, std::size_t column) const {
    const TableColumn& declared = table_->column(column);
    return fmt::format("{}.{}::{}", row, quote_name(declared.name), declared.type.base_name);
}

std::string ChangeQuery::equal(std::size_t column, const std::string& value, bool nulls) const {
    return table_->column(column).type.equal(value_in("stored", column), value, nulls);
}

std::string ChangeQuery::stored() const {
    return table_->relation() + " AS stored";
}

std::string ChangeQuery::fresh() const {
    return fmt::format("(SELECT {}, pg_catalog.generate_series(1, {}) AS place) fresh", inputs_, rows_);
}

void ChangeQuery::blame_column(ServerError& error) const {
    const std::optional<std::size_t> parameter = error.parameter();
    if (error.column.empty() && parameter && *parameter < columns_.size() && columns_[*parameter])
        error.column = table_->column(*columns_[*parameter]).name;
}

std::uint64_t ChangeQuery::execute(const std::string& sql) {
    try {
        return connection_->execute_binary(sql, arrays_->parameters());
    } catch (ServerError& error) {
        blame_column(error);
        throw;
    }
}

std::string ChangeQuery::select(const std::string& sql) {
    try {
        return connection_->query_binary(sql, arrays_->parameters()).at(0).text(0);
    } catch (ServerError& error) {
        blame_column(error);
        throw;
    }
}

}  // namespace headrace::pg
