#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/files.hpp"
#include "headrace/postgres.hpp"

namespace headrace::kafka {

/// One thing that can be set for a consumer. It is stored under its name.
struct Setting {
    std::string_view name;
    std::string_view usual;
    std::string_view help;
    bool is_switch = false;
};

[[nodiscard]] std::span<const Setting> all_settings();
/// Throws if there is none.
[[nodiscard]] const Setting& setting_named(std::string_view name);

/// Values by the names of their settings.
using Given = std::map<std::string, std::string>;

/// With `automatic`, each partition's first message says which of the next six it is.
enum class Format { automatic, ogg, debezium, flattened, canal, maxwell, json, delimited };
/// Whether the changes of several topics are applied in their source's order.
enum class Order { automatic, source, none };
enum class Truncates { sleep, apply, skip };
enum class Start { oldest, newest, group };

/// A value for each of some columns, which are named as `column` or `table:column`.
template <class T>
struct ForColumn {
    std::string table;
    std::string column;
    T value{};
};

/// What a consumer's settings come to.
struct Settings {
    Format format = Format::automatic;
    bool is_recognised = false;  ///< The format was not given, but found in the messages.
    std::string schema_registry;
    std::string target;
    std::map<std::string, std::string> tables;  ///< From a message's name, in lower case.
    std::vector<ForColumn<bool>> key;
    std::string group;
    std::vector<std::int32_t> partitions;  ///< Empty is all.
    Start start = Start::oldest;
    std::size_t parallel = 0;
    Order order = Order::automatic;
    std::chrono::milliseconds parent_wait{};

    std::uint64_t batch_size = 0;
    std::chrono::milliseconds max_latency{};
    std::uint64_t queue_size = 0;
    std::size_t consume_batch = 0;
    std::size_t max_message_size = 0;
    std::chrono::milliseconds takeover_period{};

    std::string dead_letter_table;
    Truncates truncates = Truncates::sleep;
    bool partial_updates = true;
    bool skip_missing_rows = false;
    bool skip_missing_tables = false;
    bool create = false;
    NewFields new_fields = NewFields::fail;
    bool skip_resent = true;
    bool ignore_pos = true;
    bool null_keys = false;
    bool escape_zero = false;
    bool latency_statistics = false;

    bool base64_decimals = true;
    bool hex_binary = false;
    bool has_decimal_mode = false;  ///< It was given, and so also settles a string that fits both modes.
    bool has_binary_mode = false;
    bool types_from_target = false;
    bool skips_tombstones = false;
    std::vector<ForColumn<int>> scales;
    std::vector<ForColumn<std::string>> column_formats;
    std::vector<ForColumn<int>> time_units;  ///< As decimals of a second.
    std::string unavailable_value;
    bool absent_is_null = false;
    bool zero_dates_are_null = false;

    std::optional<OnConflict> on_conflict;  ///< For plain rows. Nothing appends them.
    FileOptions file;
    std::vector<std::string> exclude_columns;
    bool exclude_serial = false;
    PostgresOptions values;  ///< Only what says how they are spelt.

    [[nodiscard]] bool is_debezium() const { return format == Format::debezium || format == Format::flattened; }
    [[nodiscard]] bool has_plain_rows() const { return format == Format::json || format == Format::delimited; }
};

/// Throws ErrorCode::usage for a value that does not suit. Unless `complete`, one setting need not have another.
[[nodiscard]] Settings settings_from(const Given& given, bool complete = true);

}  // namespace headrace::kafka
