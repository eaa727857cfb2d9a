#include "gateway/kafka_plan.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace cli {
namespace {

kafka::Given settings_for(const headrace::GatewayTable& table, const Values& values) {
    const headrace::FileOptions& file = table.file;
    if (file.header == true) wrong("--source kafka takes no header");
    if (!table.operators.empty()) wrong("--source kafka cannot discard rows, as --writer nil would");
    if (file.encoding != "UTF8" && file.encoding != "utf8") wrong("--source kafka reads only UTF8");
    const auto on = [](bool yes) { return yes ? "on" : "off"; };
    kafka::Given given{{"target", table.target.table},
                       {"format", file.format == headrace::Format::jsonl ? "json" : file.format},
                       {"start_from", "group"},
                       {"on_conflict", "error"},
                       {"quoted_nulls", on(file.quoted_nulls)},
                       {"trim", on(file.trim.value_or(false))},
                       {"quote", values.text("quote")},
                       {"escape", values.text("escape")},
                       {"column_format", fmt::format("{}", fmt::join(values.list("column-format"), ","))},
                       {"exclude_columns", fmt::format("{}", fmt::join(table.exclude_columns, ","))},
                       {"exclude_serial", on(table.exclude_serial)},
                       {"decimal_comma", on(values.boolean("decimal-comma"))},
                       {"timezone", values.text("timezone")},
                       {"date_order", values.text("date-order")},
                       {"parallel", std::to_string(values.number("stream-prepared", 0))},
                       {"max_latency", std::to_string(std::max<std::uint64_t>(values.number("interval", 100), 1))}};
    if (file.delimiter) given["delimiter"] = file.delimiter->text[0] == '\0' ? "off" : file.delimiter->text;
    if (!file.null_as.words.empty()) given["null_as"] = file.null_as.words.front();
    using enum headrace::TimeFormat;
    if (table.mxgate.first_field_time != raw)
        given["time_units"] =
            "#1=" + word_for(table.mxgate.first_field_time,
                             {{"s", unix_second}, {"ms", unix_ms}, {"us", unix_us}, {"ns", unix_nano}});
    if (!table.target.upsert_key.empty()) {
        given["key"] = fmt::format("{}", fmt::join(table.target.upsert_key, ","));
        given["on_conflict"] = word_for(table.target.on_conflict, conflict_policies());
    }
    if (values.which("error-handling", {"accurate", "legacy"}) == 0)
        given["dead_letter_table"] = "headrace.kafka_dead_letters";
    return given;
}

}  // namespace

std::vector<kafka::Request> kafka_requests(const Settings& settings,
                                           const std::vector<headrace::GatewayTable>& tables) {
    const std::string brokers = settings.values.text("kafka-broker");
    if (brokers.empty() || settings.topics.empty())
        wrong("--source kafka needs a kafka-broker and a [[source.kafka.topic]] in its configuration file");
    std::vector<kafka::Request> requests;
    for (const Settings::Topic& topic : settings.topics) {
        const auto job = std::ranges::find_if(settings.tables, [&](const Settings::Table& table) {
            return topic.job.empty() ? settings.tables.size() == 1
                                     : (topic.job == table.name || topic.job == table.table);
        });
        if (job == settings.tables.end())
            wrong(fmt::format("the job of the topic {:?} must be the name of a [[job.target]]", topic.topic));
        kafka::Given given =
            settings_for(tables.at(static_cast<std::size_t>(job - settings.tables.begin())), settings.values);
        given["group"] = topic.group;
        given["partitions"] = topic.partition;
        (void)kafka::settings_from(given);
        requests.push_back({.topics = {topic.topic, {}}, .brokers = brokers, .given = std::move(given)});
    }
    return requests;
}

}  // namespace cli
