#pragma once

#include <cstdint>
#include <headrace/database.hpp>
#include <optional>
#include <string>
#include <vector>

#include "kafka/properties.hpp"

namespace kafka {

/// A stored task.
struct Definition {
    std::int64_t id = 0;
    std::string name{};
    std::string topic{};
    std::string brokers{};
    std::string state{};
    bool foreground = false;      ///< Workers leave it alone.
    std::int64_t generation = 0;  ///< Rises with each change that must restart it.
    Given own{};
    Given given{};  ///< Its own settings over the global ones.
};

[[nodiscard]] Address address_of(const Definition& definition, const LocalProperties& properties);

/// The stored tasks, and what an operator does to them. What cannot be done throws.
class Consumers {
public:
    explicit Consumers(headrace::Database& database) : database_(&database) {}

    [[nodiscard]] std::optional<Definition> find(const std::string& name);
    [[nodiscard]] Definition named(const std::string& name);
    [[nodiscard]] std::vector<Definition> for_workers();
    [[nodiscard]] Given globals();

    void create(const Definition& definition);
    /// Creates or updates one for this process to run, and starts it.
    /// `family` is the name that it shares with the same command for other partitions, or empty.
    void enter_foreground(const Definition& definition, const std::string& family);
    void start(const std::string& name);
    /// Returns once nothing more of it can commit.
    void stop(const std::string& name);
    void drop(const std::string& name);
    /// Goes past whatever it sleeps on. Returns that, in words.
    std::vector<std::string> skip(const std::string& name);
    void seek(const std::string& name, std::int32_t partition, std::int64_t offset);
    /// Those in `reset` go back to their defaults. Without a name, the settings are global.
    void set(const std::string& name, const Given& given, const std::vector<std::string>& reset);
    void set_brokers(const std::string& name, const std::string& brokers);

private:
    void take_over_partitions(const Definition& heir, const std::string& family);
    [[nodiscard]] std::vector<Definition> select(const std::string& condition,
                                                 const std::vector<std::string>& parameters);
    [[nodiscard]] bool is_running(const Definition& definition);
    void set_state(const Definition& definition, const std::string& state);
    void fence(const Definition& definition);

    headrace::Database* database_;
};

}  // namespace kafka
