#include "kafka/sql/statements.hpp"

#include <fmt/format.h>

#include <charconv>
#include <functional>

#include "kafka/setting_names.hpp"
#include "kafka/sql/showing.hpp"
#include "kafka/sql/tokens.hpp"
#include "kafka/store/consumers.hpp"
#include "kafka/store/schema.hpp"
#include "kafka/text.hpp"

namespace kafka {
namespace {

using Statement = std::function<void(const Session&)>;

struct Assignments {
    Given given;
    std::vector<std::string> reset;
};

Assignments read_assignments(Tokens& tokens) {
    Assignments found;
    const bool in_brackets = tokens.skip("(");
    do {
        std::string name = lower(tokens.take("the name of a setting"));
        if (name.starts_with("@@global.")) name.erase(0, name.find('.') + 1);
        name = known_setting(name).name;
        tokens.expect("=");
        if (tokens.skip("DEFAULT")) {
            found.reset.push_back(name);
        } else {
            found.given[name] = tokens.take("a value");
        }
    } while (tokens.skip(","));
    if (in_brackets) tokens.expect(")");
    return found;
}

template <class Number>
Number read_number(Tokens& tokens, std::string_view what) {
    const std::string text = tokens.take(what);
    Number number = 0;
    if (!is_digits(text) || std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc())
        wrong(fmt::format("{} is a whole number from 0 on, not {}", what, shown(text)));
    return number;
}

std::string read_name(Tokens& tokens) {
    std::string name = tokens.take("the consumer's name");
    if (name.empty()) wrong("a consumer's name cannot be empty");
    return name;
}

void say(const Session& session, const std::string& text) {
    if (session.layout != Layout::json) fmt::print("{}\n", text);
}

/// What follows the word TOPIC.
Subscription read_topics(Tokens& tokens) {
    std::string names = tokens.take("the topic");
    // A topic may itself be named pattern.
    if (lower(names) == "pattern" && !tokens.at_end() && !Tokens(tokens).skip("BROKERS") && !Tokens(tokens).skip(","))
        return {{}, tokens.take("the pattern, in quotes")};
    while (tokens.skip(",")) names += ',' + tokens.take("a topic");
    return {names, {}};
}

/// What follows the word PARTITION.
ReadPosition read_place(Tokens& tokens, const std::string& topic) {
    ReadPosition place{{topic, read_number<std::int32_t>(tokens, "the partition")}};
    tokens.expect("OFFSET");
    place.offset = read_number<std::int64_t>(tokens, "the offset");
    return place;
}

Statement read_create(Tokens& tokens) {
    Definition definition{.name = read_name(tokens)};
    tokens.skip("TRANSACTION");
    tokens.expect("TOPIC");
    definition.topics = read_topics(tokens);
    tokens.expect("BROKERS");
    definition.brokers = tokens.take("the brokers, in quotes");
    if (tokens.skip("WITH")) definition.own = read_assignments(tokens).given;
    return [=](const Session& session) {
        session.consumers->create(definition);
        say(session, fmt::format("Created {}. It is stopped.", definition.name));
    };
}

Statement read_start(Tokens& tokens) {
    return [name = read_name(tokens)](const Session& session) {
        session.consumers->start(name);
        say(session, fmt::format("Started {}. Any worker will run it.", name));
    };
}

Statement read_stop(Tokens& tokens) {
    return [name = read_name(tokens)](const Session& session) {
        session.consumers->stop(name);
        say(session, fmt::format("Stopped {}.", name));
    };
}

Statement read_drop(Tokens& tokens) {
    const bool if_exists = tokens.skip("IF EXISTS");
    return [if_exists, name = read_name(tokens)](const Session& session) {
        if (if_exists && !session.consumers->find(name)) return say(session, fmt::format("There is no {}.", name));
        session.consumers->drop(name);
        say(session, fmt::format("Dropped {}, with its offsets.", name));
    };
}

Statement read_skip(Tokens& tokens) {
    return [name = read_name(tokens)](const Session& session) {
        for (const std::string& fault : session.consumers->skip(name)) say(session, "Skipped: " + fault);
    };
}

Statement read_settings(Tokens& tokens, const std::string& name) {
    return [name, change = read_assignments(tokens)](const Session& session) {
        session.consumers->set(name, change.given, change.reset);
        for (const auto& [setting, value] : change.given) {
            if (known_setting(setting).help.empty()) say(session, setting + " has no meaning here, and is ignored.");
        }
        say(session, name.empty() ? "Set for all consumers." : fmt::format("Set for {}.", name));
        if (!name.empty() && session.consumers->named(name).foreground)
            say(session, "Its next run takes the settings from its flags again.");
    };
}

Statement read_alter(Tokens& tokens) {
    const std::string name = read_name(tokens);
    if (tokens.skip("SET")) return read_settings(tokens, name);
    if (tokens.skip("BROKERS")) {
        return [name, brokers = tokens.take("the brokers, in quotes")](const Session& session) {
            session.consumers->set_brokers(name, brokers);
            say(session, fmt::format("Set for {}.", name));
        };
    }
    std::string topic;
    if (tokens.skip("TOPIC")) {
        const Subscription topics = read_topics(tokens);
        if (tokens.at_end() || !topics.is_one_topic()) {
            return [=](const Session& session) {
                session.consumers->set_topics(name, topics);
                say(session, fmt::format("Set for {}.", name));
            };
        }
        topic = topics.list();
    }
    if (!tokens.skip("PARTITION")) tokens.refuse("SET, BROKERS, TOPIC or PARTITION");
    return [name, place = read_place(tokens, topic)](const Session& session) {
        session.consumers->seek(name, place);
        say(session,
            fmt::format("{} will read partition {} from offset {}.", name, place.partition.number, place.offset));
    };
}

Statement read_show_variables(Tokens& tokens) {
    const std::string pattern = tokens.skip("LIKE") ? tokens.take("a pattern") : "%";
    const std::string name = tokens.skip("FOR") ? read_name(tokens) : "";
    return [=](const Session& session) { show_variables(session, pattern, name); };
}

Statement read_show_message(Tokens& tokens) {
    const std::string name = read_name(tokens);
    if (tokens.at_end()) return [=](const Session& session) { show_bad_messages(session, name); };
    const std::string topic = tokens.skip("TOPIC") ? tokens.take("the topic") : "";
    tokens.expect("PARTITION");
    return [name, place = read_place(tokens, topic)](const Session& session) { show_message(session, name, place); };
}

Statement read_statement(Tokens& tokens) {
    if (tokens.skip("CREATE KAFKA CONSUMER")) return read_create(tokens);
    if (tokens.skip("START KAFKA CONSUMER")) return read_start(tokens);
    if (tokens.skip("STOP KAFKA CONSUMER")) return read_stop(tokens);
    if (tokens.skip("DROP KAFKA CONSUMER")) return read_drop(tokens);
    if (tokens.skip("SKIP KAFKA CONSUMER")) return read_skip(tokens);
    if (tokens.skip("ALTER KAFKA CONSUMER")) return read_alter(tokens);
    if (tokens.skip("SET GLOBAL") || tokens.skip("SET")) return read_settings(tokens, {});
    if (tokens.skip("SHOW GLOBAL VARIABLES") || tokens.skip("SHOW VARIABLES")) return read_show_variables(tokens);
    if (tokens.skip("SHOW KAFKA MESSAGE")) return read_show_message(tokens);
    if (tokens.skip("SHOW KAFKA CONSUMER") || tokens.skip("SHOW TRANSACTION CONSUMER"))
        return [name = tokens.at_end() ? "" : read_name(tokens)](const Session& session) {
            show_consumers(session, name);
        };
    if (!tokens.skip("SELECT"))
        tokens.refuse(
            "CREATE, START, STOP, SKIP, ALTER, DROP or SHOW with KAFKA CONSUMER, or SHOW VARIABLES, SET or SELECT");
    return [query = tokens.take_all("information_schema.kafka_consumer_status", "headrace.kafka_consumer_status")](
               const Session& session) { print_query(*session.database, query, {}, session.layout); };
}

}  // namespace

void run_script(std::string_view script, const Host& host, bool as_json) {
    std::vector<std::pair<Statement, Layout>> statements;
    for (Tokens& tokens : Tokens::of_script(script)) {
        const Layout layout = tokens.is_vertical() ? Layout::vertical : Layout::table;
        statements.emplace_back(read_statement(tokens), as_json ? Layout::json : layout);
        tokens.expect_end();
    }
    if (statements.empty()) wrong("there is no statement");
    headrace::Database database({.db = host.db});
    prepare_tables(database);
    Consumers consumers(database);
    for (const auto& [statement, layout] : statements) statement({&database, &consumers, &host.properties, layout});
}

}  // namespace kafka
