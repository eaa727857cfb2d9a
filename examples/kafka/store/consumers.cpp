#include "kafka/store/consumers.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <thread>

#include "kafka/library.hpp"
#include "kafka/store/sql.hpp"
#include "kafka/text.hpp"

namespace kafka {
namespace {

using headrace::Record;

constexpr std::size_t longest_name = 500;
constexpr std::size_t longest_topic = 249;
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

void check_names(const Definition& definition) {
    if (definition.name.empty() || definition.name.size() > longest_name ||
        plain_text(definition.name) != definition.name)
        wrong(fmt::format("a consumer's name is text of 1 to {} bytes, not {}", longest_name, shown(definition.name)));
    if (definition.topic.empty() || definition.topic.size() > longest_topic ||
        lower(definition.topic).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") != std::string::npos)
        wrong(fmt::format("{} cannot be the name of one topic", shown(definition.topic)));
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
    return {.brokers = definition.brokers,
            .topic = definition.topic,
            .group = group.empty() ? "headrace-" + definition.name : group,
            .properties = std::move(own)};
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
        SELECT id, c.name, topic, brokers, state, foreground, generation, s.* FROM headrace.kafka_consumers c
        LEFT JOIN LATERAL (SELECT true, * FROM pg_catalog.jsonb_each_text(settings)
                           UNION ALL SELECT false, * FROM headrace.kafka_settings) s ON true
        WHERE {} ORDER BY id)",
                                                          condition),
                                              parameters)) {
        if (found.empty() || found.back().id != row.number(0)) {
            found.push_back(
                {row.number(0), row.text(1), row.text(2), row.text(3), row.text(4), row.flag(5), row.number(6)});
        }
        if (!row.is_null(7)) (row.flag(7) ? found.back().own : found.back().given)[row.text(8)] = row.text(9);
    }
    for (Definition& definition : found) definition.given = over(definition.own, definition.given);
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
    return select("state = 'started' AND NOT foreground", {});
}

bool Consumers::is_running(const Definition& definition) {
    return definition.state == "started" &&
           (!definition.foreground ||
            !database_
                 ->query("SELECT FROM headrace.kafka_live_members WHERE consumer = $1", {std::to_string(definition.id)})
                 .empty());
}

void Consumers::create(const Definition& definition) {
    check_names(definition);
    (void)settings_from(over(definition.own, globals()), false);
    const std::vector<Record> made = database_->query(
        R"(
        INSERT INTO headrace.kafka_consumers (name, topic, brokers, settings)
        VALUES ($1, $2, $3, pg_catalog.jsonb_object($4)) ON CONFLICT DO NOTHING RETURNING id)",
        {definition.name, definition.topic, checked_brokers(definition.brokers), pairs_of(definition.own)});
    if (made.empty()) refuse(fmt::format("there is a consumer {} already", shown(definition.name)));
}

/// Without this, a change of `partitions` would read the same messages again under the new name.
void Consumers::take_over_partitions(const Definition& heir, const std::string& family) {
    std::vector<std::string> partitions;
    for (const std::int32_t each : settings_from(heir.given, false).partitions)
        partitions.push_back(std::to_string(each));
    const std::string wanted = headrace::Database::array(partitions);
    const std::vector<headrace::Record> holders =
        database_->query(R"(
        SELECT name, id FROM headrace.kafka_consumers c
        WHERE id <> $1 AND foreground AND topic = $2
            AND lower($3) IN (lower(name), lower(pg_catalog.regexp_replace(name, '/[0-9-]+$', '')))
            AND coalesce(
                (SELECT pg_catalog.bool_or($4::int[] = '{}' OR partition = ANY($4)) FROM headrace.kafka_offsets WHERE consumer = id),
                -- A run that has only just begun has no offsets yet, but its name lists its partitions.
                state = 'started' AND ($4 = '{}' OR lower(name) = lower($3)
                    OR pg_catalog.string_to_array(substring(name FROM '/([0-9-]+)$'), '-') && $4::text[])))",
                         {std::to_string(heir.id), heir.topic, family, wanted});
    for (const headrace::Record& holder : holders) {
        // It must not begin those partitions afresh. The DELETE waits for a commit of its own that is under way.
        set_state(named(holder.text(0)), "stopped");
        database_->query(R"(
            WITH taken AS (DELETE FROM headrace.kafka_offsets
                           WHERE consumer = $2 AND ($3::int[] = '{}' OR partition = ANY($3)) RETURNING *),
                bound AS (UPDATE headrace.kafka_consumers heir SET topic_id = holder.topic_id, generation = heir.generation + 1
                          FROM headrace.kafka_consumers holder
                          WHERE heir.id = $1 AND holder.id = $2 AND coalesce(heir.topic_id, holder.topic_id) = holder.topic_id
                          RETURNING heir.id)
            INSERT INTO headrace.kafka_offsets AS own (consumer, partition, next_offset, leader_epoch, memory)
            SELECT bound.id, partition, next_offset, leader_epoch, memory FROM taken, bound
            ON CONFLICT (consumer, partition) DO UPDATE
                SET next_offset = excluded.next_offset, leader_epoch = excluded.leader_epoch, memory = excluded.memory
                WHERE excluded.next_offset > coalesce(own.next_offset, -1))",
                         {std::to_string(heir.id), holder.text(1), wanted});
    }
}

