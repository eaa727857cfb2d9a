#include "postgres/send/key_precheck.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <map>

#include "base/hash.hpp"
#include "postgres/target/key.hpp"
#include "postgres/write/explain.hpp"
#include "postgres/write/row_query.hpp"
#include "postgres/write/upsert_batch.hpp"

namespace headrace::pg {
namespace {

/// The distinct values that some rows have for one key.
class DistinctKeys {
public:
    static constexpr std::uint32_t none = std::numeric_limits<std::uint32_t>::max();

    DistinctKeys(const KeyConstraint& key, const RowList& rows) : places_(std::bit_ceil(2 * rows.size()), none) {
        numbers_.reserve(rows.size());
        for (const Piece& piece : rows.pieces()) {
            const ColumnList* bindings = bindings_in(key, *piece.rows->mapping);
            for (std::size_t row = piece.begin; row < piece.end; ++row)
                numbers_.push_back(bindings != nullptr ? number_of({piece.rows.get(), row}, *bindings) : none);
        }
    }

    [[nodiscard]] std::size_t size() const { return firsts_.size(); }
    /// Which key a row has, or `none` if that has a NULL, or is not known for sure.
    [[nodiscard]] std::uint32_t of_row(std::size_t row) const { return numbers_[row]; }
    [[nodiscard]] Cell cell(std::size_t number, std::size_t column) const {
        return firsts_[number].row.cell((*firsts_[number].bindings)[column]);
    }

private:
    struct First {
        RowRef row;
        const ColumnList* bindings;
    };

    const ColumnList* bindings_in(const KeyConstraint& key, const Mapping& mapping) {
        const auto [known, is_new] = bindings_.try_emplace(&mapping);
        for (std::size_t i = 0; is_new && i < key.columns.size(); ++i) {
            if (const auto binding = mapping.binding_of(key.columns[i])) known->second.push_back(*binding);
        }
        return known->second.size() == key.columns.size() ? &known->second : nullptr;
    }

    std::uint32_t number_of(RowRef row, const ColumnList& bindings) {
        std::uint64_t hash = 0;
        for (const std::size_t binding : bindings) {
            const Cell value = row.cell(binding);
            if (value.is_null() || !is_certain_cell(value, *row.rows->mapping->bindings[binding].column)) return none;
            hash = hash_bytes(value.binary().value_or(""), hash);
        }
        for (;; ++hash) {
            std::uint32_t& number = places_[hash & (places_.size() - 1)];
            if (number == none) {
                firsts_.push_back({.row = row, .bindings = &bindings});
                return number = static_cast<std::uint32_t>(firsts_.size() - 1);
            }
            bool is_same = true;
            for (std::size_t i = 0; is_same && i < bindings.size(); ++i)
                is_same = cell(number, i).binary() == row.cell(bindings[i]).binary();
            if (is_same) return number;
        }
    }

