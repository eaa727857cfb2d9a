#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "headrace/batch.hpp"
#include "postgres/replication/pgoutput.hpp"

namespace headrace::pg {

/// What a relation's changes are to become.
struct RelationUse {
    std::string target{};            ///< Empty if they are dropped.
    std::vector<std::string> key{};  ///< Without one, an update is a remove of the whole old row, and an insert.
    std::set<std::string> left_out{};
    /// It is one of several that feed the target, so it cannot be truncated without them.
    std::size_t feeders = 1;
};

/// Gathers the row messages of pgoutput into batches of changes, one for each table.
class ChangeBatches {
public:
    /// Holds for the changes that follow.
    void define(const Relation& relation, RelationUse use);
    /// For an insert, an update, a delete or a truncate, whose letter has been read.
    void add(char kind, MessageCursor& message);

    [[nodiscard]] bool empty() const { return count_ == taken_; }
    /// In the order of their first changes.
    [[nodiscard]] std::vector<Batch> take();

private:
    struct Table {
        RelationUse use;
        std::string name;
        Schema schema;
        Schema key_schema;
        std::vector<std::size_t> places;  ///< For each field, its place in a message's row.
        std::vector<std::size_t> key_places;
        std::vector<Datum> old_row;
        std::vector<Datum> new_row;

        std::vector<ColumnBuilder> columns;
        std::vector<ColumnBuilder> old_key;
        ColumnBuilder lines{Kind::int64};
        Changes changes;
    };

    [[nodiscard]] Table& table_in(MessageCursor& message);
    void update(Table& table, MessageCursor& message);
    void truncate(MessageCursor& message);
    void append(Table& table, Operation operation, const std::vector<Datum>& row);
    void finish(Table& table);

    std::map<std::uint32_t, Table> tables_;
    std::vector<Table*> filled_;
    std::vector<Batch> finished_;
    std::uint64_t count_ = 0;
    std::uint64_t taken_ = 0;
};

}  // namespace headrace::pg
