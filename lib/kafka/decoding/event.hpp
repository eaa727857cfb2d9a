#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "headrace/kafka/settings.hpp"
#include "kafka/decoding/encoding.hpp"
#include "kafka/decoding/json.hpp"

#include "headrace/batch.hpp"

namespace headrace::kafka {

/// JsonParser::padding bytes past each part may be read.
struct Message {
    std::string_view value;
    std::string_view key;
    std::string_view new_key;  ///< From a header of Debezium's, on the delete that begins a change of key.
};

/// A row's values, and how they are encoded if the message says.
struct Image {
    const Json* row = nullptr;
    const Encodings* encodings = nullptr;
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
    /// An update that lacks a column of the table is a patch.
    bool may_be_partial = false;
    /// A part of the key that `before` lacks has not changed. Otherwise only a whole key there counts.
    bool before_is_sparse = true;
};

class EventHandler {
public:
    virtual void take(const Event& event) = 0;
    /// Something that changes no row.
    virtual void pass_over() = 0;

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
    /// That of the message being read, if it holds columns.
    [[nodiscard]] virtual Image message_key() { return {}; }
};

[[nodiscard]] std::unique_ptr<EventReader> event_reader(const Settings& settings, bool one_partition);
[[nodiscard]] std::unique_ptr<EventReader> debezium_reader(bool one_partition);

/// The member, if it is an object. Throws if it is anything else but null, or is `needed` and missing.
[[nodiscard]] const Json* object_in(const Json& event, std::string_view name, bool needed);

/// Calls `use` with each object in the parser's result, also those in a top-level array. Throws for anything else.
void each_object(const Json& documents, const std::function<void(const Json&)>& use);

}  // namespace headrace::kafka
