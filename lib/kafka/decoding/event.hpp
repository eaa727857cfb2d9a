#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "headrace/kafka/settings.hpp"
#include "kafka/decoding/payload.hpp"

#include "headrace/batch.hpp"

namespace headrace::kafka {

/// JsonParser::padding bytes past each part may be read.
struct Message {
    std::string_view value;
    std::string_view key;
    std::string_view new_key;  ///< From a header of Debezium's, on the delete that begins a change of key.
    std::string_view topic;
    bool is_of_only_partition = false;
};

/// One change of one row, in any format.
struct Event {
    std::string_view schema{};
    std::string_view table{};
    Operation operation = Operation::insert;
    Image after{};
    Image before{};                   ///< May have only some columns.
    const Json* key_names = nullptr;  ///< An array, if the message lists them.
    std::string_view position{};      ///< GoldenGate's.
    std::string_view connector{};     ///< Debezium's.
    const Json* change = nullptr;     ///< All of Debezium's message.
    /// An update that lacks a column of the table is a patch.
    bool may_be_partial = false;
    /// A part of the key that `before` lacks has not changed. Otherwise only a whole key there counts.
    bool before_is_sparse = true;
    bool may_be_update = false;  ///< It is given as an insert, because the message does not say.
};

class EventHandler {
public:
    virtual void take(const Event& event) = 0;
    /// Something that changes no row.
    virtual void pass_over() = 0;
    /// A message that spells its value as null, which is as good as having none.
    virtual void take_tombstone() = 0;

protected:
    ~EventHandler() = default;
};

/// Finds the events in one format's messages.
class EventReader {
public:
    EventReader() = default;
    EventReader(const EventReader&) = delete;
    EventReader& operator=(const EventReader&) = delete;
    virtual ~EventReader() = default;

    /// Throws BadMessage.
    virtual void read(const Message& message, EventHandler& handler) = 0;
    /// The delete that a message with a key and no value stands for, if it does in this format.
    [[nodiscard]] virtual std::optional<Event> tombstone(const Message& /*message*/) { return std::nullopt; }
    /// The message's key, if it holds columns. It lasts until the next call.
    [[nodiscard]] virtual Image key_of(const Message& /*message*/) { return {}; }
    /// The text of a key that is one value, or nothing.
    [[nodiscard]] virtual std::optional<std::string_view> bare_key(const Message& /*message*/) { return std::nullopt; }
};

/// The settings outlive it, and have a format.
[[nodiscard]] std::unique_ptr<EventReader> event_reader(const Settings& settings,
                                                        const std::shared_ptr<SchemaRegistry>& registry);
[[nodiscard]] std::unique_ptr<EventReader> debezium_reader(bool is_flattened,
                                                           const std::shared_ptr<SchemaRegistry>& registry);

struct Recognised {
    Format format = Format::json;
    bool is_sure = true;  ///< A message without a row says too little about the next.
};

/// Throws BadMessage if the message could be in several formats.
[[nodiscard]] Recognised recognise(const Message& message, PayloadReader& values, PayloadReader& keys);
/// Debezium's transaction metadata, heartbeats and schema changes.
[[nodiscard]] bool is_bookkeeping(const Json& json);

/// The schema and the table that a name ends with, as in shop.public.orders.
[[nodiscard]] std::pair<std::string_view, std::string_view> split_table_name(std::string_view name);

/// The member, if it is an object. Throws if it is anything else but null, or is `needed` and missing.
[[nodiscard]] const Json* object_in(const Json& event, std::string_view name, bool needed);

}  // namespace headrace::kafka
