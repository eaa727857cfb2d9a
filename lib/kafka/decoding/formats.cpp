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

void read_golden_gate(const Image& object, const Settings& settings, EventHandler& handler) {
    const Json& json = *object.row;
    const std::string type = ascii_lower(json.text_of("op_type"));
    if (type != "i" && type != "u" && type != "un" && type != "d" && type != "t") refuse_operation(json, "op_type");
    if (type == "un" && !settings.partial_updates)
        throw BadMessage(error_class::json, "op_type UN needs the setting partial_updates");
    const auto [schema, table] = split_table_name(json.text_of("table"));
    const Encodings* encodings = object.encodings != nullptr ? object.encodings->image.get() : nullptr;
    Event event{.schema = schema,
                .table = table,
                .operation = type == "un" ? patch : update,
                .after = {object_in(json, "after", type != "d" && type != "t"), encodings},
                .before = {object_in(json, "before", false), encodings},
                .key_names = json.find("primary_keys"),
                .position = json.text_of("pos"),
                .may_be_partial = true};
    if (type[0] != 'u') event.operation = type == "i" ? insert : (type == "d" ? remove : truncate);
    handler.take(event);
}

void read_canal(const Image& object, const Settings& settings, EventHandler& handler) {
    const Json& json = *object.row;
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
    const Encodings encodings =
        types != nullptr ? encodings_of_mysql(*types, settings.create || settings.new_fields == NewFields::add)
                         : Encodings();
    if (!encodings.fields.empty()) event.after.encodings = event.before.encodings = &encodings;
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

void read_maxwell(const Image& object, const Settings& /*settings*/, EventHandler& handler) {
    const Json& json = *object.row;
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

void read_plain(const Image& object, const Settings& /*settings*/, EventHandler& handler) {
    handler.take({.after = object});
}

class ObjectReader final : public EventReader {
public:
    using Read = void (*)(const Image&, const Settings&, EventHandler&);

    ObjectReader(const Settings& settings, const std::shared_ptr<SchemaRegistry>& registry, Read read_object)
        : settings_(&settings), read_(read_object), has_registry_(registry), values_(registry), keys_(registry) {}

    void read(const Message& message, EventHandler& handler) override {
        // Whoever says that the rows are plain JSON may well have columns named schema and payload.
        const Image all =
            settings_->is_recognised ? values_.unwrapped_documents(message.value) : values_.documents(message.value);
        if (trim(message.value).empty()) return handler.pass_over();
        if (all.row->empty() || (*all.row->begin()).is(Type::null)) return handler.take_tombstone();
        const auto take = [&](const Json& json) {
            if (!json.is(Type::object)) throw BadMessage(error_class::json, shown(json.raw) + " is not a JSON object");
            read_({&json, all.encodings}, *settings_, handler);
        };
        for (const Json& document : *all.row) {
            if (!document.is(Type::array)) {
                take(document);
                continue;
            }
            for (const Json& element : document) take(element);
        }
    }

    std::optional<Event> tombstone(const Message& message) override {
        if (settings_->format != Format::json) return std::nullopt;
        return Event{.operation = remove, .before = keys_.key(message.key)};
    }

    std::optional<std::string_view> bare_key(const Message& message) override {
        const std::string_view key = message.key;
        if (key.starts_with('{')) return std::nullopt;
        if (!has_registry_ || !PayloadReader::is_framed(key))
            return key.size() > 1 && key.starts_with('"') && key.ends_with('"') ? key.substr(1, key.size() - 2) : key;
        try {
            const Json& documents = *keys_.documents(key).row;
            if (documents.empty() || (*documents.begin()).type >= Type::array) return std::nullopt;
            return (*documents.begin()).text;
        } catch (const BadMessage&) {
            return key;
        }
    }

private:
    const Settings* settings_;
    Read read_;
    bool has_registry_;
    PayloadReader values_;
    PayloadReader keys_;
};

}  // namespace

const Json* object_in(const Json& event, std::string_view name, bool needed) {
    const Json* member = event.find(name);
    if (member == nullptr ? !needed : member->is(Type::object)) return member;
    throw BadMessage(error_class::json,
                     fmt::format("the member {} is {}", name, member == nullptr ? "missing" : "not an object"));
}

std::pair<std::string_view, std::string_view> split_table_name(std::string_view name) {
    const std::size_t dot = name.rfind('.');
    const std::string_view qualifier = dot == std::string_view::npos ? "" : name.substr(0, dot);
    return {qualifier.substr(qualifier.rfind('.') + 1), name.substr(dot + 1)};
}

std::unique_ptr<EventReader> event_reader(const Settings& settings, const std::shared_ptr<SchemaRegistry>& registry) {
    switch (settings.format) {
        case Format::debezium:
        case Format::flattened: return debezium_reader(settings.format == Format::flattened, registry);
        case Format::ogg: return std::make_unique<ObjectReader>(settings, registry, read_golden_gate);
        case Format::canal: return std::make_unique<ObjectReader>(settings, registry, read_canal);
        case Format::maxwell: return std::make_unique<ObjectReader>(settings, registry, read_maxwell);
        default: return std::make_unique<ObjectReader>(settings, registry, read_plain);
    }
}

}  // namespace headrace::kafka
