#pragma once

#include <cstdint>
#include <headrace/database.hpp>
#include <optional>
#include <string>
#include <vector>

#include "kafka/properties.hpp"
#include "kafka/subscription.hpp"

namespace kafka {

/// A stored task.
struct Definition {
    std::int64_t id = 0;
    std::string name{};
    Subscription topics{};
    std::string brokers{};
    std::string state{};
    bool foreground = false;      ///< Workers leave it alone.
    std::int64_t generation = 0;  ///< Rises with each change that must restart it.
    /// Set for a run that has its default name: its target, or empty. Those with the same one hand their offsets on.
    std::optional<std::string> family{};
    Given own{};
    Given given{};  ///< Its own settings over the global ones.
};

[[nodiscard]] Address address_of(const Definition& definition, const LocalProperties& properties);

/// The partition with its topic, which may be left out for a consumer of one.
[[nodiscard]] Partition partition_of(const Definition& definition, Partition given);

/// The stored tasks, and what an operator does to them. What cannot be done throws.
class Consumers {
public:
    explicit Consumers(headrace::Database& database) : database_(&database) {}

    [[nodiscard]] std::optional<Definition> find(const std::string& name);
    [[nodiscard]] Definition named(const std::string& name);
    /// Those that are started or sleeping.
    [[nodiscard]] std::vector<Definition> for_workers();
    [[nodiscard]] Given globals();

    void create(const Definition& definition);
    /// Creates or updates one for this process to run, and starts it.
    void enter_foreground(const Definition& definition);
    /// Takes the offsets of its topics from the rest of its family, and stops those that had them.
    void take_over(const Definition& heir);
    void start(const std::string& name);
    /// Returns once nothing more of it can commit.
    void stop(const std::string& name);
    void drop(const std::string& name);
    /// Goes past whatever it sleeps on. Returns that, in words.
    std::vector<std::string> skip(const std::string& name);
    void seek(const std::string& name, ReadPosition place);
    /// Those in `reset` go back to their defaults. Without a name, the settings are global.
    void set(const std::string& name, const Given& given, const std::vector<std::string>& reset);
    void set_brokers(const std::string& name, const std::string& brokers);
    void set_topics(const std::string& name, const Subscription& topics);
    [[nodiscard]] bool is_running(const Definition& definition);

private:
    void lock_names();
    void refuse_second_reading(const Definition& definition);
    void insert(const Definition& definition, bool foreground);
    void take_over(const Definition& heir, const Definition& holder);
    [[nodiscard]] std::vector<Definition> select(const std::string& condition,
                                                 const std::vector<std::string>& parameters);
    void set_state(const Definition& definition, const std::string& state);
    void fence(const Definition& definition);

    headrace::Database* database_;
};

}  // namespace kafka
