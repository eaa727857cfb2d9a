#include "postgres/target/mapping.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <ranges>
#include <set>
#include <utility>

#include "base/names.hpp"
#include "base/require.hpp"
#include "base/strings.hpp"
#include "postgres/target/key.hpp"
#include "postgres/target/mapping_by_position.hpp"
#include "postgres/target/new_table.hpp"
#include "postgres/target/shaping.hpp"

namespace headrace::pg {
namespace {

template <class Names>
std::string listed(const Names& names) {
    return printable(fmt::format("{}", fmt::join(names, ", ")), 300);
}

bool is_computed(const Field& field) {
    return field.origin == Field::Origin::computed;
}

std::string field_names(const Schema& schema) {
    std::vector<std::string> names;
    for (const Field& field : schema.fields()) {
        if (!is_computed(field)) names.push_back(field.name);
    }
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
        if (field.is_skipped || is_computed(schema[i])) continue;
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

/// For each field, whether an expression or a nested key reads it.
std::vector<bool> read_by_shaping(const Schema& schema, const Target& target) {
    std::vector<bool> is_read(schema.size());
    if (!shapes(target)) return is_read;
    const std::set<std::string> names = names_in_sql(target);
    for (std::size_t i = 0; i < schema.size(); ++i) {
        for (const std::string& name : sql_names_of(schema[i])) {
            if (names.contains(name) && !is_computed(schema[i])) is_read[i] = true;
        }
        if (schema[i].origin == Field::Origin::nested) is_read[nested_key(schema, schema[i].name).value().field] = true;
    }
    return is_read;
}

/// Whether the column gets a computed value that does not depend on its own field, so that the input need have none.
bool needs_no_field(const Table& table, const TableColumn& column, const Target& target) {
    const auto is_it = [&](const std::string& name) { return !name.empty() && table.find(name) == &column; };
    return (is_it(target.file_column) || std::ranges::any_of(target.set | std::views::keys, is_it)) &&
           !names_in_sql(target).contains(column.name);
}

/// `by_name` has the columns of the fields that are not the record's own. Those are left out of the order, unless the
/// record has a field for every column.
std::vector<const TableColumn*> match_positions(Mapping& mapping, const std::vector<FieldName>& names,
                                                std::vector<const TableColumn*> by_name, const Target& target,
                                                const MappingRules& rules) {
    const Table& table = *mapping.table;
    const auto has_place = [&](std::size_t i) {
        return !names[i].is_skipped && mapping.schema[i].origin == Field::Origin::record;
    };
    std::vector<Field> kept;
    for (std::size_t i = 0; i < names.size(); ++i) {
        if (has_place(i)) kept.push_back(mapping.schema[i]);
    }
    const Schema fields(std::move(kept), mapping.schema.match());
    std::vector<std::string> order = rules.order;
    if (fields.size() < order.size()) {
        std::erase_if(order, [&](const std::string& name) {
            const TableColumn* column = table.find(name);
            for (std::size_t i = 0; i < names.size() && column != nullptr; ++i) {
                if (by_name[i] == column && !has_place(i)) return true;
            }
            return column != nullptr && needs_no_field(table, *column, target);
        });
    }
    const std::vector<const TableColumn*> columns = columns_by_position(fields, table, order, rules.doubts);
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
    for (std::size_t i = 0, next = 0; i < names.size(); ++i) {
        if (has_place(i)) {
            by_name[i] = columns[next++];
        } else if (std::ranges::find(columns, by_name[i]) != columns.end()) {
            by_name[i] = nullptr;
        }
    }
    return by_name;
}

/// Gives the computed fields their columns, which the input's own fields lose.
void match_computed(Mapping& mapping, std::vector<const TableColumn*>& columns, const Target& target) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
        const Field& field = mapping.schema[i];
        // A column for an expression can be added only if its type is given.
        const bool may_be_added = target.new_fields == NewFields::add &&
                                  (field.name == target.file_column || target.column_type.contains(field.name));
        if (!is_computed(field) || (may_be_added && mapping.table->find(field.name) == nullptr)) continue;
        const TableColumn& column =
            column_named(*mapping.table, field.name, field.name == target.file_column ? "file_column" : "set");
        const auto earlier = std::ranges::find(columns, &column);
        const auto other = static_cast<std::size_t>(earlier - columns.begin());
        require(!column.generated && (earlier == columns.end() || !is_computed(mapping.schema[other])),
                fmt::format("the column {} is generated, or is given two values", in_quotes(column.name)));
        if (earlier != columns.end())
            mapping.replaced.push_back({.field = other, .column = std::exchange(*earlier, nullptr)});
        columns[i] = &column;
    }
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

void check_new_field(const std::string& name, const Table& table, NewFields policy, MappingRules::LeftOver rule) {
    using enum MappingRules::LeftOver;
    if (policy == NewFields::fail || rule == refused) {
        throw Error(ErrorCode::input,
                    fmt::format("the field {} has no column; the table has: {}", in_quotes(name),
                                fmt::join(column_order(table), ", ")),
                    rule == refused
                        ? ""
                        : fmt::format("Leave it out with `skip` {}, or use `new_fields` \"add\".", in_quotes(name)));
    }
    if (policy == NewFields::ignore || rule == ignored) return;
    throw Error(
        ErrorCode::input,
        fmt::format("the field {} was not among the first rows, from which the table was made", in_quotes(name)),
        fmt::format("Use `new_fields` \"add\", or leave the field out with `skip` {}.", in_quotes(name)));
}

/// An option for a column that there is not is a typing error, which must not pass unseen.
void check_column_options(const Mapping& mapping, const std::map<std::string, std::string>& by_column,
                          std::string_view option) {
    for (const auto& [name, value] : by_column) {
        if (!mapping.schema.find(name)) (void)column_named(*mapping.table, name, option);
    }
}

void check_columns(const Mapping& mapping, const Target& target, bool uses_a_field) {
    const Table& table = *mapping.table;
    if (!uses_a_field) {
        throw Error(ErrorCode::input,
                    fmt::format("none of the fields ({}) is named like a column ({})", field_names(mapping.schema),
                                listed(column_order(table))),
                    mapping.schema.find("raw") && mapping.schema.find("sqlstate")
                        ? "If this is a reject file, load it with `format` \"rejects\"."
                        : "Say which field goes where with `rename`.");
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
    for (const Field& field : schema.fields()) {
        if (!is_computed(field)) own.push_back(field.name);
    }
    const std::vector<std::string> distinct = distinct_names(own);
    std::vector<FieldName> names;
    for (const std::string& name : own) names.push_back({.name = name, .distinct = {}});
    // The second of two fields of one name is known by its distinct name.
    const auto field_named = [&](const std::string& name, std::string_view option) -> FieldName* {
        const auto exact = std::ranges::find(distinct, name);
        const std::optional<std::size_t> field = exact != distinct.end()
                                                     ? std::optional(static_cast<std::size_t>(exact - distinct.begin()))
                                                     : schema.find(name);
        if (field && *field < names.size()) return &names[*field];
        if (schema.match() == Match::by_name) return nullptr;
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
    for (const Field& field : schema.fields() | std::views::drop(names.size()))
        names.push_back({.name = field.name, .distinct = field.name});
    return names;
}

Mapping map_fields(const Schema& schema, std::shared_ptr<const Table> table, const Target& target,
                   const MappingRules& rules) {
    Mapping mapping{.table = std::move(table), .schema = schema};
    const std::vector<FieldName> names = names_for_columns(schema, target);
    std::vector<const TableColumn*> columns = match_names(schema, names, *mapping.table);
    for (std::size_t i = 0; i < columns.size() && rules.wants_exact_names; ++i) {
        if (columns[i] != nullptr && !names[i].is_renamed && columns[i]->name != names[i].name) columns[i] = nullptr;
    }
    std::vector<bool> is_read = read_by_shaping(schema, target);
    const auto uses_a_field = [&](bool of_record) {
        return std::ranges::any_of(std::views::iota(std::size_t{0}, schema.size()), [&](std::size_t i) {
            const bool counts = of_record ? schema[i].origin == Field::Origin::record : !is_computed(schema[i]);
            return counts && (columns[i] != nullptr || is_read[i]);
        });
    };
    mapping.by_position = target.rename.empty() && (schema.match() == Match::by_position ||
                                                    (schema.match() == Match::automatic && !uses_a_field(true)));
    if (mapping.by_position) columns = match_positions(mapping, names, std::move(columns), target, rules);
    match_computed(mapping, columns, target);
    const std::set<std::string> sql_names = names_in_sql(target);
    for (const auto& [field, column] : mapping.replaced)
        is_read[field] = is_read[field] || sql_names.contains(column->name);

    std::vector<std::size_t> left_over;
    for (std::size_t field = 0; field < columns.size(); ++field) {
        if (columns[field] != nullptr && !columns[field]->generated) {
            mapping.bindings.push_back({.field = field, .column = columns[field]});
            continue;
        }
        const bool has_lost = std::ranges::find(mapping.replaced, field, &Binding::field) != mapping.replaced.end() ||
                              (mapping.by_position && mapping.table->find(names[field].name) != nullptr);
        if (names[field].is_skipped || is_read[field] || has_lost) {
            mapping.skipped.push_back(field);
            continue;
        }
        if (columns[field] == nullptr && target.new_fields == NewFields::add) {
            mapping.added.push_back(field);
            continue;
        }
        if (columns[field] == nullptr) left_over.push_back(field);
        mapping.ignored.push_back(field);
        mapping.warnings.push_back(
            fmt::format("the field {} is ignored: {}", in_quotes(schema[field].name),
                        columns[field] != nullptr ? "its column is generated" : "it matches no column"));
        columns[field] = nullptr;
    }
    for (const auto& [from, to] : target.rename) {
        if (!schema.find(from))
            mapping.warnings.push_back(
                fmt::format("`rename` names the field {}, which the first rows do not have", in_quotes(from)));
    }
    if (rules.doubts == Doubts::refused && target.rename.empty() && target.new_fields == NewFields::automatic)
        check_left_over(mapping, left_over);
    check_column_options(mapping, target.column_format, "column_format");
    // The field may turn up later.
    if (target.new_fields != NewFields::add) check_column_options(mapping, target.column_type, "column_type");
    check_columns(mapping, target, uses_a_field(false) || (rules.takes_only_new_fields && !mapping.added.empty()));
    if (!left_over.empty())
        check_new_field(schema[left_over.front()].name, *mapping.table, target.new_fields, rules.left_over);
    return mapping;
}

std::vector<bool> fields_in_use(const Schema& schema, const Table& table, const Target& target) {
    try {
        const Schema shaped = shaped_schema(schema, target, &table);
        std::vector<bool> used = read_by_shaping(shaped, target);
        const std::vector<const TableColumn*> columns = match_names(shaped, names_for_columns(shaped, target), table);
        used.resize(schema.size());
        for (std::size_t i = 0; i < used.size(); ++i) used[i] = used[i] || columns[i] != nullptr;
        return used;
    } catch (const Error&) {
        return std::vector<bool>(schema.size(), true);  // Mapping the fields will say why.
    }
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
        if (needs_no_field(table, column, target)) continue;
        fields.push_back({.name = field_for(table, column, target), .type = column.type.as_type()});
    }
    return Schema(std::move(fields));
}

}  // namespace headrace::pg