    std::map<const Mapping*, ColumnList> bindings_;
    std::vector<std::uint32_t> places_;  ///< A hash table of the keys' numbers.
    std::vector<First> firsts_;          ///< The first row with each key.
    std::vector<std::uint32_t> numbers_;
};

/// Gives the constraint's index, and the number and the text of each key that breaks it.
std::string bad_keys_sql(RowQuery& query, std::size_t index, const KeyConstraint& key, const Table& table,
                         const DistinctKeys& given) {
    std::vector<std::string> inputs;
    std::vector<std::string> values;
    for (std::size_t i = 0; i < key.columns.size(); ++i) {
        const auto cell = [&](std::size_t number) { return given.cell(number, i); };
        inputs.push_back(fmt::format("{} AS c{}", query.values(*table.find(key.columns[i]), given.size(), cell), i));
        values.push_back(fmt::format("given.c{}", i));
    }
    return fmt::format("SELECT {}, n, pg_catalog.concat_ws(', ', {}) FROM (SELECT {}, {} AS n) given WHERE {}{}", index,
                       fmt::join(values, ", "), fmt::join(inputs, ", "), query.numbers(), key.is_foreign ? "NOT " : "",
                       key.is_found(values));
}

/// In the server's own words, so that a reject does not depend on how it was found.
Refusal refusal_of(const KeyConstraint& key, const Table& table, const std::string& values) {
    ServerError error;
    error.constraint = key.name;
    error.sqlstate = key.is_foreign ? "23503" : "23505";
    const std::string named = fmt::format("Key ({})=({})", fmt::join(key.columns, ", "), values);
    if (key.is_foreign) {
        error.message = fmt::format(R"(insert or update on table "{}" violates foreign key constraint "{}")",
                                    table.bare_name, key.name);
        error.detail = fmt::format(R"({} is not present in table "{}".)", named, key.in_table);
    } else {
        error.message = fmt::format(R"(duplicate key value violates unique constraint "{}")", key.name);
        error.detail = named + " already exists.";
    }
    return Refusal(std::move(error));
}

}  // namespace

void KeyPrecheck::read_keys() {
    const Target& target = *setup_.target;
    // Under the other rules of an upsert, a row's values may never be stored.
    const bool stores_values = target.newest_by.empty() &&
                               (target.on_conflict == OnConflict::replace || target.on_conflict == OnConflict::merge);
    const auto is_bound_to_refuse = [&](const KeyConstraint& key) {
        const auto has_keys = [&](const std::string& name) {
            const TableColumn& column = *setup_.table->find(name);
            return column.type.is_basic() && !column.type.array && !column.always_identity;
        };
        return (setup_.checks_at_once || !key.is_deferrable) && std::ranges::all_of(key.columns, has_keys) &&
               (!upserts(target) || (key.is_foreign && key.is_validated && stores_values));
    };
    std::ranges::copy_if(read_row_constraints(*connection_, *setup_.table).keys, std::back_inserter(keys_.emplace()),
                         is_bound_to_refuse);
    is_of_use_ = !keys_->empty();
}

KeyPrecheck::Verdict KeyPrecheck::check(const RowList& rows) {
    if (!keys_) read_keys();
    const std::vector<KeyConstraint>& keys = *keys_;  // NOLINT(bugprone-unchecked-optional-access): read just now
    RowQuery query;
    std::vector<DistinctKeys> given;
    given.reserve(keys.size());
    std::vector<std::string> parts;
    for (const KeyConstraint& key : keys) {
        if (given.emplace_back(key, rows).size() > 0)
            parts.push_back(bad_keys_sql(query, given.size() - 1, key, *setup_.table, given.back()));
    }
    ++clean_chunks_;
    if (parts.empty()) return {.passed = rows};
    const auto answer = query.run(*connection_, fmt::format("{}", fmt::join(parts, " UNION ALL ")));
    is_of_use_ = answer.has_value();
    if (!answer) return {.passed = rows};

    std::vector<std::vector<const Record*>> faults;
    faults.reserve(given.size());
    for (const DistinctKeys& distinct : given) faults.emplace_back(distinct.size());
    for (const Record& bad : *answer)
        faults.at(static_cast<std::size_t>(bad.number(0))).at(static_cast<std::size_t>(bad.number(1))) = &bad;

    Verdict verdict;
    std::vector<std::vector<bool>> is_taken;
    is_taken.reserve(given.size());
    for (const DistinctKeys& distinct : given) is_taken.emplace_back(distinct.size());
    // Returns false for a row that passes.
    const auto take_out = [&](std::size_t index, const Piece& piece, std::size_t at) {
        // The unique indexes come first, as they do for the server.
        for (std::size_t i = 0; i < keys.size(); ++i) {
            const std::uint32_t number = given[i].of_row(index);
            if (number == DistinctKeys::none) continue;
            if (const Record* fault = faults[i][number]) {
                verdict.rejects.push_back(
                    explain(refusal_of(keys[i], *setup_.table, fault->text(2)), *piece.rows, piece.begin + at));
                return true;
            }
            if (is_taken[i][number]) {
                verdict.repeated.add(piece.part(at, at + 1));
                return true;
            }
        }
        for (std::size_t i = 0; i < keys.size() && !keys[i].is_foreign; ++i) {
            if (given[i].of_row(index) != DistinctKeys::none) is_taken[i][given[i].of_row(index)] = true;
        }
        return false;
    };
    for (std::size_t index = 0; const Piece& piece : rows.pieces()) {
        std::size_t first = 0;
        for (std::size_t at = 0; at <= piece.size(); ++at) {
            if (at < piece.size() && !take_out(index++, piece, at)) continue;
            if (first < at) verdict.passed.add(piece.part(first, at));
            first = at + 1;
        }
    }
    if (verdict.passed.size() < rows.size()) wake();
    return verdict;
}

}  // namespace headrace::pg
