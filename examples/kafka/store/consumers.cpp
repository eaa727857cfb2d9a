#include "kafka/store/consumers.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <headrace/kafka/schema_registry.hpp>
#include <nlohmann/json.hpp>
#include <thread>

#include "kafka/library.hpp"
#include "kafka/store/sql.hpp"
#include "kafka/text.hpp"

namespace kafka {
namespace {

using headrace::Record;

constexpr std::size_t longest_name = 500;
constexpr std::chrono::seconds stop_patience{5};

[[noreturn]] void refuse(const std::string& message) {
    throw headrace::Error(headrace::ErrorCode::input, message);
}

std::string checked_brokers(const std::string& brokers) {
    const std::vector<std::string> items = items_of(brokers);
    // What follows an @ would be stored with a password before it.
    if (items.empty() || std::ranges::any_of(items, [](const std::string& item) {
            return item.find_first_of("@ ;=") != std::string::npos || plain_text(item) != item;
        }))
        wrong("the brokers are written as host:port,host:port");
    return fmt::format("{}", fmt::join(items, ","));
}

void check_name(const Definition& definition) {
    if (definition.name.empty() || definition.name.size() > longest_name ||
        plain_text(definition.name) != definition.name)
        wrong(fmt::format("a consumer's name is text of 1 to {} bytes, not {}", longest_name, shown(definition.name)));
}

/// Whether both settings of `partitions` have one in common.
bool overlap(const std::vector<std::int32_t>& some, const std::vector<std::int32_t>& others) {
    return some.empty() || others.empty() || std::ranges::find_first_of(some, others) != some.end();
}

bool share_a_topic(const Subscription& one, const Subscription& other) {
    const auto has_one_of = [](const Subscription& reader, const Subscription& named) {
        return std::ranges::any_of(named.names(), [&](const std::string& topic) { return reader.includes(topic); });
    };
    return has_one_of(one, other) || has_one_of(other, one);
}

Given over(Given own, const Given& globals) {
    own.insert(globals.begin(), globals.end());
    return own;
}

}  // namespace

Address address_of(const Definition& definition, const LocalProperties& properties) {
    const std::string group = settings_from(definition.given, false).group;
    Properties own = properties.of(definition.name);
    // Whoever may define a consumer could otherwise name a broker of their own, and be sent the password.
    const auto is_login = [](const auto& property) { return property.first.starts_with("sasl."); };
    if (std::ranges::any_of(own, is_login) && !own.contains("bootstrap.servers") &&
        !own.contains("metadata.broker.list") && !properties.trusts(definition.brokers))
        refuse(
            "this process has a SASL login, but does not say which brokers it is for; add bootstrap.servers to its "
            "properties");
    if (has_unbound_registry_login(own) && definition.given.contains("schema_registry"))
        refuse(
            "this process has a login for a schema registry, but does not say which; add schema.registry.url to its "
            "properties");
    return {.brokers = definition.brokers,
            .group = group.empty() ? "headrace-" + definition.name : group,
            .properties = std::move(own)};
}

Partition partition_of(const Definition& definition, Partition given) {
    if (given.topic.empty() && !definition.topics.is_one_topic())
        refuse(fmt::format("the consumer {} has several topics; name one with TOPIC", shown(definition.name)));
    if (given.topic.empty()) given.topic = definition.topics.names().front();
    if (!definition.topics.includes(given.topic))
        refuse(fmt::format("the consumer {} does not read {}", shown(definition.name), shown(given.topic)));
    return given;
}

Given Consumers::globals() {
    Given given;
    for (const Record& row : database_->query("SELECT name, value FROM headrace.kafka_settings"))
        given[row.text(0)] = row.text(1);
    return given;
}

std::vector<Definition> Consumers::select(const std::string& condition, const std::vector<std::string>& parameters) {
    std::vector<Definition> found;
    for (const Record& row : database_->query(fmt::format(R"(
        SELECT id, c.name, topic, topic_pattern, brokers, state, foreground, generation, family, settings,
            (SELECT pg_catalog.json_object_agg(name, value) FROM headrace.kafka_settings)
        FROM headrace.kafka_consumers c WHERE {} ORDER BY id)",
                                                          condition),
                                              parameters)) {
        const auto given_in = [&](std::size_t column) {
            return row.is_null(column) ? Given() : nlohmann::json::parse(row.text(column)).get<Given>();
        };
        found.push_back({.id = row.number(0),
                         .name = row.text(1),
                         .topics = {row.text(2), row.text(3)},
                         .brokers = row.text(4),
                         .state = row.text(5),
                         .foreground = row.flag(6),
                         .generation = row.number(7),
                         .family = row.cells()[8],
                         .own = given_in(9),
                         .given = over(given_in(9), given_in(10))});
    }
    return found;
}

