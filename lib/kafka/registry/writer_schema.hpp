#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kafka/values/encoding.hpp"
#include "kafka/values/json_builder.hpp"

namespace headrace::kafka {

/// A schema as a registry has it, with those that it refers to, each before its first use.
struct SchemaTexts {
    std::string text;
    std::vector<std::string> references{};
    std::vector<std::string> reference_names{};
};

/// Reads the messages that were written with one schema. Any thread may use it.
class WriterSchema {
public:
    struct Decoded {
        const Json* documents;  ///< As JsonParser gives them.
        const Encodings* encodings;
    };

    WriterSchema() = default;
    WriterSchema(const WriterSchema&) = delete;
    WriterSchema& operator=(const WriterSchema&) = delete;
    virtual ~WriterSchema() = default;

    /// Takes what follows the schema's id, and uses one of the two tools. Throws BadMessage.
    [[nodiscard]] virtual Decoded read(std::string_view body, JsonBuilder& builder, JsonParser& parser) const = 0;
};

// These throw BadMessage for a schema that they cannot use.
[[nodiscard]] std::unique_ptr<WriterSchema> avro_schema(const SchemaTexts& texts);
[[nodiscard]] std::unique_ptr<WriterSchema> protobuf_schema(const SchemaTexts& texts);
[[nodiscard]] std::unique_ptr<WriterSchema> json_schema(const SchemaTexts& texts);

}  // namespace headrace::kafka
