#include "postgres/load/expressions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "base/strings.hpp"
#include "postgres/client/citus_settings.hpp"
#include "postgres/encode/geometry.hpp"
#include "postgres/load/subqueries.hpp"
#include "postgres/target/new_table.hpp"
#include "postgres/target/shaping.hpp"

namespace headrace::pg {
namespace {

/// Stands for the column of a field that has none.
const TableColumn& text_column() {
    static const TableColumn column{.type = {.codec = Codec::text, .oid = 25, .base_name = "text"},
                                    .type_name = "text"};
    return column;
}

const TableColumn& bytes_column() {
    static const TableColumn column{.type = {.codec = Codec::bytea, .oid = 17, .base_name = "bytea"},
                                    .type_name = "bytea"};
    return column;
}

/// By the names that the SQL uses. A column's name outranks that of another column's field.
std::map<std::string, Binding> operands_of(const Mapping& mapping, const Target& target) {
    const std::set<std::string> used = names_in_sql(target);
    std::vector<const TableColumn*> columns(mapping.schema.size(), &text_column());
    for (std::size_t i = 0; i < columns.size(); ++i) {
        if (mapping.schema[i].type == Type(Kind::bytes)) columns[i] = &bytes_column();
    }
    std::map<std::string, Binding> operands;
    for (const std::vector<Binding>* bindings : {&mapping.replaced, &mapping.bindings}) {
        for (const Binding& binding : *bindings) {
            if (mapping.schema[binding.field].origin == Field::Origin::computed &&
                mapping.schema[binding.field].name != target.file_column)
                continue;
            columns[binding.field] = binding.column;
            if (used.contains(binding.column->name)) operands[binding.column->name] = binding;
        }
    }
    for (std::size_t i = 0; i < columns.size() && mapping.schema[i].origin != Field::Origin::computed; ++i) {
        for (const std::string& name : sql_names_of(mapping.schema[i])) {
            if (used.contains(name)) operands.try_emplace(name, Binding{.field = i, .column = columns[i]});
        }
    }
    return operands;
}

/// The server would take such a name for its own function, and say nothing.
void check_not_reserved(const std::string& name, const Target& target) {
    static constexpr std::array functions{"user",        "current_user",  "current_role", "session_user",
                                          "system_user", "current_date",  "current_time", "current_timestamp",
                                          "localtime",   "localtimestamp"};
    std::string sql = target.where;
    for (const auto& [column, each] : target.set) sql += each;
    if (std::ranges::find(functions, name) == functions.end() || sql.find(quote_name(name)) != std::string::npos)
        return;
    throw Error(ErrorCode::usage, fmt::format("{} is the name of a field, and a function of SQL", name),
                fmt::format("Write \"{}\", with the double quotes, for the field.", name));
}

std::string type_of_operand(const Mapping& mapping, const Binding& operand) {
    // The modifier gives a geometry that has no SRID the one with which it will be stored.
    const auto is_stored = [&](const Binding& binding) { return binding.field == operand.field; };
    if (operand.column->type.is_spatial() && std::ranges::any_of(mapping.bindings, is_stored))
        return operand.column->type_name;
    return operand.column == &text_column() ? sql_type_of(mapping.schema[operand.field].type)
                                            : operand.column->type.base_name;
}

/// A geometry that has no column reaches the SQL as bytes, from which a cast must get its coordinate system too.
Batch with_srids(const Batch& batch, const Mapping& operands) {
    std::vector<Column> columns = batch.columns();
    for (const auto& [field, column] : operands.bindings) {
        const ColumnRewrite rewrite =
            column == &bytes_column() ? with_srid(batch.schema()[field], {}) : ColumnRewrite();
        std::vector<ClientReject> none;
        if (rewrite.apply) columns[field] = rewrite.apply(columns[field], none);
    }
    return batch.with_columns(batch.schema(), std::move(columns));
}

}  // namespace

std::map<std::string, std::string> operand_types(const Mapping& mapping, const Target& target) {
    std::map<std::string, std::string> types;
    for (const auto& [name, operand] : operands_of(mapping, target)) types[name] = type_of_operand(mapping, operand);
    return types;
}

Expressions::Expressions(SinkState& sink, Connection& connection, const Mapping& mapping, const TargetState& target)
    : connection_(&connection), stops_at_first_(!sink.attempt().rejects_allowed) {
    Mapping sent{.table = mapping.table, .schema = mapping.schema};
    for (const auto& [name, operand] : operands_of(mapping, target.target)) {
        names_[name] = fmt::format("c{}::{}", sent.bindings.size(), type_of_operand(mapping, operand));
        sent.bindings.push_back(operand);
    }
    if (!sent.bindings.empty())
        converter_.emplace(std::move(sent), Target{.column_format = target.target.column_format}, sink.options(), true);
    // The sample of a later file need not show all of its keys.
    for (const auto& [name, type] : target.operand_types) {
        if (mapping.schema.match() == Match::by_name) names_.try_emplace(name, "NULL::" + type);
    }

    for (const auto& [name, value] : names_) check_not_reserved(name, target.target);

    // The values come back as text, which must lose nothing.
    connection.execute("SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 3");
    if (mapping.table->traits.is_beside_citus) share_settings_with_workers(connection);
    if ((has_condition_ = !target.target.where.empty())) {
        condition_ = enclosed(target.target.where);
        is_volatile(fmt::format("({} IS TRUE)", condition_), "`where`");
        condition_ = with_earlier_values(sink, connection, condition_, from_clause(nullptr, 2), target);
    }
    for (const auto& [name, sql] : target.target.set) {
        const TableColumn& column = *mapping.table->find(name);
        // A type that was guessed from the first rows must not round what later ones give.
        const bool is_guessed = target.guessed_types && target.target.column_type.empty();
        Term term{.name = name,
                  .column = column.name,
                  .sql = enclosed(sql) + (is_guessed ? "" : "::" + column.type.base_name)};
        const auto is_operand = [&](const std::string& word) { return names_.contains(word); };
        const bool varies = is_volatile(term.sql, "the SQL that `set` has for " + in_quotes(name));
        term.sql = with_earlier_values(sink, connection, term.sql, from_clause(nullptr, 2), target);
        if (varies || std::ranges::any_of(names_in_sql(sql), is_operand)) {
            per_row_.push_back(term);
            list_ += ", " + term.sql;
            continue;
        }
        ColumnBuilder one(Kind::text);
        one.append(sink.constant(target.sql_name + '.' + name, [&] {
            return connection.query_binary("SELECT " + term.sql, {}).at(0).cells().at(0);
        }));
        constants_[name] = one.finish();
    }
}

std::string Expressions::from_clause(const Converted* operands, std::size_t rows) const {
    std::string arrays = fmt::format("pg_catalog.generate_series(1, {}) AS headrace_row", rows);
    for (std::size_t i = 0; converter_ && i < converter_->mapping().bindings.size(); ++i) {
        const ColumnType& type = converter_->mapping().bindings[i].column->type;
        const bool is_binary =
            operands != nullptr && fits_binary_array(type) && operands->cells[i] && operands->cells[i]->unsure.empty();
        arrays += fmt::format(", {} AS c{}",
                              operands != nullptr ? unnested(type, i + 1, is_binary) : "NULL::" + type.base_name, i);
    }
    std::string names = "headrace_row";
    for (const auto& [name, value] : names_) names += fmt::format(", {} AS {}", value, quote_name(name));
    return fmt::format("FROM (SELECT {} FROM (SELECT {}) arrays OFFSET 0) input", names, arrays);
}

/// The planner tests a condition once, and not for each row, unless it reads the row or is volatile. A condition also
/// cannot hold an aggregate or a function that gives several rows.
bool Expressions::is_volatile(const std::string& sql, const std::string& what) {
    try {
        const std::vector<Record> plan = connection_->query_binary(
            fmt::format("EXPLAIN SELECT 1 {} WHERE {}::text IS NULL", from_clause(nullptr, 2), sql), {});
        return std::ranges::any_of(plan, [](const Record& line) { return trim(line.text(0)).starts_with("Filter:"); });
    } catch (const ServerError& error) {
        const std::string kind = error.sqlstate.substr(0, 2);
        if (kind != "42" && kind != "22" && kind != "0A") throw;
        std::string remedy;
        if (error.sqlstate == "42883")
            remedy = "A field that has no column is text, so it may need a cast, as in cents::int.";
        if (error.sqlstate == "42703") remedy = "SQL can name only the input's fields. Text needs single quotes.";
        const std::string why = error.message.substr(0, error.message.find(" in WHERE"));
        throw Error(Failure{.code = error.sqlstate == "42703" ? ErrorCode::input : ErrorCode::usage,
                            .message = fmt::format("{} is not valid: {}", what, printable(why, 500)),
                            .remedy = std::move(remedy),
                            .sqlstate = error.sqlstate});
    }
}

std::vector<Record> Expressions::ask(const Converted* operands, Rows rows, const std::string& list,
                                     const std::string& condition) {
    arrays_.clear();
    for (std::size_t i = 0; operands != nullptr && i < operands->columns.size(); ++i) {
        const ColumnType& type = operands->mapping->bindings[i].column->type;
        arrays_.add(type, fits_binary_array(type) && operands->cells[i] && operands->cells[i]->unsure.empty(),
                    rows.size(),
                    [&](std::size_t index) { return Cell{.rows = operands, .binding = i, .row = rows[index]}; });
    }
    connection_->defer("SAVEPOINT headrace_values");
    try {
        std::vector<Record> answer =
            connection_->query_binary(fmt::format("SELECT headrace_row{} {} WHERE {} ORDER BY 1", list,
                                                  from_clause(operands, rows.size()), condition),
                                      arrays_.parameters());
        connection_->defer("RELEASE headrace_values");
        return answer;
    } catch (const ServerError& error) {
        if (error.blames_row()) connection_->execute("ROLLBACK TO headrace_values; RELEASE headrace_values");
        throw;
    }
}

/// Empty if the condition or an operand is at fault.
std::string Expressions::failing_column(const Converted* operands, Rows row) {
    const auto fails = [&](const std::string& list) {
        try {
            (void)ask(operands, row, list, condition_);
            return false;
        } catch (const ServerError& error) {
            if (!error.blames_row()) throw;
            return true;
        }
    };
    if (fails({})) return {};
    const auto term = std::ranges::find_if(per_row_, [&](const Term& each) { return fails(", " + each.sql); });
    return term != per_row_.end() ? term->column : "";
}

void Expressions::search(const Batch& batch, const Converted* operands, Rows rows, std::vector<ColumnBuilder>& values,
                         Result& result) {
    if (rows.empty()) return;
    try {
        for (const Record& row : ask(operands, rows, list_, condition_)) {
            result.kept.push_back(rows[static_cast<std::size_t>(row.number(0)) - 1]);
            for (std::size_t i = 0; i < values.size(); ++i)
                row.is_null(i + 1) ? values[i].append_null() : values[i].append_text(*row.cells()[i + 1]);
        }
        return;
    } catch (const ServerError& error) {
        if (!error.blames_row()) throw;
        if (rows.size() == 1) {
            Reject reject = batch.reject(rows[0], error.reason(), failing_column(operands, rows));
            reject.sqlstate = error.sqlstate;
            result.refused.emplace(rows[0], std::move(reject));
            return;
        }
    }
    search(batch, operands, rows.first(rows.size() / 2), values, result);
    if (stops_at_first_ && !result.refused.empty() && result.refused.begin()->first <= rows[rows.size() / 2]) return;
    search(batch, operands, rows.subspan(rows.size() / 2), values, result);
}

Expressions::Result Expressions::evaluate(const Batch& batch, const Reading& reading) {
    Result result;
    std::vector<std::uint32_t> rows(batch.size());
    std::iota(rows.begin(), rows.end(), 0U);
    if (needs_server()) {
        std::optional<Converted> operands;
        if (converter_)
            result.refused = std::move(
                operands.emplace(converter_->convert(with_srids(batch, converter_->mapping()), reading, false))
                    .refused);
        std::erase_if(rows, [&](std::uint32_t row) { return result.refused.contains(row); });
        std::vector<ColumnBuilder> values;
        while (values.size() < per_row_.size()) values.emplace_back(Kind::text);
        search(batch, operands ? &*operands : nullptr, rows, values, result);
        for (std::size_t i = 0; i < values.size(); ++i) result.values[per_row_[i].name] = values[i].finish();
    } else {
        result.kept = std::move(rows);
    }
    const std::vector<std::uint32_t> first(result.kept.size());
    for (const auto& [name, one] : constants_) result.values[name] = one.take(first);
    return result;
}

}  // namespace headrace::pg
