#include "postgres/changes/change_keys.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <cstdlib>
#include <map>

#include "base/hash.hpp"
#include "postgres/changes/change_query.hpp"

namespace headrace::pg {
namespace {

/// A change's key, before or after it.
struct Key {
    const Change* change = nullptr;
    bool old = false;
    std::uint32_t* number = nullptr;

    [[nodiscard]] Cell cell(std::size_t column) const { return old ? change->old_cell(column) : change->cell(column); }
};

/// Numbers the keys from `first` on, by their binary forms. False if one of them has none.
bool number_by_bytes(const ChangeTable& table, const std::vector<Key>& keys, std::uint32_t first) {
    struct Place {
        std::uint32_t hash = 0;
        std::uint32_t key = 0;  ///< From 1.
    };
    std::vector<Place> places(std::bit_ceil(2 * keys.size()));
    const std::size_t mask = places.size() - 1;
    for (std::uint32_t i = 0; i < keys.size(); ++i) {
        std::uint64_t wide = 0;
        for (const std::size_t column : table.key) {
            const std::optional<std::string_view> bytes = keys[i].cell(column).binary();
            if (!bytes) return false;
            wide = hash_bytes(*bytes, wide);
        }
        const auto hash = static_cast<std::uint32_t>(wide >> 32);
        const auto holds_it = [&](const Place& place) {
            return place.hash == hash && std::ranges::all_of(table.key, [&](std::size_t column) {
                       return keys[place.key - 1].cell(column).binary() == keys[i].cell(column).binary();
                   });
        };
        std::size_t at = wide & mask;
        while (places[at].key != 0 && !holds_it(places[at])) at = (at + 1) & mask;
        if (places[at].key == 0) places[at] = {.hash = hash, .key = i + 1};
        *keys[i].number = first + places[at].key - 1;
    }
    return true;
}

void number_by_server(Connection& connection, Arrays& arrays, const ChangeTable& table, const std::vector<Key>& keys,
                      std::uint32_t first) {
    ChangeQuery query(connection, arrays, table, keys.size());
    std::vector<std::string> parts;
    for (const std::size_t column : table.key) {
        // The second argument brings the column's collation.
        parts.push_back(fmt::format("coalesce({}, {})",
                                    query.add_key(column, [&](std::size_t row) { return keys[row].cell(column); }),
                                    query.value_in("stored", column)));
    }
    const std::string ranks = query.select(
        fmt::format("SELECT pg_catalog.string_agg(rank::text, ' ' ORDER BY place) FROM (SELECT fresh.place, "
                    "pg_catalog.dense_rank() OVER (ORDER BY {}) AS rank FROM {} LEFT JOIN {} ON false) ranked",
                    fmt::join(parts, ", "), query.fresh(), query.stored()));
    const char* at = ranks.c_str();
    for (const Key& key : keys) {
        char* end = nullptr;
        *key.number = first + static_cast<std::uint32_t>(std::strtoul(at, &end, 10)) - 1;
        at = end;
    }
}

}  // namespace

KeyNumbers number_keys(Connection& connection, Arrays& arrays, std::span<const Change> changes) {
    KeyNumbers numbers{.before = std::vector<std::uint32_t>(changes.size()),
                       .after = std::vector<std::uint32_t>(changes.size())};
    std::map<const ChangeTable*, std::vector<Key>> by_table;
    std::uint32_t next = 0;
    for (std::size_t i = 0; i < changes.size(); ++i) {
        const Change& change = changes[i];
        if (!change.has_key) {
            numbers.after[i] = next++;
            continue;
        }
        std::vector<Key>& keys = by_table[&change.table()];
        keys.push_back({.change = &change, .old = false, .number = &numbers.after[i]});
        if (change.has_old_key) keys.push_back({.change = &change, .old = true, .number = &numbers.before[i]});
    }
    for (const auto& [table, keys] : by_table) {
        if (keys.size() == 1) {
            *keys[0].number = next;
        } else if (!table->plain_key || !number_by_bytes(*table, keys, next)) {
            number_by_server(connection, arrays, *table, keys, next);
        }
        next += static_cast<std::uint32_t>(keys.size());
    }
    for (std::size_t i = 0; i < changes.size(); ++i) {
        if (!changes[i].has_old_key) numbers.before[i] = numbers.after[i];
    }
    numbers.count = next;
    return numbers;
}

}  // namespace headrace::pg
