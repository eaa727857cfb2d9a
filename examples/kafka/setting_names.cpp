#include "kafka/setting_names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <vector>

#include "kafka/text.hpp"

namespace kafka {
namespace {

std::vector<KnownSetting> with_gbase_names() {
    const std::map<std::string_view, std::string_view> gbase_names{
        {"batch_size", "gcluster_kafka_batch_commit_dml_count"},
        {"max_latency", "gcluster_kafka_user_allowed_max_latency"},
        {"queue_size", "gcluster_kafka_local_queue_size"},
        {"consume_batch", "gcluster_kafka_consume_batch"},
        {"max_message_size", "gcluster_kafka_max_message_size"},
        {"takeover_period", "gcluster_assign_kafka_topic_period"},
        {"partial_updates", "gcluster_kafka_consumer_support_partial_update"},
        {"skip_missing_rows", "_t_gcluster_kafka_ignore_when_update_not_hit"},
        {"skip_missing_tables", "gcluster_kafka_ignore_if_table_not_exist"},
        {"ignore_pos", "gcluster_kafka_ignore_pos_field"},
        {"null_keys", "gcluster_kafka_primarykey_can_be_null"},
        {"escape_zero", "gcluster_kafka_consumer_escape_zero"},
        {"latency_statistics", "gcluster_kafka_consumer_latency_time_statistics"},
    };
    std::vector<KnownSetting> known;
    for (const Setting& setting : all_settings())
        known.push_back({setting, gbase_names.contains(setting.name) ? gbase_names.at(setting.name) : ""});
    for (const char* ignored :
         {"gcluster_kafka_consumer_enable", "_gbase_transaction_disable", "gcluster_lock_level",
          "_gcluster_insert_cache_buffer_flag", "gbase_tx_log_mode", "gbase_buffer_insert", "gbase_tx_log_flush_time"})
        known.push_back({{.name = ignored, .usual = {}, .help = {}}});
    return known;
}

}  // namespace

std::span<const KnownSetting> known_settings() {
    static const std::vector<KnownSetting> known = with_gbase_names();
    return known;
}

const KnownSetting& known_setting(std::string_view name) {
    name = name.substr(0, name.find('='));  // What follows may be a password.
    std::string wanted = lower(name);
    std::ranges::replace(wanted, '-', '_');
    for (const KnownSetting& setting : known_settings()) {
        if (setting.name == wanted || (setting.gbase_name == wanted && !wanted.empty())) return setting;
    }
    if (name.find('.') != std::string_view::npos)
        wrong(fmt::format("librdkafka's properties, such as {}, are not stored: give them to the worker", shown(name)));
    wrong(fmt::format("there is no setting {}; SHOW VARIABLES lists them", shown(name)));
}

}  // namespace kafka
