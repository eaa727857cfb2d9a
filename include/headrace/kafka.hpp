#pragma once

// In the library headrace::kafka. The headers in kafka/ have the parts for a consumer that keeps its own state.

#include <map>
#include <memory>
#include <string>

#include "headrace/api.hpp"
#include "headrace/source.hpp"

namespace headrace {

struct KafkaOptions {
    std::string brokers{};  ///< As host:port,host:port.
    std::string topic{};
    /// Empty gives each message as a row of `key`, `value`, `partition` and `offset`. With debezium, ogg, canal,
    /// maxwell, json, csv, tsv or text, messages become changes and rows of the tables in `db`.
    std::string format{};
    /// Where those tables are looked up, since values are spelt for their columns. As PostgresOptions::db.
    std::string db{};
    /// Those settings of headrace-kafka that say what to read and how to decode it, such as `target` and `partitions`.
    std::map<std::string, std::string> settings{};
    std::map<std::string, std::string> properties{};  ///< librdkafka's own, as for SASL and TLS.
    /// Ends with the last message that the topic has at the start. Otherwise it never ends, and has the jobs commit
    /// whenever it has caught up.
    bool until_idle = false;
};

/// Reads a topic on one lane, each key's messages in their order. It joins no group: under a job's `label`, the
/// offsets commit with the rows, and the next run goes on from there. A message that cannot be decoded is a bad row.
/// It checks the options, and does not connect yet.
[[nodiscard]] HEADRACE_API std::shared_ptr<Source> read_kafka(KafkaOptions options);

}  // namespace headrace
