#include "kafka/monitor.hpp"

#include <fmt/format.h>

#include <map>

namespace kafka {
namespace {

/// A consumer's name has no line end, so only these two need care.
std::string label(std::string_view name, std::string_view value) {
    std::string text = fmt::format("{}=\"", name);
    for (const char c : value) text += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
    return text + '"';
}

/// Gathers samples under their metrics, since each metric's must stand together.
class Samples {
public:
    void add(std::string_view name, const char* help, const std::string& labels, std::int64_t value) {
        std::string& text = metrics_[name];
        if (text.empty()) {
            text = fmt::format("# HELP headrace_kafka_{0} {1}\n# TYPE headrace_kafka_{0} {2}\n", name, help,
                               name.ends_with("_total") ? "counter" : "gauge");
        }
        text += fmt::format("headrace_kafka_{}{{{}}} {}\n", name, labels, value);
    }

    [[nodiscard]] std::string text() const {
        std::string all;
        for (const auto& [name, text] : metrics_) all += text;
        return all;
    }

private:
    std::map<std::string_view, std::string> metrics_;
};

std::string metrics_of(const Overview& overview) {
    Samples samples;
    std::map<std::string, bool> sleeps;
    for (const auto& [name, stats] : overview.running) {
        const std::string consumer = label("consumer", name);
        const ConsumerStats::View view = stats->view();
        sleeps[name] = false;
        samples.add("changes_total", "Changes that this process has committed.", consumer,
                    std::int64_t(stats->changes));
        samples.add("dead_letters_total", "Messages that it has set aside.", consumer,
                    std::int64_t(stats->dead_letters));
        samples.add("connections", "Connections that it loads with.", consumer, std::int64_t(stats->streams));
        samples.add("in_trouble", "1 while the consumer waits for something to be mended.", consumer,
                    view.trouble.empty() ? 0 : 1);
        for (const auto& [partition, next_offset, lag] : view.partitions) {
            if (lag < 0) continue;
            const std::string place =
                fmt::format("{},{},partition=\"{}\"", consumer, label("topic", partition.topic), partition.number);
            samples.add("lag_messages", "Offsets that are not committed yet.", place, lag);
            samples.add("next_offset", "The first offset that is not committed.", place, next_offset);
        }
    }
    for (const std::string& name : overview.sleeping) sleeps[name] = true;
    for (const auto& [name, is_asleep] : sleeps)
        samples.add("sleeping", "1 while the consumer sleeps on a fault.", label("consumer", name), is_asleep ? 1 : 0);
    return samples.text();
}

/// The reasons may quote a message, and the page needs no login.
std::string why_not_ready(const Overview& overview) {
    if (!overview.trouble.empty()) return "the consumers have not been read from the database";
    if (!overview.sleeping.empty()) return overview.sleeping.front() + " sleeps";
    for (const auto& [name, stats] : overview.running) {
        if (!stats->view().trouble.empty()) return name + " is starting or in trouble";
    }
    return {};
}

}  // namespace

Monitor::Monitor(const std::string& address, std::uint16_t port)
    : server_({.address = address,
               .port = port,
               .metrics = [this] { return metrics_of(overview()); },
               .why_not_ready = [this] { return why_not_ready(overview()); }}) {}

Overview Monitor::overview() const {
    const std::scoped_lock lock(mutex_);
    return overview_;
}

void Monitor::show(Overview overview) {
    const std::scoped_lock lock(mutex_);
    overview_ = std::move(overview);
}

}  // namespace kafka
