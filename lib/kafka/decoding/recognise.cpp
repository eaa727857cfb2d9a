#include <algorithm>

#include "headrace/kafka/fault.hpp"
#include "kafka/decoding/event.hpp"

namespace headrace::kafka {
namespace {

/// Also one that is null.
bool has(const Json& object, std::string_view name) {
    for (const Json& member : object) {
        if (member.name == name) return true;
    }
    return false;
}

bool is_debezium(const Json& json, std::string_view schema_name) {
    const Json* source = json.find("source");
    const bool has_source = source != nullptr && source->is(Json::Type::object);
    if (has(json, "op") && (has_source || (has(json, "before") && has(json, "after")))) return true;
    return is_bookkeeping(json) &&
           (has_source || has(json, "event_count") || json.nodes == 2 || schema_name.starts_with("io.debezium."));
}

bool repeats_key(const Json& row, const Json* key) {
    if (key == nullptr || key->empty()) return false;
    for (const Json& part : *key) {
        if (!has(row, part.name)) return false;
    }
    return true;
}

}  // namespace

Recognised recognise(const Message& message, PayloadReader& values, PayloadReader& keys) {
    const auto [documents, encodings] = values.unwrapped_documents(message.value);
    const Json* first = documents;
    while (first->is(Json::Type::array) && !first->empty()) first = &*first->begin();
    if (!first->is(Json::Type::object)) {
        const Encodings* key = keys.key(message.key).encodings;
        return {.format = key != nullptr && key->name.ends_with(".Key") ? Format::debezium : Format::json,
                .is_sure = false};
    }

    const Json& json = *first;
    const std::string_view schema_name = encodings != nullptr ? encodings->name : std::string_view();
    if (is_debezium(json, schema_name)) return {Format::debezium};
    if (has(json, "op_type") && (has(json, "table") || has(json, "after") || has(json, "before"))) return {Format::ogg};
    if (has(json, "type") && has(json, "database")) {
        const Json* data = json.find("data");
        if (has(json, "isDdl") || (data != nullptr && data->is(Json::Type::array))) return {Format::canal};
        if (has(json, "table") && (has(json, "ts") || has(json, "xid")) && (has(json, "data") || has(json, "sql")))
            return {Format::maxwell};
    }
    if (has(json, "__deleted") || has(json, "__op") || schema_name.ends_with(".Value")) return {Format::flattened};
    if (encodings == nullptr && std::ranges::count(message.topic, '.') >= 2 &&
        repeats_key(json, keys.key(message.key).row)) {
        throw BadMessage(error_class::json,
                         "it could be a plain row, or one that Debezium has flattened, whose values are spelt "
                         "differently; set format to json or debezium-flat");
    }
    return {Format::json};
}

}  // namespace headrace::kafka
