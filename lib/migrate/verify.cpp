#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <future>
#include <map>
#include <set>

#include "base/require.hpp"
#include "base/strings.hpp"
#include "migrate/other_data.hpp"
#include "migrate/source_tables.hpp"
#include "postgres/schema/system_catalog.hpp"

namespace headrace {
namespace migration {
namespace {

using Difference = Comparison::Difference;

/// A range of the keys' hashes has about this much of a table. Unlike a range of keys, it is the same under any
/// collation.
constexpr std::uint64_t bytes_a_range = std::uint64_t{128} << 10;
constexpr std::uint64_t most_ranges = 65'536;
constexpr std::size_t most_ranges_read = 100;
constexpr int longest_key = 1000;

/// Two things to compare, each as it stands after FROM.
struct Pair {
    std::string name{};
    std::array<std::string, 2> tables{};
    std::array<std::string, 2> rows{};
    std::uint64_t bytes = 0;
    std::vector<SourceColumn> columns{};  ///< Only if they are no tables.
};

using Sides = std::array<Connection*, 2>;

std::array<std::vector<Record>, 2> ask_both(const Sides& sides, const std::function<std::string(std::size_t)>& sql) {
    std::future<std::vector<Record>> other = std::async(std::launch::async, [&] { return sides[1]->query(sql(1)); });
    std::vector<Record> first = sides[0]->query(sql(0));
    return {std::move(first), other.get()};
}

/// One comparison. A first query sums the rows' hashes by range, and a second reads the ranges whose sums differ.
class PairComparison {
public:
    PairComparison(const Sides& sides, const Pair& pair, std::size_t max_keys)
        : sides_(sides),
          pair_(&pair),
          most_keys_(max_keys),
          ranges_(std::clamp<std::uint64_t>(pair.bytes / bytes_a_range, 1, most_ranges)) {}

