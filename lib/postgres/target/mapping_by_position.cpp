#include "postgres/target/mapping_by_position.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/names.hpp"
#include "base/strings.hpp"

namespace headrace::pg {
namespace {

using Columns = std::vector<const TableColumn*>;

/// A `rename` for each field. It has to name all of them, since with it the others are left out.
std::string renames_for(const Schema& fields, const Columns& columns) {
    std::string options;
    for (std::size_t i = 0; i < std::min(fields.size(), columns.size()); ++i) {
        options += fmt::format("{}`rename` \"{}={}\"", i > 0 ? " " : "", printable(fields[i].name, 100),
                               printable(columns[i]->name, 100));
    }
    return options;
}

/// The ways in which a table may be filled by fewer fields than it has columns: only its last columns take their
/// defaults, or all that have one do, or only those with a sequence.
std::set<Columns> short_fillings(const Schema& fields, const Columns& all) {
    const auto without = [&](auto test) {
        Columns rest = all;
        std::erase_if(rest, test);
        return rest;
    };
    const auto has_default = [](const TableColumn* column) { return column->has_default; };
    std::set<Columns> fillings{without(has_default),
                               without([](const TableColumn* column) { return column->from_sequence(); })};
    const auto last = all.begin() + std::ssize(fields.fields());
    if (std::all_of(last, all.end(), has_default)) fillings.emplace(all.begin(), last);
    const auto can_hold = [](const Field& field, const TableColumn* column) {
        const Kind kind = column->type.as_type().kind;
        const bool has_digits = (kind >= Kind::int16 && kind <= Kind::decimal) || kind >= Kind::uuid;
        return !has_digits || field.looks_like != Type(Kind::text);
    };
    std::erase_if(fillings,
                  [&](const Columns& filling) { return !std::ranges::equal(fields.fields(), filling, can_hold); });
    return fillings;
}

/// Names that match no column may still show that the fields are in another order.
void check_order(const Schema& fields, const Columns& columns) {
    constexpr double alike = 0.7;
    constexpr std::size_t most_compared = 100;
    if (fields.size() > most_compared) return;
    Columns likely = columns;
    for (std::size_t i = 0; i < fields.size(); ++i) {
        const auto likeness = [&](const TableColumn* column) { return name_likeness(fields[i].name, column->name); };
        const TableColumn* best = *std::ranges::max_element(columns, {}, likeness);
        if (fields[i].name.size() > 2 && likeness(best) >= alike && likeness(columns[i]) < alike)
            std::iter_swap(likely.begin() + static_cast<std::ptrdiff_t>(i), std::ranges::find(likely, best));
    }
    if (likely == columns) return;
    throw Error(ErrorCode::input,
                "no field is named like a column, and their names suggest another order than the table's",
                fmt::format("Say which field goes where, as with {}.", renames_for(fields, likely)));
}

}  // namespace

Columns columns_by_position(const Schema& fields, const Table& table, const std::vector<std::string>& order,
                            Doubts doubts) {
    Columns all;
    for (const std::string& name : order) {
        all.push_back(table.find(name));
        if (all.back() == nullptr && all.size() <= fields.size())
            throw Error(ErrorCode::destination, fmt::format("the column {} has gone from the table", in_quotes(name)));
    }
    std::erase(all, nullptr);
    Columns chosen = all;
    std::set<Columns> fillings;
    if (fields.size() < all.size() && doubts == Doubts::accepted) {
        chosen.resize(fields.size());
    } else if (fields.size() < all.size()) {
        fillings = short_fillings(fields, all);
        if (fillings.size() == 1) chosen = *fillings.begin();
    }
    if (fields.size() != chosen.size()) {
        throw Error(ErrorCode::input,
                    fmt::format("rows have {} field{} and no names that match, but the table has {} columns: {}",
                                fields.size(), fields.size() == 1 ? "" : "s", order.size(),
                                printable(fmt::format("{}", fmt::join(order, ", ")), 300)),
                    fmt::format("{}ay which fields go where, as with {}.",
                                fields.size() == 1 && fields[0].spelling.sampled ? "Check the `delimiter`, or s" : "S",
                                renames_for(fields, all)));
    }
    if (fields.match() != Match::by_position && doubts == Doubts::refused) check_order(fields, chosen);
    return chosen;
}

}  // namespace headrace::pg
