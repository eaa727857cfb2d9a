// The formats whose messages need no memory of each other: GoldenGate, Canal, Maxwell and plain rows.

#include <fmt/format.h>

#include "headrace/kafka/fault.hpp"
#include "kafka/decoding/event.hpp"
#include "kafka/spelling.hpp"

namespace headrace::kafka {
namespace {

using enum Operation;
using Type = Json::Type;

[[noreturn]] void refuse_operation(const Json& event, std::string_view member) {
    throw BadMessage(
        error_class::json,
        event.find(member) == nullptr
            ? fmt::format("the message has no member {}; is the setting format right?", member)
            : fmt::format("{} {} is not an operation that is known", member, shown(event.text_of(member))));
}

void read_golden_gate(const Json& json, const Settings& settings, EventHandler& handler) {
    const std::string type = ascii_lower(json.text_of("op_type"));
    if (type != "i" && type != "u" && type != "un" && type != "d" && type != "t") refuse_operation(json, "op_type");
    if (type == "un" && !settings.partial_updates)
        throw BadMessage(error_class::json, "op_type UN needs the setting partial_updates");
    const std::string_view name = json.text_of("table");
    const std::size_t dot = name.rfind('.');
    const std::string_view qualifier = dot == std::string_view::npos ? "" : name.substr(0, dot);
    Event event{.schema = qualifier.substr(qualifier.rfind('.') + 1),
                .table = name.substr(dot + 1),
                .operation = type == "un" ? patch : update,
                .after = {object_in(json, "after", type != "d" && type != "t")},
                .before = {object_in(json, "before", false)},
                .key_names = json.find("primary_keys"),
                .position = json.text_of("pos"),
                .may_be_partial = true};
    if (type[0] != 'u') event.operation = type == "i" ? insert : (type == "d" ? remove : truncate);
    handler.take(event);
}

void read_canal(const Json& json, const Settings& /*settings*/, EventHandler& handler) {
    const std::string type = ascii_lower(json.text_of("type"));
    Event event{.schema = json.text_of("database"), .table = json.text_of("table"), .operation = truncate};
    if (type == "truncate") return handler.take(event);
    if (json.text_of("isDdl") == "true" || type == "tidb_watermark" || type == "query") return handler.pass_over();
    if (type != "insert" && type != "init" && type != "update" && type != "delete") refuse_operation(json, "type");
    event.operation = type == "delete" ? remove : (type == "update" ? update : insert);
    event.key_names = json.find("pkNames");
    const Json* rows = json.find("data");
    // As Alibaba's DTS has it.
    if (rows == nullptr && event.operation == remove) rows = json.find("old");
    if (rows == nullptr || !rows->is(Type::array))
        throw BadMessage(error_class::json, "the member data is not an array");
    const Json* earlier = event.operation == update ? json.find("old") : nullptr;
    const Json* types = json.find("mysqlType");
    const Encodings encodings = types != nullptr ? encodings_of_mysql(*types) : Encodings();
    if (!encodings.empty()) event.after.encodings = event.before.encodings = &encodings;
    Json::Iterator old = earlier != nullptr ? earlier->begin() : Json::Iterator();
    for (const Json& row : *rows) {
        const bool has_old = earlier != nullptr && old != earlier->end();
        if (!row.is(Type::object) || (earlier != nullptr && !earlier->is(Type::array)))
            throw BadMessage(error_class::json, "the members data and old must be arrays of objects");
        event.after.row = &row;
        event.before.row = has_old && (*old).is(Type::object) ? &*old : nullptr;
        handler.take(event);
        if (has_old) ++old;
    }
}

void read_maxwell(const Json& json, const Settings& /*settings*/, EventHandler& handler) {
    const std::string_view type = json.text_of("type");
    if (type == "bootstrap-start" || type == "bootstrap-complete" || type == "heartbeat" ||
        type.starts_with("table-") || type.starts_with("database-"))
        return handler.pass_over();
    if (type != "insert" && type != "bootstrap-insert" && type != "update" && type != "delete")
        refuse_operation(json, "type");
    handler.take({.schema = json.text_of("database"),
                  .table = json.text_of("table"),
                  .operation = type == "update" ? update : (type == "delete" ? remove : insert),
                  .after = {object_in(json, "data", true)},
                  .before = {type == "update" ? object_in(json, "old", false) : nullptr},
                  .key_names = json.find("primary_key_columns"),
                  .may_be_partial = true});
}

void read_plain(const Json& json, const Settings& /*settings*/, EventHandler& handler) {
    handler.take({.after = {&json}});
}

class ObjectReader final : public EventReader {
public:
    using Read = void (*)(const Json&, const Settings&, EventHandler&);
    ObjectReader(const Settings& settings, Read read_object) : settings_(&settings), read_(read_object) {}

    void read(const Message& message, EventHandler& handler) override {
        const Json& documents = parser_.parse(message.value);
        if (documents.empty()) return handler.pass_over();
        each_object(documents, [this, &handler](const Json& json) { read_(json, *settings_, handler); });
    }

    std::optional<Event> tombstone(const Message& message) override {
        if (settings_->format != Format::json) return std::nullopt;
        Event event{.operation = remove};
        if (!trim(message.key).starts_with('{')) return event;
        const Json& key = *parser_.parse(message.key).begin();
        const Json* payload = key.find("schema") != nullptr ? key.find("payload") : nullptr;
        event.before.row = payload != nullptr && payload->is(Type::object) ? payload : &key;
        return event;
    }

private:
    const Settings* settings_;
    Read read_;
    JsonParser parser_;
};

}  // namespace

const Json* object_in(const Json& event, std::string_view name, bool needed) {
    const Json* member = event.find(name);
    if (member == nullptr ? !needed : member->is(Type::object)) return member;
    throw BadMessage(error_class::json,
                     fmt::format("the member {} is {}", name, member == nullptr ? "missing" : "not an object"));
}

void each_object(const Json& documents, const std::function<void(const Json&)>& use) {
    const auto take = [&](const Json& json) {
        if (!json.is(Type::object)) throw BadMessage(error_class::json, shown(json.raw) + " is not a JSON object");
        use(json);
    };
    for (const Json& document : documents) {
        if (!document.is(Type::array)) {
            take(document);
            continue;
        }
        for (const Json& element : document) take(element);
    }
}

std::unique_ptr<EventReader> event_reader(const Settings& settings, bool one_partition) {
    switch (settings.format) {
        case Format::debezium: return debezium_reader(one_partition);
        case Format::ogg: return std::make_unique<ObjectReader>(settings, read_golden_gate);
        case Format::canal: return std::make_unique<ObjectReader>(settings, read_canal);
        case Format::maxwell: return std::make_unique<ObjectReader>(settings, read_maxwell);
        default: return std::make_unique<ObjectReader>(settings, read_plain);
    }
}

}  // namespace headrace::kafka
