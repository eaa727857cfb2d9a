#include "postgres/target/mapping.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <set>

#include "base/names.hpp"
#include "base/strings.hpp"
#include "postgres/target/key.hpp"
#include "postgres/target/mapping_by_position.hpp"
#include "postgres/target/new_table.hpp"

namespace headrace::pg {
namespace {

template <class Names>
std::string listed(const Names& names) {
    return printable(fmt::format("{}", fmt::join(names, ", ")), 300);
}

std::string field_names(const Schema& schema) {
    std::vector<std::string> names;
    for (const Field& field : schema.fields()) names.push_back(field.name);
    return listed(names);
}

const TableColumn& column_named(const Table& table, const std::string& name, std::string_view option) {
    if (const TableColumn* column = table.find(name)) return *column;
    throw Error(ErrorCode::destination, fmt::format("`{}` names the column {}, but the table has: {}", option,
                                                    in_quotes(name), listed(column_order(table))));
}

/// For each field, its column or null.
std::vector<const TableColumn*> match_names(const Schema& schema, const std::vector<FieldName>& names,
                                            const Table& table) {
    std::vector<const TableColumn*> columns(names.size());
    std::map<const TableColumn*, std::pair<int, std::size_t>> claims;
    for (std::size_t i = 0; i < names.size(); ++i) {
        const FieldName& field = names[i];
        if (field.is_skipped) continue;
        std::optional<FieldMapper::Found> found = table.mapper.by_name(field.distinct);
        if (!found || found->closeness != FieldMapper::Closeness::exact) found = table.mapper.by_name(field.name);
        if (!found && !field.is_renamed) continue;
        const TableColumn* column =
            field.is_renamed ? &column_named(table, field.name, "rename") : &table.columns[found->column];
        // A rename outranks any likeness of names.
        const int rank = field.is_renamed ? std::numeric_limits<int>::max() : static_cast<int>(found->closeness);
        const auto [claim, is_first] = claims.try_emplace(column, rank, i);
        if (!is_first && claim->second.first == rank) {
            throw Error(ErrorCode::input,
                        fmt::format("fields {} and {} both go to the column {}", claim->second.second + 1, i + 1,
                                    in_quotes(column->name)),
                        field.is_renamed
                            ? "Rename only one of them to it."
                            : fmt::format("Give one of them another name, or leave the second out with `skip` {}.",
                                          in_quotes(field.distinct == field.name ? schema[i].name : field.distinct)));
        }
        if (rank > claim->second.first) claim->second = {rank, i};
    }
    for (const auto& [column, claim] : claims) columns[claim.second] = column;
    return columns;
}

std::vector<const TableColumn*> match_positions(Mapping& mapping, const std::vector<FieldName>& names,
                                                const std::vector<std::string>& order, Doubts doubts) {
    std::vector<Field> kept;
    for (std::size_t i = 0; i < names.size(); ++i) {
        if (!names[i].is_skipped) kept.push_back(mapping.schema[i]);
    }
    const Schema fields(std::move(kept), mapping.schema.match());
    std::vector<const TableColumn*> columns = columns_by_position(fields, *mapping.table, order, doubts);
    if (fields.match() != Match::by_position) {
        mapping.warnings.push_back(fmt::format(
            "none of the names {} is a column's, so fields go to columns by position", field_names(fields)));
    }
    std::vector<std::string> unfilled = order;
    for (const TableColumn* column : columns) std::erase(unfilled, column->name);
    if (!unfilled.empty()) {
        mapping.warnings.push_back(fmt::format("rows have {} fields, so these columns take their defaults: {}",
                                               fields.size(), listed(unfilled)));
    }
    for (std::size_t i = 0; i < names.size(); ++i) {
        if (names[i].is_skipped) columns.insert(columns.begin() + static_cast<std::ptrdiff_t>(i), nullptr);
    }
    return columns;
}

/// A field that is left over while a column gets nothing is what a misspelt or renamed field looks like.
void check_left_over(const Mapping& mapping, const std::vector<std::size_t>& left_over) {
    constexpr std::size_t most_named = 20;
    std::vector<const TableColumn*> unfilled;
    for (const TableColumn& column : mapping.table->columns) {
        if (left_over.empty()) return;
        const bool is_bound = std::ranges::find(mapping.bindings, &column, &Binding::column) != mapping.bindings.end();
        if (!column.has_default && !column.generated && !is_bound) unfilled.push_back(&column);
    }
    if (unfilled.empty() || mapping.bindings.empty()) return;
    std::vector<std::string> fields;
    std::vector<std::string> columns;
    for (const std::size_t field : left_over) fields.push_back(mapping.schema[field].name);
    for (const TableColumn* column : unfilled) columns.push_back(column->name);
    const std::string message =
        fmt::format("no column is named like the field{} {}, and no field like the column{} {}",
                    fields.size() > 1 ? "s" : "", listed(fields), columns.size() > 1 ? "s" : "", listed(columns));

    fields.resize(std::min(fields.size(), most_named));
    std::string skips;
    for (const std::string& field : fields) skips += fmt::format(" `skip` {}", in_quotes(field));
    // The likeliest pair is named first, and then each other pair that is at all alike.
    std::string renames;
    while (!fields.empty() && !columns.empty()) {
        std::tuple<double, std::size_t, std::size_t> best(-1, 0, 0);
        for (std::size_t f = 0; f < fields.size(); ++f) {
            for (std::size_t c = 0; c < columns.size(); ++c) {
                if (const double likeness = name_likeness(fields[f], columns[c]); likeness > std::get<0>(best))
                    best = {likeness, f, c};
            }
        }
        const auto [likeness, f, c] = best;
        if (!renames.empty() && likeness < 0.5 && fields.size() + columns.size() > 2) break;
        renames += fmt::format(" `rename` \"{}={}\"", printable(fields[f], 100), printable(columns[c], 100));
        fields.erase(fields.begin() + static_cast<std::ptrdiff_t>(f));
        columns.erase(columns.begin() + static_cast<std::ptrdiff_t>(c));
    }
    throw Error(ErrorCode::input, message,
                fmt::format("If they are the same, use{}. To leave the data out, use{}.", renames, skips));
}

void check_new_field(const std::string& name, const Table& table, NewFields rule) {
    if (rule == NewFields::ignored) return;
    if (rule == NewFields::refused) {
        throw Error(ErrorCode::input, fmt::format("the field {} has no column; the table has: {}", in_quotes(name),
                                                  fmt::join(column_order(table), ", ")));
    }
    throw Error(
        ErrorCode::input,
        fmt::format("the field {} was not among the first rows, from which the table was made", in_quotes(name)),
        fmt::format("Make the table yourself, with every column, or leave the field out with `skip` {}.",
                    in_quotes(name)));
}

/// An option for a column that there is not is a typing error, which must not pass unseen.
void check_column_options(const Mapping& mapping, const std::map<std::string, std::string>& by_column,
                          std::string_view option) {
    for (const auto& [name, value] : by_column) {
        if (!mapping.schema.find(name)) (void)column_named(*mapping.table, name, option);
    }
}

void check_columns(const Mapping& mapping, const Target& target) {
    const Table& table = *mapping.table;
    if (mapping.bindings.empty()) {
        throw Error(ErrorCode::input,
                    fmt::format("none of the fields ({}) is named like a column ({})", field_names(mapping.schema),
                                listed(column_order(table))),
                    "Say which field goes where with `rename`.");
    }
    for (const Binding& binding : mapping.bindings) {
        if (binding.column->may_insert) continue;
        const bool any = std::ranges::any_of(table.columns, &TableColumn::may_insert);
        throw Error(Failure{.code = ErrorCode::destination,
                            .message = "permission denied: this role has no INSERT privilege on " +
                                       (any ? "the column " + in_quotes(binding.column->name) : "the table"),
                            .sqlstate = "42501"});
    }
    for (const std::string& key : target.upsert_key) {
        const TableColumn& column = column_named(table, key, "upsert_key");
        if (!column.generated && !mapping.binding_of(column.name)) {
            throw Error(ErrorCode::input, fmt::format("no field goes to the key column {}", in_quotes(column.name)),
                        "Name its field with `rename`.");
        }
    }
    if (!target.newest_by.empty() && !mapping.binding_of(column_named(table, target.newest_by, "newest_by").name)) {
        throw Error(ErrorCode::input,
                    fmt::format("no field goes to the column {}, which `newest_by` names", in_quotes(target.newest_by)),
                    "Name its field with `rename`.");
    }
    // An upsert may be meant only to update, and a trigger may fill the column in.
    if ((!target.upsert_key.empty() && (upserts(target) || target.mode == LoadMode::sync)) || table.traits.has_triggers)
        return;
    for (const TableColumn& column : table.columns) {
        if (!column.required() || mapping.binding_of(column.name)) continue;
        throw Error(
            ErrorCode::input,
            fmt::format("no field goes to the column {}, which is NOT NULL and has no default", in_quotes(column.name)),
            "Add the field, name it with `rename`, or give the column a default.");
    }
}

}  // namespace

std::optional<std::size_t> Mapping::binding_of(std::string_view column) const {
    const auto found = std::ranges::find(bindings, table->find(column), &Binding::column);
    return found != bindings.end() ? std::optional(static_cast<std::size_t>(found - bindings.begin())) : std::nullopt;
}

std::vector<std::string> column_order(const Table& table) {
    std::vector<std::string> names;
    for (const std::size_t column : table.mapper.by_position()) names.push_back(table.columns[column].name);
    return names;
}

std::vector<FieldName> names_for_columns(const Schema& schema, const Target& target) {
    std::vector<std::string> own;
    for (const Field& field : schema.fields()) own.push_back(field.name);
    const std::vector<std::string> distinct = distinct_names(own);
    std::vector<FieldName> names;
    for (const std::string& name : own) names.push_back({.name = name, .distinct = {}});
    // The second of two fields of one name is known by its distinct name.
    const auto field_named = [&](const std::string& name, std::string_view option) -> FieldName* {
        const auto exact = std::ranges::find(distinct, name);
        const std::optional<std::size_t> field = exact != distinct.end()
                                                     ? std::optional(static_cast<std::size_t>(exact - distinct.begin()))
                                                     : schema.find(name);
        if (field || schema.match() == Match::by_name) return field ? &names[*field] : nullptr;
        throw Error(ErrorCode::input, fmt::format("`{}` names the field {}, but the input has: {}", option,
                                                  in_quotes(name), field_names(schema)));
    };
    for (const auto& [from, to] : target.rename) {
        if (FieldName* field = field_named(from, "rename")) *field = {.name = to, .distinct = {}, .is_renamed = true};
    }
    for (const std::string& name : target.skip) {
        if (FieldName* field = field_named(name, "skip")) field->is_skipped = true;
    }
    for (std::size_t i = 0; i < names.size(); ++i) own[i] = names[i].name;
    for (std::size_t i = 0; std::string& name : distinct_names(std::move(own))) names[i++].distinct = std::move(name);
    return names;
}

Mapping map_fields(const Schema& schema, std::shared_ptr<const Table> table, const Target& target,
                   const MappingRules& rules) {
    Mapping mapping{.table = std::move(table), .schema = schema};
    const std::vector<FieldName> names = names_for_columns(schema, target);
    std::vector<const TableColumn*> columns = match_names(schema, names, *mapping.table);
    const bool none_match = std::ranges::all_of(columns, [](const TableColumn* column) { return column == nullptr; });
    mapping.by_position = target.rename.empty() &&
                          (schema.match() == Match::by_position || (schema.match() == Match::automatic && none_match));
    if (mapping.by_position) columns = match_positions(mapping, names, rules.order, rules.doubts);

    std::vector<std::size_t> left_over;
    for (std::size_t field = 0; field < columns.size(); ++field) {
        if (columns[field] != nullptr && !columns[field]->generated) {
            mapping.bindings.push_back({.field = field, .column = columns[field]});
            continue;
        }
        if (names[field].is_skipped) {
            mapping.skipped.push_back(field);
            continue;
        }
        if (columns[field] == nullptr) left_over.push_back(field);
        mapping.ignored.push_back(field);
        mapping.warnings.push_back(
            fmt::format("the field {} is ignored: {}", in_quotes(schema[field].name),
                        columns[field] != nullptr ? "its column is generated" : "it matches no column"));
    }
    for (const auto& [from, to] : target.rename) {
        if (!schema.find(from))
            mapping.warnings.push_back(
                fmt::format("`rename` names the field {}, which the first rows do not have", in_quotes(from)));
    }
    if (rules.doubts == Doubts::refused && target.rename.empty()) check_left_over(mapping, left_over);
    check_column_options(mapping, target.column_format, "column_format");
    check_column_options(mapping, target.column_type, "column_type");
    check_columns(mapping, target);
    if (!left_over.empty()) check_new_field(schema[left_over.front()].name, *mapping.table, rules.new_fields);
    return mapping;
}

std::string field_for(const Table& table, const TableColumn& column, const Target& target) {
    std::string name = column.name;
    for (const auto& [from, to] : target.rename) {
        if (table.find(to) == &column) name = from;
    }
    return name;
}

Schema expected_fields(const Table& table, const Target& target) {
    std::vector<Field> fields;
    for (const std::size_t index : table.mapper.by_position()) {
        const TableColumn& column = table.columns[index];
        fields.push_back({.name = field_for(table, column, target), .type = column.type.as_type()});
    }
    return Schema(std::move(fields));
}

}  // namespace headrace::pg