    Comparison run() && {
        result_.name = pair_->name;
        if (!choose_columns()) return std::move(result_);
        for (Connection* side : sides_) side->defer("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
        const std::vector<std::string> ranges = ranges_that_differ();
        if (!ranges.empty()) name_keys(ranges);
        for (Connection* side : sides_) side->execute("COMMIT");
        return std::move(result_);
    }

private:
    bool choose_columns() {
        const bool are_tables = pair_->columns.empty();
        const std::vector<SourceColumn> ours = are_tables ? columns_of(*sides_[0], pair_->tables[0]) : pair_->columns;
        const std::vector<SourceColumn> theirs = are_tables ? columns_of(*sides_[1], pair_->tables[1]) : pair_->columns;
        if (are_tables && existing(*sides_[1], {pair_->tables[1]}).empty()) {
            result_.error = "the target has no such table";
            return false;
        }
        const auto note = [&](std::string_view side, const std::string& name) {
            result_.error +=
                fmt::format("{}the {} has no column {}", result_.error.empty() ? "" : "; ", side, in_quotes(name));
        };
        std::vector<std::string> values;
        std::vector<std::string> keys;
        for (const SourceColumn& column : ours) {
            const auto twin = std::ranges::find(theirs, column.name, &SourceColumn::name);
            if (twin == theirs.end()) {
                note("target", column.name);
                continue;
            }
            values.push_back(value_of(column, twin->type));
            if (!column.in_key) continue;
            keys.push_back(values.back());
            result_.key_columns.push_back(column.name);
        }
        for (const SourceColumn& column : theirs) {
            if (std::ranges::find(ours, column.name, &SourceColumn::name) == ours.end()) note("source", column.name);
        }
        row_ = fmt::format("ROW({})::text", fmt::join(values, ", "));
        key_ = keys.empty() ? row_ : fmt::format("ROW({})::text", fmt::join(keys, ", "));
        return true;
    }

    [[nodiscard]] std::string value_of(const SourceColumn& column, const std::string& other_type) const {
        const std::string name = "t." + pg::quote_name(column.name);
        // Servers before 12 print floats with other digits.
        const bool has_old_server = std::min(sides_[0]->server_version(), sides_[1]->server_version()) < 120000;
        const bool is_float = column.type == "real" || column.type == "double precision";
        return has_old_server && is_float && other_type == column.type
                   ? fmt::format("encode(float8send({}), 'hex')", name)
                   : name;
    }

    /// The hash is of UTF-8, whatever the database's encoding.
    [[nodiscard]] static std::string hash_of(const std::string& text) {
        return fmt::format("('x' || left(md5(convert_to({}, 'UTF8')), 15))::bit(60)::int8", text);
    }

    [[nodiscard]] std::string range_sql() const {
        return ranges_ == 1 ? "0::int8" : fmt::format("{} % {}", hash_of(key_), ranges_);
    }

    std::vector<std::string> ranges_that_differ() {
        const auto answers = ask_both(sides_, [&](std::size_t side) {
            return fmt::format("SELECT {}, count(*), sum({}) FROM (SELECT * FROM {}) t GROUP BY 1", range_sql(),
                               hash_of(row_), pair_->rows.at(side));
        });
        std::map<std::string, std::array<std::string, 2>> sums;
        for (std::size_t side = 0; side < 2; ++side) {
            for (const Record& row : answers.at(side)) {
                sums[row.text(0)].at(side) = row.text(1) + ' ' + row.text(2);
                (side == 0 ? result_.source_rows : result_.target_rows) += static_cast<std::uint64_t>(row.number(1));
            }
        }
        std::vector<std::string> ranges;
        for (const auto& [range, both] : sums) {
            if (both[0] != both[1]) ranges.push_back(range);
        }
        result_.has_more = ranges.size() > std::min(most_keys_, most_ranges_read);
        ranges.resize(std::min({ranges.size(), most_keys_, most_ranges_read}));
        return ranges;
    }

    void name_keys(const std::vector<std::string>& ranges) {
        const auto answers = ask_both(sides_, [&](std::size_t side) {
            return fmt::format(
                "SELECT left({}, {}), count(*), sum({}) FROM (SELECT * FROM {}) t WHERE {} IN ({}) GROUP BY 1", key_,
                longest_key, hash_of(row_), pair_->rows.at(side), range_sql(), fmt::join(ranges, ", "));
        });
        std::map<std::string, std::array<std::pair<std::int64_t, std::string>, 2>> rows;
        for (std::size_t side = 0; side < 2; ++side) {
            for (const Record& row : answers.at(side)) rows[row.text(0)].at(side) = {row.number(1), row.text(2)};
        }
        for (const auto& [key, both] : rows) {
            if (both[0] == both[1]) continue;
            if (result_.differences.size() == most_keys_) {
                result_.has_more = true;
                return;
            }
            using enum Difference::Kind;
            result_.differences.push_back(
                {.kind = both[0].first == both[1].first ? changed : (both[0].first > both[1].first ? missing : extra),
                 .key = key});
        }
    }

    Sides sides_;
    const Pair* pair_;
    std::size_t most_keys_;
    std::uint64_t ranges_;
    std::string row_;
    std::string key_;
    Comparison result_;
};

/// A partition that the target lacks is compared together with the others of its table.
std::vector<Pair> table_pairs(const SourceTables& tables, Connection& target, std::set<std::string>& covered) {
    std::vector<std::string> names;
    for (const SourceTable* table : tables.with_rows()) names.push_back(table->sql);
    const std::vector<std::string> found = existing(target, names);
    const std::set<std::string> present(found.begin(), found.end());
    std::map<Oid, std::uint64_t> merged;
    for (const SourceTable* table : tables.with_rows()) {
        if (table->parent != 0 && !present.contains(table->sql)) merged[tables.root_of(*table).oid];
    }
    std::vector<Pair> pairs;
    for (const SourceTable* table : tables.with_rows()) {
        if (const auto root = merged.find(tables.root_of(*table).oid); root != merged.end()) {
            root->second += table->bytes;
            continue;
        }
        // An MPP database's partitions inherit from their table.
        const std::string rows = table->sql + ' ' + table->condition;
        pairs.push_back({.name = table->sql,
                         .tables = {table->sql, table->sql},
                         .rows = {"ONLY " + rows, (target.is_mpp() ? "" : "ONLY ") + rows},
                         .bytes = table->bytes});
    }
    for (const auto& [oid, bytes] : merged) {
        const std::string& name = tables.find(oid)->sql;
        pairs.push_back({.name = name, .tables = {name, name}, .rows = {name, name}, .bytes = bytes});
    }
    for (const Pair& pair : pairs) covered.insert(pair.name);
    return pairs;
}

Pair named_pair(const SourceTables& tables, Connection& target, const std::string& name) {
    std::set<const SourceTable*> roots;
    std::uint64_t bytes = 0;
    for (const SourceTable& table : tables.all()) {
        const SourceTable* parent = tables.find(table.parent);
        if (!table.is_selected || table.kind == 'S') continue;
        if (parent == nullptr || !parent->is_selected) roots.insert(&table);
        bytes += table.bytes;
    }
    require(roots.size() == 1, "a `target` goes with exactly one `table`");
    const std::string& ours = (*roots.begin())->sql;
    target.execute("SET search_path TO DEFAULT");
    const std::string theirs = pg::resolve_table(target, name).sql;
    target.execute("SET search_path = ''");
    return {
        .name = ours, .tables = {ours, theirs}, .rows = {ours, theirs}, .bytes = std::max(bytes, 64 * bytes_a_range)};
}

void add_other_pairs(const VerifyOptions& options, const SourceTables& tables, const Sides& sides,
                     std::vector<Pair>& pairs) {
    if (sides[0]->is_mpp() || sides[1]->is_mpp() || !options.filter.tables.empty()) return;
    std::vector<std::string> names;
    for (const SourceTable& table : tables.all()) {
        if (table.is_selected && table.kind == 'S') names.push_back(table.sql);
    }
    if (!names.empty()) {
        const std::string rows = fmt::format(
            "(SELECT name, pg_sequence_last_value(to_regclass(name)) AS value FROM unnest({}::text[]) name WHERE "
            "to_regclass(name) IS NOT NULL) sequences",
            pg::quote_literal(pg::array_parameter(names)));
        pairs.push_back({.name = "(sequences)",
                         .rows = {rows, rows},
                         .columns = {{.name = "name", .in_key = true}, {.name = "value"}}});
    }
    const auto has_objects = [](Connection* side) {
        return !side->query("SELECT FROM pg_largeobject_metadata LIMIT 1").empty();
    };
    if (!options.filter.schemas.empty() || std::ranges::none_of(sides, has_objects)) return;
    const std::string rows = fmt::format("({}) objects", large_objects_sql);
    pairs.push_back({.name = "(large objects)",
                     .rows = {rows, rows},
                     .bytes = 1024 * bytes_a_range,
                     .columns = {{.name = "id", .in_key = true}, {.name = "checksum"}}});
}

std::vector<Comparison> compare(const VerifyOptions& options) {
    const auto open = [&](const std::stop_token& stop) {
        return std::array{
            about("the source", [&] { return connect({.db = options.from, .log = options.log, .stop = stop}); }),
            about("the target", [&] { return connect({.db = options.db, .log = options.log, .stop = stop}); })};
    };
    const std::array<ConnectionPtr, 2> first = open(options.stop);
    const SourceTables tables(*first[0], options.filter);
    std::set<std::string> covered;
    std::vector<Pair> pairs = options.target.empty() ? table_pairs(tables, *first[1], covered)
                                                     : std::vector{named_pair(tables, *first[1], options.target)};
    for (const SourceTable& view : tables.all()) {
        // A view is compared only if it is asked for by name.
        const bool is_view = view.kind == 'v' || view.kind == 'm' || view.kind == 'f';
        if (is_view && view.is_selected && options.target.empty() && options.filter.schemas.empty() &&
            !options.filter.tables.empty())
            pairs.push_back({.name = view.sql,
                             .tables = {view.sql, view.sql},
                             .rows = {view.sql, view.sql},
                             .bytes = 1024 * bytes_a_range});
    }
    add_other_pairs(options, tables, {first[0].get(), first[1].get()}, pairs);
    std::vector<Comparison> results(pairs.size());
    std::atomic<std::size_t> next = 0;
    run_workers(std::min(workers_for(options.parallel), pairs.size()), options.stop, [&](const std::stop_token& stop) {
        const std::array<ConnectionPtr, 2> own = open(stop);
        for (std::size_t i = next++; i < pairs.size(); i = next++) {
            results[i] = about(printable(pairs[i].name, 300), [&] {
                return PairComparison({own[0].get(), own[1].get()}, pairs[i], options.max_keys).run();
            });
        }
    });
    if (options.target.empty() && !first[1]->is_mpp()) {
        const SourceTables theirs(*first[1], {.exclude_schemas = options.filter.exclude_schemas,
                                              .exclude_tables = options.filter.exclude_tables});
        for (const SourceTable* table : theirs.with_rows()) {
            const auto is_its_root = [&](const SourceTable& ours) {
                return ours.is_selected && ours.sql == theirs.root_of(*table).sql;
            };
            const bool is_meant =
                is_schema_selected(table->schema, options.filter) || std::ranges::any_of(tables.all(), is_its_root);
            if (is_meant && !covered.contains(table->sql) && !covered.contains(theirs.root_of(*table).sql))
                results.push_back({.name = table->sql, .error = "the source has no such table"});
        }
    }
    std::ranges::sort(results, {}, &Comparison::name);
    return results;
}

}  // namespace
}  // namespace migration

std::vector<Comparison> verify(const VerifyOptions& options) {
    return pg::with_errors([&] { return migration::compare(options); });
}

}  // namespace headrace
