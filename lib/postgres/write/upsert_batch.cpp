#include "postgres/write/upsert_batch.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "base/strings.hpp"
#include "data/batch/cells.hpp"
#include "data/values/json.hpp"
#include "data/values/numbers.hpp"
#include "postgres/client/server_error.hpp"

namespace headrace::pg {
namespace {

/// A longer value might not fit an index.
constexpr std::size_t longest_certain = 1000;
constexpr int modifier_offset = 4;

bool numeric_fits(std::string_view cell, int modifier) {
    const auto field = [&](std::size_t index) {
        return static_cast<std::int16_t>(big_endian(load<std::uint16_t>(cell.data() + (2 * index))));
    };
    if (modifier < 0 || field(0) == 0 || field(4) == 0) return true;
    const int precision = (modifier - modifier_offset) >> 16;
    const int scale = (((modifier - modifier_offset) & 0x7FF) ^ 0x400) - 0x400;
    const int whole_digits = (4 * field(1)) + static_cast<int>(std::to_string(field(4)).size());
    return whole_digits < precision - scale;
}

/// Whether the server is bound to take this binary value.
bool is_certain_value(std::string_view cell, const ColumnType& type) {
    if (type.array || type.domain || cell.size() > longest_certain) return false;
    switch (type.codec) {
        case Codec::numeric: return numeric_fits(cell, type.modifier);
        case Codec::text:
            return is_storable(cell) && (type.modifier < 0 || std::ssize(cell) <= type.modifier - modifier_offset);
        case Codec::json:
        case Codec::jsonb:
            return cell.find("\\u") == std::string_view::npos && cell.find("e-") == std::string_view::npos &&
                   cell.find("E-") == std::string_view::npos && !cell.starts_with('\xEF') && is_json(cell);
        case Codec::label:
        case Codec::none: return false;
        case Codec::inet:
        case Codec::macaddr: return true;
        default: return type.is_basic();
    }
}

/// Whether nothing but its checks and foreign keys could refuse a row whose values are certain.
bool takes_any_row(const Table& table) {
    const TableTraits& traits = table.traits;
    const auto is_simple = [](const ConflictIndex& index) { return index.is_plain() && !index.is_deferrable; };
    return !traits.needs_insert && !traits.opaque && !traits.has_triggers && traits.conflict_indexes.size() <= 1 &&
           std::ranges::all_of(traits.conflict_indexes, is_simple) &&
           std::ranges::none_of(table.columns, &TableColumn::generated);
}

}  // namespace

void refuse_twins() {
    ServerError twins;
    twins.sqlstate = "21000";
    twins.message = "two rows of one statement have the same key";
    throw std::move(twins);
}

bool is_certain_cell(const Cell& cell, const TableColumn& column) {
    if (cell.is_null()) return !column.not_null && !column.type.domain;
    const std::optional<std::string_view> bytes = cell.binary();
    return bytes && is_certain_value(*bytes, column.type);
}

UpsertBatch::UpsertBatch(const Mapping& mapping, ColumnList columns, ColumnList keys, const Target& target,
                         bool utf8_server)
    : mapping_(&mapping),
      columns_(std::move(columns)),
      keys_(std::move(keys)),
      policy_(target.on_conflict),
      version_(target.newest_by.empty() ? std::nullopt : mapping.binding_of(target.newest_by)),
      foldable_(utf8_server && takes_any_row(*mapping.table)),
      has_checks_(mapping.table->traits.has_checks || mapping.table->traits.has_late_checks) {
    if (!version_) return;
    // The stored row may be newer than one of two rows, whose values must then not reach it by way of the other.
    const ColumnType& type = mapping.bindings[*version_].column->type;
    foldable_ = foldable_ && policy_ == OnConflict::replace && std::ranges::binary_search(columns_, *version_) &&
                type.has_one_spelling() && (type.is_integer() || type.is_timestamp() || type.is(Codec::date));
}

bool UpsertBatch::is_older(RowRef row, RowRef than) const {
    if (!version_) return false;
    const std::optional<std::string_view> own = row.cell(*version_).binary();
    const std::optional<std::string_view> other = than.cell(*version_).binary();
    if (!own || !other) return other.has_value();
    // They are signed, and have their high byte first.
    return std::pair(static_cast<signed char>(own->front()), own->substr(1)) <
           std::pair(static_cast<signed char>(other->front()), other->substr(1));
}

bool UpsertBatch::is_certain(RowRef row) const {
    return std::ranges::all_of(
        columns_, [&](std::size_t i) { return is_certain_cell(row.cell(i), *mapping_->bindings[i].column); });
}

bool UpsertBatch::add(RowRef row, bool passes_checks) {
    passes_checks = passes_checks || !has_checks_;
    std::uint64_t hash = 0;
    bool keyed = !keys_.empty();
    for (const std::size_t key : keys_) {
        const Column& column = row.rows->columns[key];
        keyed = keyed && !column.is_null(row.row);
        if (!keyed) break;
        const std::optional<std::string_view> cell = row.cell(key).binary();
        hash = cell ? hash_bytes(*cell, hash) : hash_bytes(cell_text(column, row.row), hash);
    }
    if (keyed) {
        const auto [known, is_new] = by_key_.try_emplace(hash, rows_.size());
        if (!is_new) {
            const RowRef earlier = rows_[known->second];
            const auto same = [&](std::size_t key) { return earlier.cell(key).binary() == row.cell(key).binary(); };
            if (!foldable_ || !passes_checks || !passes_checks_[known->second] || !is_certain(earlier) ||
                !is_certain(row) || !std::ranges::all_of(keys_, same))
                return false;
            ++folded_;
            if (version_ && !is_older(row, earlier)) rows_[known->second] = row;
            if (!version_ && policy_ != OnConflict::skip) fold(known->second, row);
            return true;
        }
    }
    rows_.push_back(row);
    passes_checks_.push_back(passes_checks);
    return true;
}

void UpsertBatch::fold(std::size_t index, RowRef later) {
    std::vector<RowRef>& sources = mixed_.try_emplace(index, columns_.size(), rows_[index]).first->second;
    for (std::size_t position = 0; position < columns_.size(); ++position) {
        const std::size_t binding = columns_[position];
        const auto is_null = [&](RowRef at) { return at.rows->columns[binding].is_null(at.row); };
        const bool wins = policy_ == OnConflict::replace ||
                          (policy_ == OnConflict::merge ? !is_null(later) : is_null(sources[position]));
        if (wins && !mapping_->bindings[binding].column->always_identity) sources[position] = later;
    }
}

RowRef UpsertBatch::source(std::size_t index, std::size_t position) const {
    if (mixed_.empty()) return rows_[index];
    const auto mixed = mixed_.find(index);
    return mixed != mixed_.end() ? mixed->second[position] : rows_[index];
}

void UpsertBatch::clear() {
    rows_.clear();
    passes_checks_.clear();
    folded_ = 0;
    by_key_ = {};
    mixed_ = {};
}

}  // namespace headrace::pg
