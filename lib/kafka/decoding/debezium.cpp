#include <fmt/format.h>

#include <algorithm>

#include "headrace/kafka/fault.hpp"
#include "kafka/decoding/event.hpp"
#include "kafka/spelling.hpp"

namespace headrace::kafka {
namespace {

using enum Operation;

/// Whether it has the form PREFIX.SCHEMA.TABLE.
bool names_table(std::string_view name) {
    return std::ranges::count(name, '.') >= 2;
}

/// Avro and Protobuf allow fewer characters in a name than a topic may have.
bool is_sanitised(std::string_view name, std::string_view topic) {
    return std::ranges::equal(name, topic, [](char own, char original) { return own == original || own == '_'; });
}

/// A key's schema is named PREFIX.SCHEMA.TABLE.Key, and a row's ends with Value. Where several tables share a topic, a
/// field of the key has the name.
void name_table(Event& event, const Image& image, const Image& key, std::string_view topic) {
    std::string_view name = key.row != nullptr ? key.row->text_of("__dbz__physicalTableIdentifier") : "";
    if (name.empty() && image.encodings != nullptr) {
        const std::string_view schema = image.encodings->name;
        if (schema.ends_with(".Key") || schema.ends_with(".Value")) name = schema.substr(0, schema.rfind('.'));
    }
    if (!names_table(name) || is_sanitised(name, topic)) name = topic;
    if (names_table(name)) std::tie(event.schema, event.table) = split_table_name(name);
}

/// Turns Debezium's messages into events. An event is valid until the next message.
class DebeziumReader final : public EventReader {
public:
    DebeziumReader(bool is_flattened, const std::shared_ptr<SchemaRegistry>& registry)
        : is_flattened_(is_flattened), values_(registry), keys_(registry), new_keys_(registry) {}

    void read(const Message& message, EventHandler& handler) override {
        const Image value = values_.object(message.value);
        if (value.row == nullptr) return trim(message.value).empty() ? handler.pass_over() : handler.take_tombstone();
        is_flattened_ ? read_row(message, value, handler) : read_change(message, value, handler);
    }

    std::optional<Event> tombstone(const Message& message) override {
        encodings_ = nullptr;
        Event event{.operation = remove, .before = key_of(message)};
        if (event.before.row == nullptr) return event;
        name_table(event, event.before, event.before, message.topic);
        if (is_flattened_) add_new_key(event, message);
        return event;
    }

    Image key_of(const Message& message) override { return key_in(keys_, message.key); }

private:
    void read_change(const Message& message, const Image& value, EventHandler& handler) {
        const Json& json = *value.row;
        const std::string_view op = json.text_of("op");
        if (op == "m" || (op.empty() && is_bookkeeping(json))) return handler.pass_over();
        if (op.size() != 1 || std::string_view("crudt").find(op[0]) == std::string_view::npos) {
            throw BadMessage(error_class::json,
                             op.empty() ? "the message has no member op; is the setting format right?"
                                        : fmt::format("op {} is not an operation that is known", shown(op)));
        }
        encodings_ =
            value.encodings != nullptr && value.encodings->image ? value.encodings->image.get() : value.encodings;
        Event event{.operation = op == "u" ? update : insert,
                    .after = {object_in(json, "after", op != "d" && op != "t"), encodings_},
                    .before = {object_in(json, "before", false), encodings_},
                    .change = &json,
                    .before_is_sparse = false};
        if (op == "d" || op == "t") event.operation = op == "d" ? remove : truncate;
        if (const Json* source = json.find("source")) {
            event.connector = source->text_of("connector");
            event.table = source->text_of("table");
            event.schema = source->text_of("schema");
            if (event.schema.empty()) event.schema = source->text_of("db");
        }
        if (event.operation == remove) add_new_key(event, message);
        handler.take(event);
    }

    /// What ExtractNewRecordState leaves: the row, and any fields that it has added, whose names begin with __.
    void read_row(const Message& message, const Image& row, EventHandler& handler) {
        const Json& json = *row.row;
        if (row.encodings != nullptr && row.encodings->name.starts_with("io.debezium.") && is_bookkeeping(json))
            return handler.pass_over();
        encodings_ = row.encodings;
        const std::string_view op = json.text_of("__op");
        Event event{.operation = op == "u" ? update : insert, .after = row, .may_be_update = op.empty()};
        if (op == "d" || json.text_of("__deleted") == "true") {
            event = {.operation = remove, .before = row, .before_is_sparse = false};
            add_new_key(event, message);
        }
        const bool is_routed = message.key.find("__dbz__") != std::string_view::npos;
        name_table(event, row, is_routed ? key_of(message) : Image(), message.topic);
        for (const auto& [name, plain, of_source] : {std::tuple(&event.table, "__table", "__source_table"),
                                                     std::tuple(&event.schema, "__schema", "__source_schema")}) {
            for (const char* field : {plain, of_source}) {
                if (const Json* given = json.find(field)) *name = given->text;
            }
        }
        handler.take(event);
    }

    /// The create that follows may lack values that the row has. In another partition it could come first.
    void add_new_key(Event& event, const Message& message) {
        if (message.new_key.empty() || !message.is_of_only_partition) return;
        event.after = key_in(new_keys_, message.new_key);
        if (event.after.encodings == nullptr) event.after.encodings = event.before.encodings;
        if (event.after.row != nullptr) event.operation = move;
    }

    Image key_in(PayloadReader& reader, std::string_view bytes) const {
        const Image key = reader.key(bytes);
        return {key.row, key.encodings != nullptr ? key.encodings : encodings_};
    }

    bool is_flattened_;
    PayloadReader values_;
    PayloadReader keys_;
    PayloadReader new_keys_;
    const Encodings* encodings_ = nullptr;  ///< Of the row in the message being read.
};

}  // namespace

bool is_bookkeeping(const Json& json) {
    const bool heartbeat = json.nodes == 2 && json.find("ts_ms") != nullptr;
    const std::string_view status = json.text_of("status");
    return heartbeat || ((status == "BEGIN" || status == "END") && json.find("id") != nullptr) ||
           json.find("ddl") != nullptr || json.find("tableChanges") != nullptr;
}

std::unique_ptr<EventReader> debezium_reader(bool is_flattened, const std::shared_ptr<SchemaRegistry>& registry) {
    return std::make_unique<DebeziumReader>(is_flattened, registry);
}

}  // namespace headrace::kafka