std::optional<Definition> Consumers::find(const std::string& name) {
    std::vector<Definition> found = select("lower(c.name) = lower($1)", {name});
    return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

Definition Consumers::named(const std::string& name) {
    std::optional<Definition> found = find(name);
    if (!found) refuse(fmt::format("there is no consumer {}; SHOW TRANSACTION CONSUMER lists them", shown(name)));
    return std::move(*found);
}

std::vector<Definition> Consumers::for_workers() {
    return select("state <> 'stopped' AND NOT foreground", {});
}

bool Consumers::is_running(const Definition& definition) {
    return definition.state == "started" &&
           (!definition.foreground ||
            !database_
                 ->query("SELECT FROM headrace.kafka_live_members WHERE consumer = $1", {std::to_string(definition.id)})
                 .empty());
}

/// Runs that begin at the same time must see each other.
void Consumers::lock_names() {
    database_->query("SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtext('headrace-kafka consumers'))");
}

void Consumers::insert(const Definition& definition, bool foreground) {
    database_->query(R"(
        INSERT INTO headrace.kafka_consumers (name, topic, topic_pattern, brokers, settings, foreground)
        VALUES ($1, $2, $3, $4, pg_catalog.json_object($5::text[])::jsonb, $6))",
                     {definition.name, definition.topics.list(), definition.topics.pattern(),
                      checked_brokers(definition.brokers), pairs_of(definition.own), foreground ? "t" : "f"});
}

void Consumers::create(const Definition& definition) {
    check_name(definition);
    (void)settings_from(over(definition.own, globals()), false);
    database_->transaction([&] {
        lock_names();
        if (find(definition.name)) refuse(fmt::format("there is a consumer {} already", shown(definition.name)));
        insert(definition, false);
    });
}

/// Without this, another list of topics or partitions would read the same messages again under its new name.
void Consumers::take_over(const Definition& heir) {
    if (!heir.family) return;
    database_->transaction([&] {
        lock_names();
        for (const Definition& holder :
             select("id <> $1 AND foreground AND lower(family) = lower($2)", {std::to_string(heir.id), *heir.family}))
            take_over(heir, holder);
    });
}

