#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "headrace/kafka/client.hpp"
#include "headrace/log_text.hpp"

#include "headrace/batch.hpp"

namespace headrace::kafka {

/// The classes of error. They are stored with a sleeping consumer and with dead letters.
namespace error_class {
inline constexpr std::string_view json = "JSON parsing";
inline constexpr std::string_view schema = "Schema mismatch";
inline constexpr std::string_view missing_key = "Missing primary key";
inline constexpr std::string_view invalid_key = "Invalid primary key";
inline constexpr std::string_view no_table = "Target table does not exist";
inline constexpr std::string_view mismatch = "Table definition mismatch";
inline constexpr std::string_view key_changed = "Primary key changed";
inline constexpr std::string_view insertion = "Data insertion error";
inline constexpr std::string_view too_large = "Message too large";
inline constexpr std::string_view truncate = "Truncate not applied";
inline constexpr std::string_view database = "Database error";
inline constexpr std::string_view lost_offsets = "Offsets lost";
inline constexpr std::string_view new_topic = "Topic re-created";
inline constexpr std::string_view settings = "Settings refused";
}  // namespace error_class

/// What is wrong with a message, or with a partition.
struct Fault {
    std::string_view error_class{};
    std::string reason{};
    std::string table{};
    std::string column{};
};

/// A message cannot be decoded.
class BadMessage : public std::runtime_error {
public:
    explicit BadMessage(Fault what) : std::runtime_error(what.reason), fault(std::move(what)) {}
    BadMessage(std::string_view error_class, std::string reason) : BadMessage(Fault{error_class, std::move(reason)}) {}

    Fault fault;
};

/// Why a consumer goes to sleep.
struct MessageFailure {
    Fault fault{};
    Partition partition{};  ///< Its number is negative, and its topic may be empty, if it is of no one partition.
    std::int64_t offset = -1;
    std::int64_t skip_to = -1;  ///< The offset from which it could go on.
    bool has_message = false;
    std::string key{};
    std::string value{};
};

/// On one of the messages of a MessageRun's batch.
[[nodiscard]] MessageFailure failure_of(const Batch& messages, std::size_t message, Fault fault);

/// A user's text, quoted, made safe for one line of a log, and cut if it is long.
[[nodiscard]] std::string shown(std::string_view text);
/// As a parameter of type bytea.
[[nodiscard]] std::string bytea(std::string_view bytes);
/// The class, the place and the reason, on one line.
[[nodiscard]] std::string describe(const MessageFailure& failed_message);

}  // namespace headrace::kafka
