#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "headrace/kafka/fault.hpp"
#include "kafka/decoding/event.hpp"
#include "kafka/decoding/value_formatter.hpp"

#include "headrace/batch.hpp"

namespace headrace::kafka {

/// Gathers one table's events into a batch.
class TableRows {
public:
    TableRows(std::shared_ptr<const Table> table, const Settings& settings, ValueFormatter& formatter);

    [[nodiscard]] const std::shared_ptr<const Table>& table() const { return table_; }
    [[nodiscard]] const Settings& settings() const { return *settings_; }
    [[nodiscard]] std::size_t size() const { return operations_.size(); }
    [[nodiscard]] std::uint64_t first_order() const { return order_.front(); }

    /// Where an event is from.
    struct Origin {
        const Message* message;
        EventReader* reader;
        std::int64_t line;
        std::uint64_t* next_order;

        [[nodiscard]] Image key() const { return reader->key_of(*message); }
    };

    /// Throws BadMessage or TableTooNarrow, after which forget_from() must be called.
    void add(const Event& event, const Origin& origin);
    /// Takes back the rows of that message and of later ones.
    void forget_from(std::int64_t line);
    [[nodiscard]] Batch finish(const std::string& input);

private:
    struct Value {
        const Json* json = nullptr;
        const Encodings* encodings = nullptr;
        FieldMapper::Closeness closeness{};
    };
    struct Member {
        std::string name;
        FieldMapper::Found found;
    };

    /// Puts each value of the image at its column. Only a `strict` one minds unknown members.
    void locate(const Image& image, std::vector<Value>& values, std::vector<Member>& members, bool strict);
    [[nodiscard]] bool has_key(const std::vector<Value>& values) const;
    [[nodiscard]] bool looks_like_filler(const Json& value, const Encodings* encodings) const;
    void drop_fillers(const Event& event, const Origin& origin);
    /// Leaves the old key in `old_`, and fills in what `new_` lacks of the key.
    void find_keys(const Event& event, const Origin& origin);
    void check_key(Operation operation) const;
    /// For a table without a key, whose rows only all of their values can find.
    void add_keyless(const Event& event, const Origin& origin);
    void add_row(Operation operation, const std::vector<Value>& values, const Origin& origin);
    void meet_unknown(const Json& field, const Encodings* encodings, bool has_rival) const;
    [[nodiscard]] Operation operation_for(const Event& event);
    void append(ColumnBuilder& builder, std::size_t column, const Value& value);
    [[nodiscard]] bool is_key(std::size_t column) const;

    std::shared_ptr<const Table> table_;
    const Settings* settings_;
    ValueFormatter* formatter_;
    std::vector<ColumnBuilder> columns_;
    std::vector<ColumnBuilder> old_key_;
    std::vector<Operation> operations_;
    std::vector<std::uint64_t> order_;
    std::vector<std::int64_t> lines_;
    bool has_old_keys_ = false;

    std::vector<Value> new_;
    std::vector<Value> old_;
    /// Rows mostly repeat the members of the one before, in its order.
    std::vector<Member> new_members_;
    std::vector<Member> old_members_;
    std::vector<Member> key_members_;
};

}  // namespace headrace::kafka