void Consumers::enter_foreground(const Definition& definition, const std::string& family) {
    check_names(definition);
    (void)settings_from(over(definition.own, globals()));
    database_->transaction([&] {
        // Runs that begin at the same time must see each other.
        database_->query("SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtext('headrace-kafka ' || $1))",
                         {definition.topic});
        database_->query(
            R"(
            INSERT INTO headrace.kafka_consumers AS c (name, topic, brokers, settings, foreground)
            VALUES ($1, $2, $3, pg_catalog.jsonb_object($4), true)
            ON CONFLICT (lower(name)) DO UPDATE SET brokers = $3, settings = excluded.settings, generation = c.generation + 1
            WHERE (c.brokers, c.settings) <> ($3, excluded.settings))",
            {definition.name, definition.topic, checked_brokers(definition.brokers), pairs_of(definition.own)});
        const Definition stored = named(definition.name);
        if (!stored.foreground || stored.topic != definition.topic) {
            refuse(fmt::format("the consumer {} {}; choose another --name, or drop it", shown(stored.name),
                               stored.foreground ? "reads the topic " + stored.topic : "is a task for workers"));
        }
        if (stored.state != "started") set_state(stored, "started");
        if (!family.empty()) take_over_partitions(stored, family);
    });
}

void Consumers::set_state(const Definition& definition, const std::string& state) {
    database_->query(R"(
        WITH mended AS (DELETE FROM headrace.kafka_faults WHERE consumer = $1)
        UPDATE headrace.kafka_consumers SET state = $2, generation = generation + 1 WHERE id = $1)",
                     {std::to_string(definition.id), state});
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
    database_->query("DELETE FROM headrace.kafka_consumers WHERE id = $1", {std::to_string(definition.id)});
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
                ->query("SELECT FROM headrace.kafka_consumers WHERE id = $1 AND generation = $2 FOR NO KEY UPDATE",
                        {id, std::to_string(definition.generation)})
                .empty())
            refuse(awake);
        for (const Record& fault : database_->query("SELECT partition, skip_to, error_class, error FROM "
                                                    "headrace.kafka_faults WHERE consumer = $1 ORDER BY 1",
                                                    {id})) {
            if (fault.text(2) == error_class::new_topic) {
                database_->query("UPDATE headrace.kafka_consumers SET topic_id = '' WHERE id = $1", {id});
                database_->query("DELETE FROM headrace.kafka_offsets WHERE consumer = $1", {id});
                database_->query("DELETE FROM headrace.kafka_gauges WHERE consumer = $1", {id});
            } else if (fault.is_null(1)) {
                continue;
            } else {
                database_->query(R"(UPDATE headrace.kafka_offsets SET next_offset = $3, leader_epoch = -1
                                    WHERE consumer = $1 AND partition = $2)",
                                 {id, fault.text(0), fault.text(1)});
            }
            skipped.push_back(fault.text(3));
        }
        if (skipped.empty())
            refuse("it sleeps on no message, so there is none to skip; remove the cause, and START it");
        set_state(definition, "started");
    });
    return skipped;
}

void Consumers::seek(const std::string& name, std::int32_t partition, std::int64_t offset) {
    const Definition definition = named(name);
    if (is_running(definition))
        refuse(fmt::format("the consumer {} is started; STOP it first", shown(definition.name)));
    fence(definition);
    database_->query(R"(
        WITH stale AS (DELETE FROM headrace.kafka_gauges WHERE consumer = $1 AND partition = $2),
            passed AS (UPDATE headrace.kafka_faults SET skip_to = NULL WHERE consumer = $1 AND partition = $2)
        INSERT INTO headrace.kafka_offsets (consumer, partition, next_offset) VALUES ($1, $2, $3)
        ON CONFLICT (consumer, partition) DO UPDATE SET next_offset = $3, leader_epoch = -1, memory = '{}')",
                     {std::to_string(definition.id), std::to_string(partition), std::to_string(offset)});
}

void Consumers::set(const std::string& name, const Given& given, const std::vector<std::string>& reset) {
    const std::string names = headrace::Database::array(reset);
    database_->transaction([&] {
        if (name.empty()) {
            database_->query("DELETE FROM headrace.kafka_settings WHERE name = ANY($1)", {names});
            database_->query(R"(
                INSERT INTO headrace.kafka_settings SELECT * FROM pg_catalog.jsonb_each_text(pg_catalog.jsonb_object($1))
                ON CONFLICT (name) DO UPDATE SET value = excluded.value)",
                             {pairs_of(given)});
            (void)settings_from(globals(), false);
            database_->execute("UPDATE headrace.kafka_consumers SET generation = generation + 1");
        } else {
            database_->query(R"(
                UPDATE headrace.kafka_consumers
                SET settings = settings - $2::text[] || pg_catalog.jsonb_object($3), generation = generation + 1 WHERE id = $1)",
                             {std::to_string(named(name).id), names, pairs_of(given)});
        }
        for (const Definition& changed : name.empty() ? select("true", {}) : std::vector{named(name)})
            (void)settings_from(changed.given, is_running(changed));
    });
}

void Consumers::set_brokers(const std::string& name, const std::string& brokers) {
    database_->query("UPDATE headrace.kafka_consumers SET brokers = $2, generation = generation + 1 WHERE id = $1",
                     {std::to_string(named(name).id), checked_brokers(brokers)});
}

}  // namespace kafka
