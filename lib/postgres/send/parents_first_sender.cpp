#include <algorithm>
#include <unordered_map>
#include <utility>

#include "postgres/send/bad_row_search.hpp"
#include "postgres/send/sender.hpp"
#include "postgres/write/key_hash.hpp"

namespace headrace::pg {
namespace {

constexpr std::size_t most_held_bytes = std::size_t{1} << 30;
constexpr std::size_t none = ~std::size_t{0};

/// One hash for each row, and 0 for a row whose key has a NULL or is not in the input.
std::vector<std::uint64_t> hashes_of(const RowList& rows, const std::vector<std::string>& names) {
    std::vector<std::uint64_t> all;
    for (const Piece& piece : rows.pieces()) {
        const Mapping& mapping = *piece.rows->mapping;
        std::vector<std::uint64_t> hashes(piece.size(), 1);
        std::vector<bool> incomplete(piece.size());
        for (const std::string& name : names) {
            const std::optional<std::size_t> binding = mapping.binding_of(name);
            if (!binding) {
                incomplete.assign(piece.size(), true);
                break;
            }
            const Column column = piece.rows->columns[*binding].slice(piece.begin, piece.size());
            hash_key(column, mapping.bindings[*binding].column->type, hashes);
            for (std::size_t row = 0; row < column.size(); ++row)
                incomplete[row] = incomplete[row] || column.is_null(row);
        }
        for (std::size_t row = 0; row < hashes.size(); ++row) all.push_back(incomplete[row] ? 0 : hashes[row]);
    }
    return all;
}

/// For each row, the last one before it with its key. `last_with` ends up with the last of all.
std::vector<std::size_t> previous_with(const std::vector<std::uint64_t>& keys,
                                       std::unordered_map<std::uint64_t, std::size_t>& last_with) {
    std::vector<std::size_t> previous(keys.size(), none);
    for (std::size_t row = 0; row < keys.size(); ++row) {
        if (keys[row] != 0) previous[row] = std::exchange(last_with.try_emplace(keys[row], none).first->second, row);
    }
    return previous;
}

/// Lists that each give a row which a row must follow: one that it may conflict with, or its parent.
std::vector<std::vector<std::size_t>> predecessors(const RowList& rows) {
    const TableTraits& traits = rows.pieces().front().rows->mapping->table->traits;
    std::vector<std::vector<std::size_t>> lists;
    for (const ConflictIndex& index : traits.conflict_indexes) {
        std::unordered_map<std::uint64_t, std::size_t> last_with;
        if (!index.columns.empty() && index.columns == index.equal_columns)
            lists.push_back(previous_with(hashes_of(rows, index.columns), last_with));
    }
    for (const SelfReference& reference : traits.self_references) {
        const std::vector<std::uint64_t> keys = hashes_of(rows, reference.to);
        const std::vector<std::uint64_t> parent_keys = hashes_of(rows, reference.from);
        std::unordered_map<std::uint64_t, std::size_t> last_with;
        lists.push_back(previous_with(keys, last_with));
        std::vector<std::size_t>& parents = lists.emplace_back(rows.size(), none);
        for (std::size_t row = 0; row < rows.size(); ++row) {
            const auto parent = last_with.find(parent_keys[row]);
            if (parent != last_with.end() && parent_keys[row] != keys[row]) parents[row] = parent->second;
        }
    }
    return lists;
}

/// Input order, except that each row's predecessors are moved in front of it. A cycle is cut where it closes.
RowList parents_first(const RowList& rows) {
    const std::vector<std::vector<std::size_t>> lists = predecessors(rows);
    RowList sorted;
    std::vector<bool> reached(rows.size());
    std::vector<std::size_t> path;
    for (std::size_t start = 0; start < rows.size(); ++start) {
        if (!reached[start]) path.push_back(start);
        while (!path.empty()) {
            const std::size_t row = path.back();
            reached[row] = true;
            const auto waiting =
                std::ranges::find_if(lists, [&](const auto& list) { return list[row] != none && !reached[list[row]]; });
            if (waiting != lists.end()) {
                path.push_back((*waiting)[row]);
                continue;
            }
            sorted.add(rows.row(row));
            path.pop_back();
        }
    }
    return sorted;
}

/// A foreign key is checked at the end of a statement, so all rows of the transaction are held for one. If that
/// is refused, they are put in an order in which any part can be tried by itself.
class ParentsFirstSender final : public RowSender {
public:
    ParentsFirstSender(Statement& statement, const SlotContext& context, Connection& connection)
        : search_(statement, context, connection) {}

    void add(const Piece& piece) override {
        held_.add(piece);
        if (held_.bytes() > most_held_bytes) {
            throw Error(
                ErrorCode::input,
                "the table refers to itself, so its rows are held until the commit, and these are more than 1 GiB",
                "Load without `max_errors` and without a key, or put parents first and use `commit_every`.");
        }
    }

    void pause() override {}

    void finish() override {
        const RowList rows = std::exchange(held_, {});
        if (rows.size() > 0 && search_.attempt(rows, 0, rows.size())) search_.load(parents_first(rows), 0);
    }

private:
    BadRowSearch search_;
    RowList held_;
};

}  // namespace

std::unique_ptr<RowSender> parents_first_sender(Statement& statement, const SlotContext& context,
                                                Connection& connection) {
    return std::make_unique<ParentsFirstSender>(statement, context, connection);
}

}  // namespace headrace::pg
