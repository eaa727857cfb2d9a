#include "postgres/write/explain.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/strings.hpp"

namespace headrace::pg {
namespace {

/// For errors that name no column: the only one whose value could have caused it.
std::optional<std::size_t> guess_binding(const Refusal& refusal, const Converted& rows, std::size_t row) {
    std::vector<std::size_t> quoted;
    std::vector<std::size_t> typed;
    for (std::size_t i = 0; i < rows.columns.size(); ++i) {
        if (rows.columns[i].is_null(row)) continue;
        const std::string text = Cell{.rows = &rows, .binding = i, .row = row}.text();
        const TableColumn& column = *rows.mapping->bindings[i].column;
        if (refusal.sqlstate == "22021" && !is_storable(text)) return i;
        if (refusal.message.ends_with('"' + text + '"') ||
            refusal.message.find(" \"" + text + "\" ") != std::string::npos)
            quoted.push_back(i);
        const bool too_long = refusal.sqlstate == "22001" && refusal.message.ends_with(column.type_name) &&
                              std::ssize(text) > column.type.modifier - 4;
        const bool too_large =
            refusal.sqlstate == "22003" && column.type.is(Codec::numeric) && column.type.modifier >= 0 &&
            refusal.detail.find(fmt::format("precision {}, ", (column.type.modifier - 4) >> 16)) != std::string::npos;
        if (too_long || too_large ||
            (column.type.domain && refusal.message.find("domain " + column.type_name + ' ') != std::string::npos))
            typed.push_back(i);
    }
    // Equal texts in several columns: a plain text column did not mind.
    if (quoted.size() > 1)
        std::erase_if(quoted, [&](std::size_t i) { return rows.mapping->bindings[i].column->type.is(Codec::text); });
    if (!quoted.empty()) return quoted.front();
    return typed.size() == 1 ? std::optional(typed.front()) : std::nullopt;
}

/// The options for files are of no use to rows from anywhere else.
std::string remedy_for(const Reject& reject, const ColumnType* type, const Converted& rows) {
    if (!rows.batch.provenance().raw) return {};
    if (reject.sqlstate == "22021")
        return is_utf8(reject.value) ? "Text cannot hold a NUL character. If the file is UTF-16, give its `encoding`."
                                     : "If the file is not UTF-8, give its `encoding`.";
    const bool is_delimited = rows.mapping->schema.match() != Match::by_name;
    if (type == nullptr || !reject.sqlstate.starts_with("22") || type->is(Codec::text) || !is_delimited) return {};
    const std::string word = ascii_lower(reject.value);
    const bool is_signs = word.size() <= 3 && word.find_first_not_of("-.?*") == std::string::npos;
    if (is_signs || word.starts_with("0000-00-00") || word == "n.a." || word == "nil" || word == "missing" ||
        word == "unknown" || word == "\u2013" || word == "\u2014") {
        const bool is_quoted = reject.raw.find('"' + reject.value + '"') != std::string::npos;
        return fmt::format("If {0} means NULL, use `null_as` {0}{1}.", in_quotes(reject.value),
                           is_quoted ? " with `quoted_nulls`" : "");
    }
    return {};
}

}  // namespace

std::vector<std::string> constraint_columns(const ServerError& refusal, const Table& table) {
    if (!refusal.column.empty()) return {refusal.column};
    std::string name = refusal.constraint;
    // A statement that was stopped while it waited for a key says only which index it was in. An error
    // that a coordinator has passed on names its constraint only in the message.
    const std::string said = refusal.context + refusal.message;
    for (const auto& [index, columns] : table.constraint_columns) {
        if (name.empty() && !index.empty() && said.find('"' + index + '"') != std::string::npos) name = index;
    }
    const bool no_partition = refusal.sqlstate == "23514";
    const auto known = table.constraint_columns.find(name);
    return known != table.constraint_columns.end() && (!name.empty() || no_partition) ? known->second
                                                                                      : std::vector<std::string>();
}

Reject explain(const Refusal& refusal, const Converted& rows, std::size_t row) {
    const Mapping& mapping = *rows.mapping;
    const std::vector<std::string> named =
        refusal.binding ? std::vector<std::string>() : constraint_columns(refusal, *mapping.table);
    std::optional<std::size_t> binding = refusal.binding;
    if (named.size() == 1) binding = mapping.binding_of(named.front());
    if (!binding && named.empty()) binding = guess_binding(refusal, rows, row);

    Reject reject = rows.reject(row, refusal.reason(), binding);
    if (!binding) reject.column = fmt::format("{}", fmt::join(named, ", "));
    reject.sqlstate = refusal.sqlstate;
    reject.remedy = remedy_for(reject, binding ? &mapping.bindings[*binding].column->type : nullptr, rows);
    return reject;
}

}  // namespace headrace::pg
