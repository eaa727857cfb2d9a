#include "gateway/kafka_source.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace cli {

KafkaSource::KafkaSource(const Plan& plan, headrace::Gateway& gateway, Logger& log)
    : log_(&log),
      host_{.db = plan.gateway.postgres.db,
            .properties = plan.kafka_properties,
            .log = [&log](headrace::LogLevel level, std::string_view text) { log.library(level, text); },
            .catalog = plan.gateway.catalog.has_value()} {
    for (const kafka::Request& request : plan.topics) host_.properties.trust(request.brokers);
    for (const kafka::Request& request : plan.topics) {
        const std::string name = kafka::enter_foreground(host_, request);
        if (std::ranges::any_of(feeds_, [&](const Feed& feed) { return feed.consumer.name() == name; }))
            wrong(fmt::format("the topic {} is listed twice for one table", request.topic));
        feeds_.emplace_back(gateway.job(request.given.at("target")), host_, name);
    }
}

void KafkaSource::follow(const headrace::Job& job, JobView& view) {
    for (Feed& feed : feeds_) {
        if (feed.job != job) continue;
        kafka::ConsumerStats& stats = feed.consumer.stats();
        stats.paused = view.status.paused;
        view.rows_loaded += stats.changes;
        view.status.rows_received += stats.changes;
        view.status.busy_slots += stats.streams;
    }
}

bool KafkaSource::has_ended() const {
    const auto has_failed = [](const Feed& feed) {
        return feed.consumer.ending() != nullptr && !feed.consumer.ending()->reason.empty();
    };
    return std::ranges::any_of(feeds_, has_failed) ||
           std::ranges::all_of(feeds_, [](const Feed& feed) { return feed.consumer.ending() != nullptr; });
}

ExitStatus KafkaSource::finish() {
    for (Feed& feed : feeds_) feed.consumer.ask_to_end();
    ExitStatus status = all_loaded;
    for (Feed& feed : feeds_) {
        kafka::Consumer& consumer = feed.consumer;
        if (const std::string& reason = consumer.wait().reason; !reason.empty()) {
            log_->error(fmt::format("{}: {}", consumer.name(), reason));
            status = failed;
        }
        log_->info(fmt::format("REPORT {}: {} rows loaded, {} messages rejected", consumer.name(),
                               consumer.stats().changes.load(), consumer.stats().dead_letters.load()));
    }
    return status;
}

}  // namespace cli
