#include "gateway/reading/column_order.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "headrace/field_mapper.hpp"

namespace headrace {
namespace {

struct Attributes {
    std::int64_t relation = 0;
    std::vector<TableInfo::Column> columns;
};

Attributes read_attributes(pg::Connection& connection, const std::string& sql_name, const GatewayTable& options) {
    Attributes found;
    std::vector<FieldMapper::Column> named;
    // pg_get_expr() would wait for the table's lock. Function 1574 is nextval().
    for (const pg::Record& row : connection.query(fmt::format(R"(
        SELECT attrelid, attnum, attname, pg_catalog.quote_ident(attname), {},
               {} OR (atthasdef AND atttypid IN (20, 21, 23) AND
                   (SELECT adbin::text LIKE '%:funcid 1574 %' FROM pg_catalog.pg_attrdef
                    WHERE adrelid = attrelid AND adnum = attnum))
        FROM pg_catalog.pg_attribute
        WHERE attrelid = pg_catalog.to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum)",
                                                              connection.since(120000, "attgenerated <> ''", "false"),
                                                              connection.since(100000, "attidentity <> ''", "false")),
                                                  {sql_name})) {
        found.relation = row.number(0);
        found.columns.push_back({.name = row.text(2),
                                 .sql_name = row.text(3),
                                 .type = {},
                                 .number = static_cast<int>(row.number(1)),
                                 .serial = options.exclude_serial && row.flag(5),
                                 .excluded = true});
        named.push_back({.name = row.text(2), .generated = row.flag(4)});
    }
    for (const std::size_t column : FieldMapper(std::move(named)).by_position(options.exclude_columns))
        found.columns[column].excluded = false;
    return found;
}

}  // namespace

std::vector<std::string> ColumnOrder::names_in(const ColumnOrder& now) const {
    const auto by_number = [&](const Entry& place) {
        return relation == now.relation ? std::ranges::find(now.fields, place.number, &Entry::number)
                                        : now.fields.end();
    };
    std::vector<std::string> names;
    for (const Entry& place : fields) {
        auto found = by_number(place);
        if (found == now.fields.end()) {
            found = std::ranges::find(now.fields, place.name, &Entry::name);
            // Another of its columns may have been given that name.
            const auto is_that = [&](const Entry& other) { return by_number(other) == found; };
            if (std::ranges::any_of(fields, is_that)) found = now.fields.end();
        }
        names.push_back(found != now.fields.end() ? found->name : "");
    }
    return names;
}

std::shared_ptr<const ColumnOrder> read_layout(pg::Connection& connection, const std::string& sql_name,
                                               const GatewayTable& options) {
    const Attributes found = read_attributes(connection, sql_name, options);
    if (found.columns.empty()) return nullptr;
    const auto layout = std::make_shared<ColumnOrder>();
    layout->relation = found.relation;
    for (const TableInfo::Column& column : found.columns) {
        if (!column.serial && !column.excluded)
            layout->fields.push_back({.number = column.number, .name = column.name});
    }
    return layout;
}

std::vector<TableInfo::Column> read_columns(pg::Connection& connection, const std::string& sql_name,
                                            const GatewayTable& options) {
    return read_attributes(connection, sql_name, options).columns;
}

}  // namespace headrace
