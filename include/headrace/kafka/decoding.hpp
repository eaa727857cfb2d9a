#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>

#include "headrace/kafka/note.hpp"
#include "headrace/kafka/schema_registry.hpp"
#include "headrace/operator.hpp"
#include "headrace/postgres.hpp"

namespace headrace::kafka {

/// A message cannot be decoded, and Decoding::sets_aside is off.
class DecodeError : public std::runtime_error {
public:
    explicit DecodeError(MessageFailure what)
        : std::runtime_error(what.fault.reason), failed_message(std::move(what)) {}

    MessageFailure failed_message;
};

/// What a decoder works with during one run of a graph.
struct Decoding {
    const Settings* settings = nullptr;
    TableCache* catalog = nullptr;
    std::shared_ptr<SchemaRegistry> registry{};
    Topics topics{};
    std::map<Partition, Memory> memories{};
    bool sets_aside = false;  ///< A bad message becomes one of the Note's dead letters.
    /// Tables are looked up again for each batch, because nobody checks the Note's tables before the commit.
    bool rereads_tables = false;
    /// A message that the database has refused, and that is to be a dead letter.
    std::optional<MessageFailure> dead_letter{};
    std::shared_ptr<PostgresSink> sink{};  ///< If there is one, it is told each table's key and formats.
    std::function<void(Note)> on_note{};
};

/// An operator that turns the batch of a MessageRun into rows or changes, in the format that the settings name.
/// If a table must be altered, it tells the cache and throws ErrorCode::transient.
[[nodiscard]] std::unique_ptr<Operator> decoder(Decoding decoding);

}  // namespace headrace::kafka
