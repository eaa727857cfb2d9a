#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "headrace/kafka/fault.hpp"
#include "kafka/decoding/event.hpp"
#include "kafka/spelling.hpp"

namespace headrace::kafka {
namespace {

using enum Operation;

/// Takes a payload out of Kafka Connect's envelope, if it is in one.
class Unwrapper {
public:
    /// It has no row if there is no payload.
    Image open(std::string_view text) {
        text = trim(text);
        // The schema is most of a message, and the same in each of a table's.
        for (const Known& known : known_) {
            if (!text.starts_with(known.start) || !text.ends_with("}}")) continue;
            const Json* payload = only_object(text.substr(known.start.size(), text.size() - known.start.size() - 1));
            if (payload != nullptr) return {payload, &known.encodings};
        }
        const Json& documents = parser_.parse(text);
        if (documents.empty()) return {};
        const Json& json = *documents.begin();
        if (!json.is(Json::Type::object) || json.nodes + 1 != documents.nodes)
            throw BadMessage(error_class::json, "the message is not one JSON object");
        if (!is_envelope(json)) return {&json};
        const Json* payload = object_in(json, "payload", false);
        const Json* schema = json.find("schema");
        if (payload == nullptr || schema == nullptr) return {payload};
        if (payload < schema) return {payload, &(unusual_ = encodings_in(*schema))};
        if (known_.size() == most_known) known_.pop_back();
        known_.push_front({.start = {text.data(), payload->raw.data()}, .encodings = encodings_in(*schema)});
        return {payload, &known_.front().encodings};
    }

private:
    static constexpr std::size_t most_known = 256;
    struct Known {
        std::string start;
        Encodings encodings;
    };

    static bool is_envelope(const Json& json) {
        unsigned found = 0;
        for (const Json& member : json) {
            if (member.name == "op") return false;
            found += member.name == "payload" || member.name == "schema" ? 1U : 0U;
        }
        return found == 2 || (json.find("payload") != nullptr && json.find("payload")->find("op") != nullptr);
    }

    const Json* only_object(std::string_view text) {
        try {
            const Json& documents = parser_.parse(text);
            const bool one = !documents.empty() && (*documents.begin()).nodes + 1 == documents.nodes;
            return one && (*documents.begin()).is(Json::Type::object) ? &*documents.begin() : nullptr;
        } catch (const BadMessage&) {
            return nullptr;
        }
    }

    JsonParser parser_;
    std::deque<Known> known_;
    Encodings unusual_;
};

/// Transaction metadata, heartbeats and schema changes, which are routed into some topics.
bool is_bookkeeping(const Json& json) {
    const bool heartbeat = json.nodes == 2 && json.find("ts_ms") != nullptr;
    const std::string_view status = json.text_of("status");
    return heartbeat || ((status == "BEGIN" || status == "END") && json.find("id") != nullptr) ||
           json.find("ddl") != nullptr || json.find("tableChanges") != nullptr;
}

/// Turns Debezium's messages, with or without an envelope, into events. An event is valid until the next message.
class DebeziumReader final : public EventReader {
public:
    explicit DebeziumReader(bool one_partition) : one_partition_(one_partition) {}

    void read(const Message& message, EventHandler& handler) override {
        const auto [json, encodings] = values_.open(message.value);
        const std::string_view op = json != nullptr ? json->text_of("op") : "";
        if (json == nullptr || op == "m" || (op.empty() && is_bookkeeping(*json))) return handler.pass_over();
        if (op.size() != 1 || std::string_view("crudt").find(op[0]) == std::string_view::npos) {
            throw BadMessage(error_class::json,
                             op.empty() ? "the message has no member op; is the setting format right?"
                                        : fmt::format("op {} is not an operation that is known", shown(op)));
        }
        message_ = &message;
        encodings_ = encodings;
        Event event{.operation = op == "u" ? update : insert,
                    .after = {object_in(*json, "after", op != "d" && op != "t"), encodings},
                    .before = {object_in(*json, "before", false), encodings},
                    .before_is_sparse = false};
        if (op == "d" || op == "t") event.operation = op == "d" ? remove : truncate;
        if (const Json* source = json->find("source")) {
            event.connector = source->text_of("connector");
            event.table = source->text_of("table");
            event.schema = source->text_of("schema");
            if (event.schema.empty()) event.schema = source->text_of("db");
        }
        // The create that follows may lack values that the row has. In another partition it could come first.
        if (event.operation == remove && !message.new_key.empty() && one_partition_) {
            event.after = key_in(new_keys_, message.new_key);
            if (event.after.row != nullptr) event.operation = move;
        }
        handler.take(event);
    }

    std::optional<Event> tombstone(const Message& message) override {
        encodings_ = nullptr;
        Event event{.operation = remove, .before = key_in(keys_, message.key)};
        if (event.before.row == nullptr) return event;
        // The key's schema is named PREFIX.SCHEMA.TABLE.Key. Where several tables share a topic, this field has the
        // name.
        std::string_view name = event.before.row->text_of("__dbz__physicalTableIdentifier");
        const Json* schema = (*key_names_.parse(message.key).begin()).find("schema");
        if (name.empty() && schema != nullptr && schema->text_of("name").ends_with(".Key"))
            name = schema->text_of("name").substr(0, schema->text_of("name").size() - 4);
        if (std::ranges::count(name, '.') < 2) return event;
        event.table = name.substr(name.rfind('.') + 1);
        name.remove_suffix(event.table.size() + 1);
        event.schema = name.substr(name.rfind('.') + 1);
        return event;
    }

    Image message_key() override { return key_in(keys_, message_->key); }

private:
    /// A key that is no JSON object holds no columns.
    Image key_in(Unwrapper& unwrapper, std::string_view text) const {
        if (!trim(text).starts_with('{')) return {};
        try {
            const Image key = unwrapper.open(text);
            return {key.row, key.encodings != nullptr ? key.encodings : encodings_};
        } catch (const BadMessage&) {
            return {};
        }
    }

    bool one_partition_;
    Unwrapper values_;
    Unwrapper keys_;
    Unwrapper new_keys_;
    JsonParser key_names_;
    const Message* message_ = nullptr;
    const Encodings* encodings_ = nullptr;
};

}  // namespace

std::unique_ptr<EventReader> debezium_reader(bool one_partition) {
    return std::make_unique<DebeziumReader>(one_partition);
}

}  // namespace headrace::kafka
