#include "gateway/kafka_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace cli {
namespace {

/// The consumers that feed one table. Their list is complete before any other thread sees it.
class TopicLoad final : public TableLoad {
public:
    explicit TopicLoad(std::string table) : table_(std::move(table)) {}

    void add(kafka::ConsumerStats& consumer) { consumers_.push_back(&consumer); }
    [[nodiscard]] const std::string& table() const override { return table_; }

    void apply(const Changes& changes) override {
        if (changes.slots || changes.interval || changes.auto_tune || changes.high_water_mark) {
            throw headrace::Error(
                headrace::ErrorCode::input,
                "with --source kafka, the slots and the interval are those of the configuration file");
        }
        for (kafka::ConsumerStats* consumer : consumers_) consumer->paused = changes.paused.value_or(consumer->paused);
    }

    [[nodiscard]] JobView view() const override {
        JobView view{.table = table_};
        for (const kafka::ConsumerStats* consumer : consumers_) {
            view.rows_loaded += consumer->changes;
            view.status.busy_slots += consumer->streams;
            view.status.paused = consumer->paused;
        }
        view.status.rows_received = view.rows_loaded;
        view.status.slots = view.status.max_slots = view.status.busy_slots;
        return view;
    }

private:
    std::string table_;
    std::vector<kafka::ConsumerStats*> consumers_;
};

}  // namespace

KafkaSource::KafkaSource(const Plan& plan, Controller& controller, Logger& log)
    : log_(&log),
      host_{.db = plan.gateway.postgres.db,
            .properties = plan.kafka_properties,
            .log = [&log](headrace::LogLevel level, std::string_view text) { log.library(level, text); },
            .catalog = plan.gateway.catalog.has_value()} {
    for (const kafka::Request& request : plan.topics) host_.properties.trust(request.brokers);
    std::map<std::string, std::shared_ptr<TopicLoad>> loads;
    for (const headrace::GatewayTable& table : plan.gateway.tables) {
        std::shared_ptr<TopicLoad>& load = loads[table.target.table];
        if (!load) controller.add(load = std::make_shared<TopicLoad>(checked_table(host_.db, table)));
    }
    for (const kafka::Request& request : plan.topics) {
        const std::string name = kafka::enter_foreground(host_, request);
        if (std::ranges::find(consumers_, name, &kafka::Consumer::name) != consumers_.end())
            wrong(fmt::format("the topic {} is listed twice for one table", request.topics.title()));
        loads.at(request.given.at("target"))->add(consumers_.emplace_back(host_, name, true).stats());
    }
}

bool KafkaSource::has_ended() const {
    const auto has_failed = [](const kafka::Consumer& consumer) {
        return consumer.ending() != nullptr && !consumer.ending()->reason.empty();
    };
    return std::ranges::any_of(consumers_, has_failed) ||
           std::ranges::all_of(consumers_,
                               [](const kafka::Consumer& consumer) { return consumer.ending() != nullptr; });
}

ExitStatus KafkaSource::finish() {
    for (kafka::Consumer& consumer : consumers_) consumer.ask_to_end();
    ExitStatus status = all_loaded;
    for (kafka::Consumer& consumer : consumers_) {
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