void Consumers::take_over(const Definition& heir, const Definition& holder) {
    const std::vector<std::int32_t> wanted = settings_from(heir.given, false).partitions;
    std::vector<Partition> taken;
    bool has_shared_offsets = false;
    // A topic of the same name in another cluster has another id.
    for (const Record& row : database_->query(R"(
        SELECT o.topic, o.partition, coalesce(own.topic_id, '') IN ('', theirs.topic_id) FROM headrace.kafka_offsets o
            LEFT JOIN headrace.kafka_topics theirs ON (theirs.consumer, theirs.topic) = (o.consumer, o.topic)
            LEFT JOIN headrace.kafka_topics own ON (own.consumer, own.topic) = ($1::bigint, o.topic)
        WHERE o.consumer = $2)",
                                              {std::to_string(heir.id), std::to_string(holder.id)})) {
        const Partition partition{row.text(0), static_cast<std::int32_t>(row.number(1))};
        if (!heir.topics.includes(partition.topic)) continue;
        has_shared_offsets = true;
        if (row.flag(2) && overlap(wanted, {partition.number})) taken.push_back(partition);
    }
    // A run that has only just begun has no offsets yet.
    const bool would_read = !has_shared_offsets && holder.state == "started" &&
                            share_a_topic(heir.topics, holder.topics) &&
                            overlap(wanted, settings_from(holder.given, false).partitions);
    if (taken.empty() && !would_read) return;

    // It must not begin those partitions afresh. The first UPDATE waits for a commit of its own that is under way.
    set_state(holder, "stopped");
    if (taken.empty()) return;
    for (const char* statement :
         {"UPDATE headrace.kafka_offsets SET epoch = 0 WHERE consumer = $2 AND (topic, \"partition\") IN (TABLE taken)",
          R"(INSERT INTO headrace.kafka_offsets (consumer, topic, "partition") SELECT $1, * FROM taken
                WHERE (topic, "partition") NOT IN (SELECT topic, "partition" FROM headrace.kafka_offsets WHERE consumer = $1))",
          R"(UPDATE headrace.kafka_offsets own
                SET next_offset = theirs.next_offset, leader_epoch = theirs.leader_epoch, memory = theirs.memory
                FROM headrace.kafka_offsets theirs JOIN taken USING (topic, "partition")
                WHERE (own.consumer, theirs.consumer, own.topic, own.partition) = ($1, $2, theirs.topic, theirs.partition)
                    AND theirs.next_offset > coalesce(own.next_offset, -1))",
          "DELETE FROM headrace.kafka_offsets WHERE consumer = $2 AND (topic, \"partition\") IN (TABLE taken)",
          "DELETE FROM headrace.kafka_topics WHERE consumer = $1 AND topic IN (SELECT topic FROM taken)",
          R"(INSERT INTO headrace.kafka_topics SELECT $1, topic, topic_id FROM headrace.kafka_topics
                WHERE consumer = $2 AND topic IN (SELECT topic FROM taken))",
          "UPDATE headrace.kafka_consumers SET generation = generation + 1, has_begun = true WHERE id = $1"}) {
        database_->query(fmt::format(R"(
            WITH taken AS (SELECT * FROM unnest($3::text[], $4::int[]) given (topic, "partition") WHERE $1::bigint <> $2::bigint)
            {})",
                                     statement),
                         {std::to_string(heir.id), std::to_string(holder.id), topics_of(taken, std::identity()),
                          numbers_of(taken, std::identity())});
    }
}

/// A run without a target loads the tables that its messages name, and one of those may be another run's target.
void Consumers::refuse_second_reading(const Definition& definition) {
    if (!definition.family) return;
    const bool has_target = !definition.family->empty();
    const auto has_rows = [&](const Definition& run) {
        const std::string target = settings_from(run.own, false).target;
        return database_->describe(target) &&
               !database_->query(fmt::format("SELECT FROM {} LIMIT 1", database_->qualified_name(target))).empty();
    };
    for (const Definition& other : select("foreground AND (family = '') = $1", {has_target ? "t" : "f"})) {
        const std::vector<Record> read = database_->query(
            "SELECT DISTINCT topic FROM headrace.kafka_offsets WHERE consumer = $1 AND next_offset > 0",
            {std::to_string(other.id)});
        const auto is_shared = [&](const Record& row) { return definition.topics.includes(row.text(0)); };
        const auto shared = std::ranges::find_if(read, is_shared);
        if (shared == read.end() || !has_rows(has_target ? definition : other)) continue;
        refuse(
            fmt::format("the topic {0} has been read {1} --target as the consumer {2}, and its rows might be loaded "
                        "twice; give --name {2} to go on from there, or another name to read it again",
                        shown(shared->text(0)), has_target ? "without" : "with", shown(other.name)));
    }
}

