#include "kafka/sql/showing.hpp"

#include <fmt/format.h>

#include <headrace/kafka/reader.hpp>
#include "common/text.hpp"
#include "kafka/setting_names.hpp"
#include "kafka/store/sql.hpp"

namespace kafka {
namespace {

struct Shown {
    Partition partition{};
    std::int64_t offset = 0;
    std::string error{};
    std::string key{};
    std::string value{};
};

void print(const Session& session, const std::vector<Shown>& messages) {
    const auto text = [&](std::string Shown::* part) {
        return array_of(messages, [&](const Shown& message) { return plain_text(message.*part); });
    };
    print_query(*session.database, R"(
        SELECT * FROM unnest($1::text[], $2::int[], $3::bigint[], $4::text[], $5::text[], $6::text[])
            message (topic, "partition", "offset", exception, key, value))",
                {topics_of(messages, &Shown::partition), numbers_of(messages, &Shown::partition),
                 array_of(messages, &Shown::offset), text(&Shown::error), text(&Shown::key), text(&Shown::value)},
                session.layout == Layout::json ? Layout::json : Layout::vertical);
}

void fetch(const Session& session, const Definition& definition, Shown& message) {
    auto found = read_message(address_of(definition, *session.properties), {message.partition, message.offset});
    if (!found) {
        throw headrace::Error(headrace::ErrorCode::input,
                              fmt::format("the topic {} has no message at offset {} of partition {}",
                                          message.partition.topic, message.offset, message.partition.number));
    }
    std::tie(message.key, message.value) = std::move(*found);
}

}  // namespace

void show_consumers(const Session& session, const std::string& name) {
    print_query(*session.database, R"(
        SELECT name, topic, nullif(topic_pattern, '') AS topic_pattern, brokers,
            (SELECT string_agg(key || '=' || quote_literal(value), ', ' ORDER BY key)
                                      FROM jsonb_each_text(settings)) AS settings,
            CASE WHEN foreground THEN 'run' ELSE 'worker' END AS runs_in
        FROM headrace.kafka_consumers WHERE $1::bigint IN (0, id) ORDER BY name)",
                {name.empty() ? "0" : std::to_string(session.consumers->named(name).id)}, session.layout);
}

void show_variables(const Session& session, const std::string& pattern, const std::string& name) {
    const Given given = name.empty() ? session.consumers->globals() : session.consumers->named(name).given;
    const auto value = [&](const KnownSetting& setting) {
        const auto found = given.find(std::string(setting.name));
        return found != given.end() ? found->second : std::string(setting.usual);
    };
    print_query(*session.database, R"(
        SELECT * FROM unnest($2::text[], $3::text[], $4::text[]) setting (variable_name, value, also_named)
        WHERE variable_name ILIKE $1 OR also_named ILIKE $1)",
                {pattern, array_of(known_settings(), &KnownSetting::name), array_of(known_settings(), value),
                 array_of(known_settings(), &KnownSetting::gbase_name)},
                session.layout);
}

void show_bad_messages(const Session& session, const std::string& name) {
    const Definition definition = session.consumers->named(name);
    std::vector<Shown> messages;
    for (const headrace::Record& row :
         session.database->query(R"(
        SELECT "partition", error_offset, error, encode(key, 'hex'), encode(value, 'hex'), topic FROM headrace.kafka_faults
        WHERE consumer = $1 AND error_offset IS NOT NULL AND error_class <> $2 ORDER BY topic, "partition")",
                                 {std::to_string(definition.id), std::string(error_class::lost_offsets)})) {
        messages.push_back({{row.text(5), static_cast<std::int32_t>(row.number(0))},
                            row.number(1),
                            row.text(2),
                            cli::from_hex(row.text(3)),
                            cli::from_hex(row.text(4))});
        if (row.is_null(4)) fetch(session, definition, messages.back());
    }
    if (messages.empty()) {
        throw headrace::Error(
            headrace::ErrorCode::input,
            fmt::format("the consumer {} has not stopped at a bad message; name a message with PARTITION and OFFSET",
                        shown(definition.name)));
    }
    print(session, messages);
}

void show_message(const Session& session, const std::string& name, const ReadPosition& place) {
    const Definition definition = session.consumers->named(name);
    Shown message{partition_of(definition, place.partition), place.offset};
    fetch(session, definition, message);
    print(session, {message});
}

}  // namespace kafka
