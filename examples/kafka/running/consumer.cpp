#include "kafka/running/consumer.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "kafka/running/task.hpp"
#include "kafka/store/schema.hpp"
#include "kafka/text.hpp"

namespace kafka {
namespace {

using headrace::Database;
using headrace::Error;
using headrace::LogLevel;
using Kind = Consumer::Ending::Kind;

/// That of the longest topic. More topics than fit are told apart by a hash.
constexpr std::size_t longest_title = 249;
constexpr std::chrono::seconds query_limit{20};
constexpr std::chrono::milliseconds look_period{250};

std::string faults_of(Database& database, const Definition& definition) {
    return database
        .query(
            "SELECT string_agg(error, E'\\n' ORDER BY topic, \"partition\") FROM headrace.kafka_faults WHERE consumer "
            "= $1",
            {std::to_string(definition.id)})
        .at(0)
        .text(0);
}

/// Says each thing once, for as long as it lasts.
class Complaint {
public:
    explicit Complaint(const Host& host) : host_(&host) {}
    void make(const std::string& text) {
        if (std::exchange(last_, text) != text && !text.empty()) host_->log(LogLevel::warning, text + "; trying again");
    }

private:
    const Host* host_;
    std::string last_;
};

}  // namespace

Consumer::Consumer(const Host& host, std::string name, bool foreground)
    : host_(&host), name_(std::move(name)), foreground_(foreground), thread_([this](const std::stop_token& stop) {
          try {
              ending_ = run(stop);
          } catch (const std::exception& error) {
              ending_ = {Kind::failed, error.what()};
          }
          ended_ = true;
      }) {}

const Consumer::Ending& Consumer::wait() {
    if (thread_.joinable()) thread_.join();
    return ending_;
}

Consumer::Ending Consumer::run(const std::stop_token& stop) {
    Complaint complaint(*host_);
    for (Notifier never; !stop.stop_requested();) {
        std::optional<Definition> definition;
        const auto connect = [&] { return Database({.db = host_->db, .timeout = query_limit, .stop = stop}); };
        try {
            {
                Database database = connect();
                definition = Consumers(database).find(name_);
                if (!definition || definition->state == "stopped" || definition->foreground != foreground_)
                    return {Kind::stopped};
                if (definition->state == "sleeping") return {Kind::asleep, faults_of(database, *definition)};
            }
            if (Task(*host_, *definition, *stats_).run(stop) == Task::End::idle) return {Kind::idle};
        } catch (const Error& error) {
            if (stop.stop_requested()) break;
            if (error.may_pass() || error.code() == headrace::ErrorCode::cancelled || !definition) {
                stats_->change_view([&](ConsumerStats::View& view) { view.trouble = error.failure().message; });
                complaint.make(fmt::format("{}: {}", name_, error.failure().message));
                never.wait(look_period, stop);
            } else if (foreground_) {
                throw;
            } else {
                const MessageFailure failed_message{.fault = {error_class::settings, error.failure().message}};
                Membership({.db = host_->db, .timeout = query_limit}, *definition, {}).fall_asleep(failed_message, 0);
            }
        }
    }
    return {};
}

std::string enter_foreground(const Host& host, const Request& request) {
    Database database({.db = host.db});
    Definition definition{
        .name = request.name, .topics = request.topics, .brokers = request.brokers, .own = request.given};
    const Settings settings = settings_from(request.given, false);
    const std::string& target = settings.target;
    if (!target.empty() && !settings.create && !database.describe(target)) {
        throw Error(headrace::ErrorCode::destination,
                    fmt::format("{}: there is no table {}", error_class::no_table, shown(target)));
    }
    // Two spellings of one table must not load it twice.
    const std::string table = target.empty() ? "" : plain_text(unquoted(database.qualified_name(target)));
    std::string usual = request.topics.title();
    if (usual.size() > longest_title)
        usual = fmt::format("{}...{:x}", usual.substr(0, longest_title / 2), std::hash<std::string>()(usual));
    if (!table.empty()) usual += '/' + table;
    if (!settings.partitions.empty()) usual += fmt::format("/{}", fmt::join(settings.partitions, "-"));
    if (definition.name.empty()) definition.name = plain_text(usual);
    if (lower(definition.name) == lower(plain_text(usual))) definition.family = table;
    prepare_tables(database);
    Consumers(database).enter_foreground(definition);
    return definition.name;
}

void work(const Host& host, const std::stop_token& stop, const std::function<void(Overview)>& report) {
    Database database({.db = host.db, .timeout = query_limit, .stop = stop});
    prepare_tables(database);
    host.log(LogLevel::info, "the worker is ready");
    Complaint complaint(host);
    std::map<std::int64_t, Consumer> consumers;
    for (Notifier never; !stop.stop_requested(); never.wait(look_period, stop)) {
        std::erase_if(consumers, [&](const auto& entry) {
            const Consumer::Ending* ending = entry.second.ending();
            if (ending == nullptr) return false;
            const char* what =
                ending->kind == Kind::asleep ? "sleeping: " : (ending->kind == Kind::failed ? "failed: " : "stopped");
            host.log(ending->reason.empty() ? LogLevel::info : LogLevel::warning,
                     fmt::format("{}: {}{}", entry.second.name(), what, ending->reason));
            return true;
        });
        Overview overview;
        try {
            for (const Definition& definition : Consumers(database).for_workers()) {
                if (definition.state == "sleeping") {
                    overview.sleeping.push_back(definition.name);
                    continue;
                }
                const auto is_it = [&](const auto& entry) { return entry.second.name() == definition.name; };
                if (std::ranges::none_of(consumers, is_it))
                    consumers.try_emplace(definition.id, host, definition.name, false);
            }
            complaint.make({});
        } catch (const Error& error) {
            if (!stop.stop_requested()) complaint.make(overview.trouble = error.failure().message);
        }
        for (const auto& [id, consumer] : consumers) overview.running[consumer.name()] = consumer.shared_stats();
        report(std::move(overview));
    }
    for (auto& [id, consumer] : consumers) consumer.ask_to_end();
}

}  // namespace kafka