void Consumers::enter_foreground(const Definition& definition) {
    check_name(definition);
    (void)settings_from(over(definition.own, globals()));
    database_->transaction([&] {
        lock_names();
        if (!find(definition.name)) {
            refuse_second_reading(definition);
            insert(definition, true);
        }
        const Definition stored = named(definition.name);
        const bool are_patterns = !stored.topics.pattern().empty() && !definition.topics.pattern().empty();
        if (!stored.foreground || (!are_patterns && !share_a_topic(stored.topics, definition.topics))) {
            refuse(fmt::format("the consumer {} {}; choose another --name, or drop it", shown(stored.name),
                               stored.foreground ? "reads the topic " + stored.topics.title()
                                                 : "was made with CREATE, and is run by workers"));
        }
        const std::string brokers = checked_brokers(definition.brokers);
        const bool is_changed = stored.brokers != brokers || stored.own != definition.own ||
                                stored.topics.title() != definition.topics.title();
        if (is_changed || stored.family != definition.family) {
            database_->query(R"(
                UPDATE headrace.kafka_consumers SET topic = $2, topic_pattern = $3, brokers = $4,
                    settings = pg_catalog.json_object($5::text[])::jsonb, family = CASE WHEN $6 THEN $7::text END,
                    generation = generation + 1 WHERE id = $1)",
                             {std::to_string(stored.id), definition.topics.list(), definition.topics.pattern(), brokers,
                              pairs_of(definition.own), definition.family ? "t" : "f", definition.family.value_or("")});
        }
        if (stored.state != "started") set_state(stored, "started");
        take_over(named(definition.name));
    });
}

void Consumers::set_state(const Definition& definition, const std::string& state) {
    const std::string id = std::to_string(definition.id);
    database_->transaction([&] {
        database_->query("UPDATE headrace.kafka_consumers SET state = $2, generation = generation + 1 WHERE id = $1",
                         {id, state});
        database_->query("DELETE FROM headrace.kafka_faults WHERE consumer = $1", {id});
    });
}

void Consumers::start(const std::string& name) {
    const Definition definition = named(name);
    (void)settings_from(definition.given);
    if (is_running(definition)) return;
    database_->transaction([&] {
        database_->query("UPDATE headrace.kafka_consumers SET foreground = false WHERE id = $1",
                         {std::to_string(definition.id)});
        set_state(definition, "started");
    });
}

void Consumers::fence(const Definition& definition) {
    const std::string id = std::to_string(definition.id);
    const auto give_up = std::chrono::steady_clock::now() + stop_patience;
    while (std::chrono::steady_clock::now() < give_up && !database_
                                                              ->query(R"(
        SELECT FROM headrace.kafka_offsets WHERE consumer = $1 AND owner IN (SELECT id FROM headrace.kafka_live_members))",
                                                                      {id})
                                                              .empty())
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
    std::vector<std::string> leases;
    for (const Record& row :
         database_->query("SELECT DISTINCT epoch FROM headrace.kafka_offsets WHERE consumer = $1", {id}))
        leases.push_back(lease_name(row.number(0)));
    database_->revoke_leases(leases);
    database_->query("UPDATE headrace.kafka_offsets SET epoch = 0, owner = NULL WHERE consumer = $1", {id});
}

void Consumers::stop(const std::string& name) {
    const Definition definition = named(name);
    set_state(definition, "stopped");
    fence(definition);
}

void Consumers::drop(const std::string& name) {
    const Definition definition = named(name);
    if (is_running(definition) || (definition.state == "sleeping" && !definition.foreground))
        refuse(fmt::format("the consumer {} is {}; STOP it first", shown(definition.name), definition.state));
    fence(definition);
    const std::string id = std::to_string(definition.id);
    database_->transaction([&] {
        database_->query("DELETE FROM headrace.kafka_consumers WHERE id = $1", {id});
        // Greenplum follows no foreign key.
        for (const char* table : {"offsets", "topics", "gauges", "faults", "members"})
            database_->query(fmt::format("DELETE FROM headrace.kafka_{} WHERE consumer = $1", table), {id});
    });
}

