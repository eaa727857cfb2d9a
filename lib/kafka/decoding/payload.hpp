#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>

#include "headrace/kafka/schema_registry.hpp"
#include "kafka/registry/writer_schema.hpp"

namespace headrace::kafka {

/// A row's values, and how they are encoded if the message says.
struct Image {
    const Json* row = nullptr;
    const Encodings* encodings = nullptr;
};

/// Reads a message's key or value: JSON, alone or in Kafka Connect's envelope, or a schema registry's formats.
/// A result holds until the next call. Calls throw BadMessage, and Error if the registry fails.
class PayloadReader {
public:
    /// The registry may be null.
    explicit PayloadReader(std::shared_ptr<SchemaRegistry> registry) : registry_(std::move(registry)) {}

    /// Whether it starts as a schema registry's formats do.
    [[nodiscard]] static bool is_framed(std::string_view bytes) { return bytes.starts_with('\0'); }

    /// All of its values, as one array. An envelope is not looked for.
    [[nodiscard]] Image documents(std::string_view bytes);
    /// The same, but a lone envelope gives its payload.
    [[nodiscard]] Image unwrapped_documents(std::string_view bytes);
    /// Its one object. It has no row if it is empty, or its payload is.
    [[nodiscard]] Image object(std::string_view bytes);
    /// The same for a key. One that is no object holds no columns, and is no error.
    [[nodiscard]] Image key(std::string_view bytes);

private:
    struct Envelope {
        std::string start;  ///< All that comes before the payload.
        Encodings encodings;
    };

    [[nodiscard]] Image read_framed(std::string_view bytes);
    [[nodiscard]] Image in_known_envelope(std::string_view text);

    std::shared_ptr<SchemaRegistry> registry_;
    std::shared_ptr<const WriterSchema> schema_;  ///< That of the last message, which is mostly that of the next.
    std::uint32_t schema_id_ = 0;
    JsonParser parser_;
    JsonBuilder builder_;
    std::deque<Envelope> envelopes_;
    std::size_t last_envelope_ = 0;
    Encodings unusual_;
};

}  // namespace headrace::kafka
