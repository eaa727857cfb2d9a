#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "headrace/kafka/fault.hpp"
#include "headrace/kafka/schema_registry.hpp"
#include "kafka/registry/registry_login.hpp"
#include "kafka/registry/writer_schema.hpp"

namespace headrace::kafka {

class SchemaRegistry {
public:
    explicit SchemaRegistry(RegistryLogin login) : login_(std::move(login)) {}

    /// Throws BadMessage if there is none of that id, or it cannot be used. Throws ErrorCode::transient while the
    /// registry cannot answer, and ErrorCode::input if it will not.
    [[nodiscard]] std::shared_ptr<const WriterSchema> schema(std::uint32_t id);

private:
    struct Known {
        std::shared_ptr<const WriterSchema> schema{};
        Fault fault{};  ///< Without a schema.
        std::chrono::steady_clock::time_point asked{};
    };

    /// Nothing if the registry has no such thing.
    [[nodiscard]] std::optional<std::string> get(const std::string& path);
    [[nodiscard]] std::unique_ptr<WriterSchema> fetch(std::uint32_t id);
    void add_references(const std::string& answer, SchemaTexts& texts, std::size_t depth);

    RegistryLogin login_;
    std::mutex mutex_;
    std::map<std::uint32_t, Known> known_;
};

}  // namespace headrace::kafka
