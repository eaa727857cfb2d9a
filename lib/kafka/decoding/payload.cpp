#include "kafka/decoding/payload.hpp"

#include "formats/avro/cursor.hpp"
#include "headrace/kafka/fault.hpp"
#include "kafka/registry/registry.hpp"
#include "kafka/spelling.hpp"

namespace headrace::kafka {
namespace {

constexpr std::size_t most_envelopes = 2048;
/// A zero, and the schema's id.
constexpr std::size_t frame_bytes = 5;

const Json* only_object(const Json& documents) {
    const bool is_one = !documents.empty() && (*documents.begin()).nodes + 1 == documents.nodes;
    return is_one && (*documents.begin()).is(Json::Type::object) ? &*documents.begin() : nullptr;
}

bool is_envelope(const Json& json) {
    unsigned found = 0;
    unsigned others = 0;
    for (const Json& member : json) {
        if (member.name == "op") return false;
        ++(member.name == "payload" || member.name == "schema" ? found : others);
    }
    const Json* payload = json.find("payload");
    const Json* schema = json.find("schema");
    if (payload != nullptr && payload->find("op") != nullptr && (found == 2 || others == 0)) return true;
    return found == 2 && others == 0 && (schema == nullptr || schema->is(Json::Type::object));
}

}  // namespace

Image PayloadReader::read_framed(std::string_view bytes) {
    if (!registry_) {
        throw BadMessage(error_class::schema,
                         "it starts with a zero byte, as a schema registry's formats do; see the setting "
                         "schema_registry");
    }
    if (bytes.size() < frame_bytes) throw BadMessage(error_class::schema, "it ends before its schema's id does");
    if (const auto id = avro::Cursor(bytes.substr(1)).big_endian<std::uint32_t>(); !schema_ || id != schema_id_) {
        schema_ = registry_->schema(id);
        schema_id_ = id;
    }
    const auto [documents, encodings] = schema_->read(bytes.substr(frame_bytes), builder_, parser_);
    return {documents, encodings};
}

Image PayloadReader::documents(std::string_view bytes) {
    return is_framed(bytes) ? read_framed(bytes) : Image{&parser_.parse(bytes)};
}

/// The schema is most of a message, and the same in each of a table's.
Image PayloadReader::in_known_envelope(std::string_view text) {
    if (!text.ends_with("}}")) return {};
    for (std::size_t tried = 0; tried < envelopes_.size(); ++tried) {
        const std::size_t index = (last_envelope_ + tried) % envelopes_.size();
        const std::string& start = envelopes_[index].start;
        // A schema ends with its name, so another table's mostly differs there, and alike ones can be long.
        const std::size_t tail = start.size() - std::min<std::size_t>(start.size(), 64);
        if (text.size() <= start.size() || !text.substr(tail).starts_with(std::string_view(start).substr(tail)) ||
            !text.starts_with(start))
            continue;
        last_envelope_ = index;
        try {
            const Json& payload = parser_.parse(text.substr(start.size(), text.size() - start.size() - 1));
            return {only_object(payload) != nullptr ? &payload : nullptr, &envelopes_[index].encodings};
        } catch (const BadMessage&) {
            return {};
        }
    }
    return {};
}

Image PayloadReader::unwrapped_documents(std::string_view bytes) {
    if (is_framed(bytes)) return read_framed(bytes);
    const std::string_view text = trim(bytes);
    if (const Image known = in_known_envelope(text); known.row != nullptr) return known;
    const Json& documents = parser_.parse(text);
    const Json* json = only_object(documents);
    if (json == nullptr || !is_envelope(*json)) return {&documents};

    const Json* payload = json->find("payload");
    const Json* schema = json->find("schema");
    if (payload == nullptr) return {&parser_.parse({})};
    if (!payload->is(Json::Type::object)) throw BadMessage(error_class::json, "the member payload is not an object");
    const Encodings* encodings = nullptr;
    if (schema != nullptr && payload < schema) {
        encodings = &(unusual_ = encodings_in(*schema));
    } else if (schema != nullptr) {
        if (envelopes_.size() == most_envelopes) envelopes_.pop_front();
        envelopes_.push_back({.start = {text.data(), payload->raw.data()}, .encodings = encodings_in(*schema)});
        encodings = &envelopes_.back().encodings;
    }
    return {&parser_.parse(payload->raw), encodings};
}

Image PayloadReader::object(std::string_view bytes) {
    const auto [documents, encodings] = unwrapped_documents(bytes);
    if (documents->empty() || (*documents->begin()).is(Json::Type::null)) return {};
    const Json* json = only_object(*documents);
    if (json == nullptr) throw BadMessage(error_class::json, "the message is not one JSON object");
    return {json, encodings};
}

Image PayloadReader::key(std::string_view bytes) {
    // A number in binary starts with zeros too. No schema has the id 0.
    const bool has_schema =
        registry_ && is_framed(bytes) && bytes.size() > frame_bytes && bytes.substr(1, 4) != std::string(4, '\0');
    if (!has_schema && !trim(bytes).starts_with('{')) return {};
    try {
        return object(bytes);
    } catch (const BadMessage&) {
        return {};
    }
}

}  // namespace headrace::kafka