std::vector<std::string> Consumers::skip(const std::string& name) {
    const Definition definition = named(name);
    const std::string id = std::to_string(definition.id);
    const std::string awake = fmt::format("the consumer {} is not sleeping", shown(definition.name));
    if (definition.state != "sleeping") refuse(awake);
    fence(definition);
    std::vector<std::string> skipped;
    database_->transaction([&] {
        if (database_
                ->query(
                    "UPDATE headrace.kafka_consumers SET state = state WHERE id = $1 AND generation = $2 RETURNING 1",
                    {id, std::to_string(definition.generation)})
                .empty())
            refuse(awake);
        for (const Record& fault : database_->query(R"(
            SELECT "partition", skip_to, error_class, error, topic FROM headrace.kafka_faults WHERE consumer = $1
            ORDER BY topic, "partition")",
                                                    {id})) {
            if (fault.text(2) == error_class::new_topic) {
                for (const char* change : {"UPDATE headrace.kafka_topics SET topic_id = ''",
                                           "DELETE FROM headrace.kafka_offsets", "DELETE FROM headrace.kafka_gauges"})
                    database_->query(fmt::format("{} WHERE consumer = $1 AND topic = $2", change), {id, fault.text(4)});
            } else if (fault.is_null(1) || fault.text(2) == error_class::settings) {
                continue;
            } else {
                database_->query(R"(UPDATE headrace.kafka_offsets SET next_offset = $4, leader_epoch = -1
                                    WHERE consumer = $1 AND topic = $2 AND "partition" = $3)",
                                 {id, fault.text(4), fault.text(0), fault.text(1)});
            }
            skipped.push_back(fault.text(3));
        }
        if (skipped.empty())
            refuse(
                "the consumer has not stopped at a bad message, so there is none to skip; remove the cause, and START "
                "it");
        set_state(definition, "started");
    });
    return skipped;
}

void Consumers::seek(const std::string& name, ReadPosition place) {
    const Definition definition = named(name);
    if (is_running(definition))
        refuse(fmt::format("the consumer {} is started; STOP it first", shown(definition.name)));
    place.partition = partition_of(definition, place.partition);
    fence(definition);
    const std::vector<std::string> row{std::to_string(definition.id), place.partition.topic,
                                       std::to_string(place.partition.number), std::to_string(place.offset)};
    const auto change = [&](const char* sql) {
        return database_->query(
            fmt::format("{} WHERE (consumer, topic, \"partition\") = ($1, $2, $3) AND $4::bigint >= 0 RETURNING 1",
                        sql),
            row);
    };
    database_->transaction([&] {
        change("DELETE FROM headrace.kafka_gauges");
        change("UPDATE headrace.kafka_faults SET skip_to = NULL");
        if (change("UPDATE headrace.kafka_offsets SET next_offset = $4, leader_epoch = -1, memory = '{}'").empty())
            database_->query(
                "INSERT INTO headrace.kafka_offsets (consumer, topic, \"partition\", next_offset) VALUES ($1, $2, $3, "
                "$4)",
                row);
    });
}

void Consumers::set(const std::string& name, const Given& given, const std::vector<std::string>& reset) {
    database_->transaction([&] {
        lock_names();
        Given settings = name.empty() ? globals() : named(name).own;
        for (const std::string& setting : reset) settings.erase(setting);
        settings = over(given, settings);
        (void)settings_from(settings, false);
        if (name.empty()) {
            database_->execute("DELETE FROM headrace.kafka_settings");
            database_->query(
                "INSERT INTO headrace.kafka_settings SELECT * FROM "
                "pg_catalog.json_each_text(pg_catalog.json_object($1::text[]))",
                {pairs_of(settings)});
            database_->execute("UPDATE headrace.kafka_consumers SET generation = generation + 1");
        } else {
            database_->query(R"(
                UPDATE headrace.kafka_consumers
                SET settings = pg_catalog.json_object($2::text[])::jsonb, generation = generation + 1 WHERE id = $1)",
                             {std::to_string(named(name).id), pairs_of(settings)});
        }
        for (const Definition& changed : name.empty() ? select("true", {}) : std::vector{named(name)})
            (void)settings_from(changed.given, is_running(changed));
    });
}

void Consumers::set_brokers(const std::string& name, const std::string& brokers) {
    database_->query("UPDATE headrace.kafka_consumers SET brokers = $2, generation = generation + 1 WHERE id = $1",
                     {std::to_string(named(name).id), checked_brokers(brokers)});
}

void Consumers::set_topics(const std::string& name, const Subscription& topics) {
    database_->query(
        "UPDATE headrace.kafka_consumers SET topic = $2, topic_pattern = $3, generation = generation + 1 WHERE id = $1",
        {std::to_string(named(name).id), topics.list(), topics.pattern()});
}

}  // namespace kafka
