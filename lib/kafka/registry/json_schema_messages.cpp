// Messages with a JSON Schema. They are JSON, so the schema only says what their values mean.

#include "formats/avro/json.hpp"
#include "kafka/registry/writer_schema.hpp"

namespace headrace::kafka {
namespace {

using avro::member;
using Node = avro::Json;

/// A schema may refer to itself.
constexpr int most_steps = 20;

std::string word_of(const Node& node, std::string_view name) {
    const Node& value = member(node, name);
    return value.is_string() ? value.get<std::string>() : "";
}

/// The one type that it allows besides null, or nothing.
std::string type_of(const Node& node) {
    const Node& types = member(node, "type");
    if (!types.is_array()) return word_of(node, "type");
    std::vector<std::string> names = avro::texts_of(types);
    std::erase(names, "null");
    return names.size() == 1 ? names[0] : "";
}

class JsonSchema final : public WriterSchema {
public:
    explicit JsonSchema(const SchemaTexts& texts) {
        documents_[""] = avro::parse_json(texts.text);
        for (std::size_t i = 0; i < texts.references.size(); ++i)
            documents_[texts.reference_names[i]] = avro::parse_json(texts.references[i]);
        encodings_ = encodings_for({&documents_[""], &documents_[""]}, true);
        documents_.clear();
    }

    Decoded read(std::string_view body, JsonBuilder& /*builder*/, JsonParser& parser) const override {
        return {&parser.parse(body), &encodings_};
    }

private:
    struct Place {
        const Node* node;
        const Node* document;
    };

    /// Follows references, and choices between null and one other schema.
    [[nodiscard]] Place resolved(Place place) const {
        for (int step = 0; step < most_steps; ++step) {
            if (const std::string reference = word_of(*place.node, "$ref"); !reference.empty()) {
                const std::size_t mark = std::min(reference.find('#'), reference.size());
                const auto other = documents_.find(reference.substr(0, mark));
                const std::string path = reference.substr(std::min(mark + 1, reference.size()));
                if (other == documents_.end() || (!path.empty() && path[0] != '/')) break;
                const Node* document = mark > 0 ? &other->second : place.document;
                if (!document->contains(Node::json_pointer(path))) break;
                place = {&document->at(Node::json_pointer(path)), document};
                continue;
            }
            std::vector<const Node*> choices;
            for (const char* keyword : {"oneOf", "anyOf"}) {
                for (const Node& choice : member(*place.node, keyword)) {
                    if (word_of(choice, "type") != "null") choices.push_back(&choice);
                }
            }
            if (choices.size() != 1) break;
            place.node = choices[0];
        }
        return place;
    }

    [[nodiscard]] Encoding encoding_for(Place given, bool is_item = false) const {
        static const std::map<std::string, const char*> formats{
            {"date-time", "timestamptz"}, {"date", "date"}, {"uuid", "uuid"}, {"duration", "interval"}};
        const auto [node, document] = resolved(given);
        std::string type = type_of(*node);
        if (type == "array" && !is_item) return list_of(encoding_for({&member(*node, "items"), document}, true));
        if (const std::string connect = word_of(*node, "connect.type"); !connect.empty()) type = connect;
        const Node& parameters = member(*node, "connect.parameters");
        Encoding encoding = encoding_of({type == "integer" ? "int64" : type, word_of(*node, "title"),
                                         word_of(parameters, "scale"), word_of(parameters, "length")});
        if (type == "number") encoding.sql_type = "numeric";
        if (const auto format = formats.find(word_of(*node, "format")); format != formats.end() && type == "string")
            encoding.sql_type = format->second;
        for (const Node* holder : {node, given.node}) {
            if (!member(*holder, "default").is_null()) encoding.default_json = avro::json_text((*holder)["default"]);
        }
        return encoding;
    }

    [[nodiscard]] Encodings encodings_for(Place given, bool may_have_image) const {
        const auto [node, document] = resolved(given);
        Encodings encodings{.name = word_of(*node, "title")};
        for (const auto& property : member(*node, "properties").items()) {
            const Place field{&property.value(), document};
            if (may_have_image && is_image(property.key()) && type_of(*resolved(field).node) == "object")
                encodings.image = std::make_shared<const Encodings>(encodings_for(field, false));
            encodings.fields[property.key()] = encoding_for(field);
        }
        return encodings;
    }

    std::map<std::string, Node> documents_;  ///< By the names that references use. Only while it is being made.
    Encodings encodings_;
};

}  // namespace

std::unique_ptr<WriterSchema> json_schema(const SchemaTexts& texts) {
    return std::make_unique<JsonSchema>(texts);
}

}  // namespace headrace::kafka
