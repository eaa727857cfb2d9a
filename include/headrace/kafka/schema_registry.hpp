#pragma once

#include <memory>

#include "headrace/kafka/client.hpp"
#include "headrace/kafka/settings.hpp"

namespace headrace::kafka {

/// Fetches the schemas that messages name from a registry with Confluent's REST API, and keeps them.
/// Any thread may use it.
class SchemaRegistry;

/// Null if neither the settings nor the property schema.registry.url name one. It does not connect yet.
[[nodiscard]] std::shared_ptr<SchemaRegistry> schema_registry(const Settings& settings, const Properties& properties);

/// Whether the properties have a secret that would be sent to whichever registry the settings name.
[[nodiscard]] bool has_unbound_registry_login(const Properties& properties);

}  // namespace headrace::kafka
