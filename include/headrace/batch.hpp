#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/column.hpp"
#include "headrace/error.hpp"
#include "headrace/schema.hpp"
#include "headrace/value.hpp"

namespace headrace {

/// Where a batch's rows came from. A Graph numbers the rows of a source that leaves it empty.
struct Provenance {
    std::string input{};            ///< A file, a request or a partition.
    std::uint64_t first_line = 0;   ///< Row i is on first_line + i ...
    std::optional<Column> lines{};  ///< ... unless this int64 column says otherwise.
    std::optional<Column> raw{};    ///< Each record as it was read, as text.
    std::string header{};           ///< The line that names the fields of those records, if there is one.
    std::string reading{};          ///< For Reject::reading.
};

class Row;
struct Changes;

/// Columns of equal length. Copies share their buffers, and any thread may read them.
class HEADRACE_API Batch {
public:
    Batch() = default;
    /// Throws an Error unless the columns have the schema's types and one length.
    Batch(Schema schema, std::vector<Column> columns, Provenance provenance = {});

    [[nodiscard]] const Schema& schema() const { return schema_; }
    [[nodiscard]] std::size_t size() const { return columns_.empty() ? 0 : columns_.front().size(); }
    [[nodiscard]] const std::vector<Column>& columns() const { return columns_; }
    [[nodiscard]] const Column& column(std::size_t index) const { return columns_[index]; }
    [[nodiscard]] const Column& column(std::string_view name) const { return columns_[schema_.index_of(name)]; }
    [[nodiscard]] Row row(std::size_t index) const;

    [[nodiscard]] const Provenance& provenance() const { return provenance_; }
    [[nodiscard]] std::uint64_t line(std::size_t row) const;
    /// A Reject for one row, with its origin and raw text filled in.
    [[nodiscard]] Reject reject(std::size_t row, std::string error, std::string column = {}) const;

    /// Which of a sink's targets the rows are for. Empty means its first.
    [[nodiscard]] const std::string& target() const { return target_; }
    /// Null for plain rows.
    [[nodiscard]] const Changes* changes() const { return changes_.get(); }

    // Each of these keeps the rows' origins, their target and their changes.

    [[nodiscard]] Batch slice(std::size_t first, std::size_t count) const;
    [[nodiscard]] Batch take(std::span<const std::uint32_t> rows) const;
    [[nodiscard]] Batch with_columns(Schema schema, std::vector<Column> columns) const;
    [[nodiscard]] Batch with_provenance(Provenance provenance) const;
    [[nodiscard]] Batch with_target(std::string target) const;
    /// Throws an Error unless they are of as many rows.
    [[nodiscard]] Batch with_changes(Changes changes) const;

private:
    Schema schema_;
    std::vector<Column> columns_;
    Provenance provenance_;
    std::string target_;
    std::shared_ptr<const Changes> changes_;
};

/// What a row does to the stored row with its key. An absent value keeps the stored one, or takes the default.
enum class Operation : std::uint8_t {
    insert,    ///< Updates the row if it is there already. A table with no key takes only these, by default.
    update,    ///< Inserts the row if it is missing.
    patch,     ///< An update that gives only part of the row, so the row must be there.
    move,      ///< A patch for which a missing row is no error.
    remove,    ///< A missing row is no error.
    truncate,  ///< Removes every row.
};

/// Makes changes of a batch's rows.
struct Changes {
    std::vector<Operation> operations{};
    /// The key's fields as they were before an update, a patch or a move. What is absent has not changed.
    std::optional<Batch> old_key{};
    /// For batches whose rows interleave, as those for several tables do: a number for each row that rises through
    /// the whole stream. Such batches come in the order of their first rows. Without it, batch follows batch.
    std::vector<std::uint64_t> order{};

    enum class ReplicaIdentity : std::uint8_t { none, key, whole_row };
    /// For the changes of a PostgreSQL table: how they identify its rows. The tables that inherit from it have changes
    /// of their own, so the sink leaves those alone.
    ReplicaIdentity replica_identity = ReplicaIdentity::none;
};

/// One row of a Batch, which must outlive it.
class HEADRACE_API Row {
public:
    Row(const Batch& batch, std::size_t index) : batch_(&batch), index_(index) {}

    [[nodiscard]] Value operator[](std::string_view field) const { return batch_->column(field).value(index_); }
    [[nodiscard]] Value operator[](std::size_t field) const { return batch_->columns().at(field).value(index_); }

    /// Value::as(), with the field named in the BadValue.
    template <class T>
    [[nodiscard]] T get(std::string_view field) const {
        return get<T>(batch_->schema().index_of(field));
    }
    template <class T>
    [[nodiscard]] T get(std::size_t field) const {
        try {
            return (*this)[field].as<T>();
        } catch (const BadValue& bad) {
            throw BadValue(bad.what(), batch_->schema()[field].name);
        }
    }

private:
    const Batch* batch_;
    std::size_t index_;
};

inline Row Batch::row(std::size_t index) const {
    return {*this, index};
}

/// Builds a Batch row by row. Use it from one thread at a time.
class HEADRACE_API BatchBuilder {
public:
    explicit BatchBuilder(Schema schema);

    /// Appends the whole row, or throws BadValue and appends none of it.
    void append(std::span<const Value> row);
    void append(std::initializer_list<Value> row) { append(std::span(row.begin(), row.size())); }

    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] std::size_t bytes() const;
    /// Hands over the batch, and starts an empty one.
    [[nodiscard]] Batch finish();

private:
    Schema schema_;
    std::vector<ColumnBuilder> columns_;
    std::size_t size_ = 0;
};

}  // namespace headrace
