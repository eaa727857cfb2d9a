#include "headrace/batch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/strings.hpp"
#include "data/batch/cells.hpp"
#include "data/batch/csv_record.hpp"

namespace headrace {
namespace {

std::shared_ptr<const Changes> changes_at(const Changes& all, std::span<const std::uint32_t> rows) {
    const auto some = std::make_shared<Changes>();
    for (const std::uint32_t row : rows) {
        some->operations.push_back(all.operations[row]);
        if (!all.order.empty()) some->order.push_back(all.order[row]);
    }
    if (all.old_key) some->old_key = all.old_key->take(rows);
    some->replica_identity = all.replica_identity;
    return some;
}

}  // namespace

Batch::Batch(Schema schema, std::vector<Column> columns, Provenance provenance)
    : schema_(std::move(schema)), columns_(std::move(columns)), provenance_(std::move(provenance)) {
    if (columns_.size() != schema_.size()) {
        throw Error(ErrorCode::usage,
                    fmt::format("a batch has {} columns for {} fields", columns_.size(), schema_.size()));
    }
    for (std::size_t i = 0; i < columns_.size(); ++i) {
        const Field& field = schema_[i];
        if (columns_[i].type() != field.type || columns_[i].size() != size()) {
            throw Error(ErrorCode::usage,
                        fmt::format("field {} needs {} values of type {}, but its column has {} of type {}",
                                    in_quotes(field.name), size(), field.type.name(), columns_[i].size(),
                                    columns_[i].type().name()));
        }
    }
    const auto fits = [&](const std::optional<Column>& column, Kind kind) {
        return !column || (column->size() == size() && column->type() == Type(kind));
    };
    if (!fits(provenance_.lines, Kind::int64) || !fits(provenance_.raw, Kind::text)) {
        throw Error(ErrorCode::usage, "a batch's provenance does not fit its rows");
    }
}

std::uint64_t Batch::line(std::size_t row) const {
    if (!provenance_.lines) return provenance_.first_line + row;
    return static_cast<std::uint64_t>(provenance_.lines->values<std::int64_t>()[row]);
}

Reject Batch::reject(std::size_t row, std::string error, std::string column) const {
    const std::optional<std::size_t> field = column.empty() ? std::nullopt : schema_.find(column);
    return {.input = provenance_.input,
            .line = line(row),
            .column = std::move(column),
            .value = field && !columns_[*field].is_null(row) ? cell_text(columns_[*field], row) : std::string(),
            .error = std::move(error),
            .raw = provenance_.raw ? std::string(provenance_.raw->text(row)) : csv_record(*this, row),
            .header = provenance_.raw ? provenance_.header : csv_header(schema_),
            .reading = provenance_.raw ? provenance_.reading : reading_of_record(*this, row)};
}

Batch Batch::slice(std::size_t first, std::size_t count) const {
    Batch part = *this;
    for (Column& column : part.columns_) column = column.slice(first, count);
    Provenance& origin = part.provenance_;
    origin.first_line += first;
    if (origin.lines) origin.lines = origin.lines->slice(first, count);
    if (origin.raw) origin.raw = origin.raw->slice(first, count);
    if (changes_) {
        std::vector<std::uint32_t> rows(count);
        std::iota(rows.begin(), rows.end(), static_cast<std::uint32_t>(first));
        part.changes_ = changes_at(*changes_, rows);
    }
    return part;
}

Batch Batch::take(std::span<const std::uint32_t> rows) const {
    Batch part = *this;
    for (Column& column : part.columns_) column = column.take(rows);
    Provenance& origin = part.provenance_;
    if (origin.raw) origin.raw = origin.raw->take(rows);
    const auto lines = std::make_shared<std::vector<std::int64_t>>(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) (*lines)[i] = static_cast<std::int64_t>(line(rows[i]));
    origin.lines = Column(Kind::int64, rows.size(), {.values = lines->data(), .owner = lines});
    if (changes_) part.changes_ = changes_at(*changes_, rows);
    return part;
}

Batch Batch::with_columns(Schema schema, std::vector<Column> columns) const {
    Batch changed(std::move(schema), std::move(columns), provenance_);
    if (changes_ && changed.size() != size()) throw Error(ErrorCode::usage, "new columns do not fit a batch's changes");
    changed.target_ = target_;
    changed.changes_ = changes_;
    return changed;
}

Batch Batch::with_provenance(Provenance provenance) const {
    Batch changed(schema_, columns_, std::move(provenance));
    changed.target_ = target_;
    changed.changes_ = changes_;
    return changed;
}

Batch Batch::with_target(std::string target) const {
    Batch changed = *this;
    changed.target_ = std::move(target);
    return changed;
}

Batch Batch::with_changes(Changes changes) const {
    const bool fits = changes.operations.size() == size() && (!changes.old_key || changes.old_key->size() == size()) &&
                      (changes.order.empty() || changes.order.size() == size());
    if (!fits) throw Error(ErrorCode::usage, "a batch's changes do not fit its rows");
    if (!std::ranges::is_sorted(changes.order))
        throw Error(ErrorCode::usage, "the order of a batch's changes must rise");
    Batch changed = *this;
    changed.changes_ = std::make_shared<const Changes>(std::move(changes));
    return changed;
}

BatchBuilder::BatchBuilder(Schema schema) : schema_(std::move(schema)) {
    for (const Field& field : schema_.fields()) columns_.emplace_back(field.type);
}

void BatchBuilder::append(std::span<const Value> row) {
    if (row.size() != columns_.size()) {
        throw BadValue(fmt::format("the row has {} values, but there are {} fields", row.size(), columns_.size()));
    }
    std::size_t i = 0;
    try {
        for (; i < row.size(); ++i) columns_[i].append(row[i]);
    } catch (const BadValue& bad) {
        for (ColumnBuilder& column : columns_) column.truncate(size_);
        throw BadValue(bad.what(), schema_[i].name);
    }
    ++size_;
}

std::size_t BatchBuilder::bytes() const {
    std::size_t total = 0;
    for (const ColumnBuilder& column : columns_) total += column.bytes();
    return total;
}

Batch BatchBuilder::finish() {
    std::vector<Column> columns;
    columns.reserve(columns_.size());
    for (ColumnBuilder& column : columns_) columns.push_back(column.finish());
    size_ = 0;
    return {schema_, std::move(columns)};
}

}  // namespace headrace
