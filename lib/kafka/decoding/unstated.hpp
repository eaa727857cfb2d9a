#pragma once

// Debezium without its envelope does not say what a number counts, nor how a string encodes its value.

#include <string_view>

#include "kafka/decoding/table.hpp"

namespace headrace::kafka {

/// The encoding that the value, the connector and the settings leave. Throws BadValue if they leave several.
[[nodiscard]] Encoding settled_encoding(const Json& value, const Column& column, std::string_view connector,
                                        const Settings& settings);

}  // namespace headrace::kafka
