#include "formats/avro/json.hpp"

#include "formats/avro/avro_schema.hpp"

namespace headrace::avro {
namespace {

using Form = AvroType::Form;

constexpr std::string_view container_magic = "Obj\x01";
constexpr std::size_t marker_size = 16;

Json decode(const AvroType& type, Cursor& datum) {
    datum.count_value();
    Json value;
    switch (type.form) {
        case Form::null: break;
        case Form::boolean: return datum.byte() != 0;
        case Form::int32:
        case Form::int64: return datum.zigzag();
        case Form::float32: return datum.little_endian<float>();
        case Form::float64: return datum.little_endian<double>();
        case Form::bytes:
        case Form::string: return datum.counted();
        case Form::fixed: return datum.take(type.size);
        case Form::enumeration: return type.members[type.choose(datum)].name;
        case Form::choice: return decode(*type.members[type.choose(datum)].type, datum);
        case Form::array: datum.each_item([&] { value.push_back(decode(type.item(), datum)); }); break;
        case Form::map:
            datum.each_item([&] {
                const std::string key(datum.counted());
                value[key] = decode(type.item(), datum);
            });
            break;
        case Form::record:
            for (const AvroType::Member& field : type.members) {
                if (Json part = decode(*field.type, datum); !part.is_null()) value[field.name] = std::move(part);
            }
    }
    return value;
}

}  // namespace

Json parse_json(std::string_view text) {
    try {
        return Json::parse(text);
    } catch (const Json::exception& error) {
        throw Damaged(std::string("it is not JSON: ") + error.what());
    }
}

std::string json_text(const Json& value) {
    return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

const Json& member(const Json& object, std::string_view name) {
    static const Json nothing;
    const auto found = object.find(name);
    return found != object.end() ? *found : nothing;
}

std::string text_of(const Json& value) {
    return value.is_string() ? value.get<std::string>() : "";
}

std::int64_t number_of(const Json& value) {
    return value.is_number_integer() ? value.get<std::int64_t>() : 0;
}

std::vector<std::string> texts_of(const Json& array) {
    std::vector<std::string> texts;
    for (const Json& item : array) texts.push_back(text_of(item));
    return texts;
}

Json read_avro_datum(const AvroType& type, std::string_view bytes) {
    Cursor datum(bytes);
    return decode(type, datum);
}

std::vector<Json> read_avro_container(std::string_view bytes) {
    Cursor file(bytes);
    if (file.take(container_magic.size()) != container_magic) throw Damaged("it is not an Avro file");
    std::string_view schema;
    file.each_item([&] {
        const std::string_view key = file.counted();
        const std::string_view value = file.counted();
        if (key == "avro.schema") schema = value;
        if (key == "avro.codec" && value != "null")
            throw Damaged("the Avro codec " + std::string(value) + " is not supported");
    });
    const AvroType::Pointer type = parse_avro_schema(schema);
    const std::string_view marker = file.take(marker_size);
    std::vector<Json> records;
    while (!file.at_end()) {
        const std::int64_t count = file.zigzag();
        Cursor block(file.counted());
        if (std::cmp_greater(count, block.rest().size() + 1)) throw Damaged("a block has fewer records than it says");
        for (std::int64_t i = 0; i < count; ++i) records.push_back(decode(*type, block));
        if (file.take(marker_size) != marker) throw Damaged("a block does not end with the file's marker");
    }
    return records;
}

Json read_metadata(std::string_view bytes) {
    if (bytes.empty()) return {};
    if (!bytes.starts_with(container_magic)) return parse_json(bytes);
    std::vector<Json> records = read_avro_container(bytes);
    if (records.empty()) throw Damaged("it holds no record");
    return records.front().is_null() ? Json::object() : std::move(records.front());
}

}  // namespace headrace::avro
