#include "headrace/kafka/settings.hpp"

#include <fmt/format.h>

#include <array>

#include "headrace/kafka/fault.hpp"
#include "headrace/options.hpp"
#include "kafka/spelling.hpp"

namespace headrace::kafka {
namespace {

using namespace option_values;

// clang-format off
constexpr auto settings = std::to_array<Setting>({
    {"format", "auto", "debezium, debezium-flat, ogg, canal or maxwell; for plain rows json, csv, tsv or text; auto recognises all but the last three"},
    {"schema_registry", "", "The URL of the registry for Avro, Protobuf and JSON Schema"},
    {"target", "", "The table of every message (default: the one that the message or its topic names)"},
    {"create", "off", "Make the tables that do not exist", true},
    {"new_fields", "", "What a field with no column does: fail, ignore or add (default: add with create, and else fail)"},
    {"map", "", "Load source tables into tables with other names: shop.item=items,shop.sale=sales.all"},
    {"key", "", "Columns in place of the primary key: id,region or items:id,sales.all:number"},
    {"group", "", "The consumer group that offsets are mirrored to (default: headrace-NAME)"},
    {"partitions", "*", "Those to read: 0,2"},
    {"start_from", "oldest", "Where a new consumer begins: oldest, newest, or group for the offsets that its group has"},
    {"parallel", "0", "The most connections that a worker loads with; 0 is one a core, from 2 to 4"},

    {"order", "auto", "How the changes of several topics are ordered: source, none, or auto for source if the database has foreign keys"},
    {"parent_wait", "60", "Seconds for which a change that breaks a foreign key waits for other topics"},
    {"batch_size", "100000", "Row changes for each commit"},
    {"max_latency", "10000", "Milliseconds until a batch commits although more messages wait"},
    {"queue_size", "201000", "Messages that each connection fetches ahead, up to 20000 or 4 MB"},
    {"consume_batch", "500", "Messages that are taken from that queue at a time"},
    {"max_message_size", "100000000", "The largest message, in bytes"},
    {"takeover_period", "20", "Seconds within which a silent worker's partitions are taken over"},

    {"dead_letter_table", "", "Put bad messages into this table, and go on"},
    {"truncate", "sleep", "What a TRUNCATE at the source does: sleep (the consumer stops), apply or skip"},
    {"tombstones", "delete", "What a tombstone (a message with a key and no value) does: delete or skip"},
    {"partial_updates", "on", "Accept partial updates (the operation UN) in the format ogg", true},
    {"skip_missing_rows", "off", "Drop a partial update that finds no row", true},
    {"skip_missing_tables", "off", "Drop changes for tables that do not exist", true},
    {"skip_unknown_columns", "off", "The same as new_fields ignore", true},
    {"skip_resent", "on", "Drop the changes that Debezium sends again after a crash of its own", true},
    {"ignore_pos", "on", "If off, drop a GoldenGate change whose pos is not above the last", true},
    {"null_keys", "off", "A key may hold NULL, which then equals NULL", true},
    {"escape_zero", "off", "Store a NUL in a string as \\0", true},
    {"latency_statistics", "off", "Record when each partition's last batch was received and committed", true},

    {"types_from_target", "off", "Without Debezium's envelope, the target's scales and precisions are the source's", true},
    {"binary_mode", "base64", "How strings for bytea columns are spelt: base64 or hex"},
    {"decimal_mode", "base64", "How Debezium without an envelope spells decimals: base64 or string"},
    {"scales", "", "The scale of base64 decimals: price=2,items:weight=3"},
    {"time_units", "", "What the numbers in time columns count: created=ms,items:seen=s (s, ms, us or ns)"},
    {"unavailable_value", "__debezium_unavailable_value", "What Debezium sends for an unchanged TOAST value"},
    {"absent_is_null", "off", "A column that a row leaves out is NULL, as with Maxwell's output_nulls=false", true},
    {"zero_dates", "error", "What 0000-00-00 is: error or null"},
    {"time_format", "raw", "What the numbers in all timestamp columns of plain rows count: unix-second, unix-ms, unix-us or unix-nano"},
    {"timezone", "", "The zone of times that name none (default: the session's; UTC for Maxwell, and for Debezium's counts)"},
    {"date_order", "", "ymd, dmy or mdy: how to read 03/04/2024 (default: refuse it)"},
    {"column_format", "", "How a column's text is written: day=dmy,items:price=decimal-point"},
    {"decimal_comma", "off", "Numbers in plain rows are written as 1.234,5", true},

    {"on_conflict", "replace", "For a plain row whose key is there: replace, merge, deduplicate, skip or error"},
    {"delimiter", "", "One character, or tab (default: the format's)"},
    {"quote", "", "What encloses fields: a character, double, single or none (default: double)"},
    {"escape", "", "What stands before a quote inside a field: backslash or quote (default: quote)"},
    {"null_as", "", "The unquoted field that means NULL (default: empty; \\N in text)"},
    {"quoted_nulls", "off", "That field means NULL also in quotes", true},
    {"trim", "off", "Drop the spaces around each field", true},
    {"exclude_columns", "", "Columns that delimited rows leave out"},
    {"exclude_serial", "off", "Delimited rows leave out serial and identity columns", true},
});
// clang-format on

class Values {
public:
    explicit Values(const Given& given) : given_(&given) {}

    [[nodiscard]] bool has(std::string_view name) const { return given_->contains(std::string(name)); }
    [[nodiscard]] std::string text(std::string_view name) const {
        return has(name) ? given_->at(std::string(name)) : std::string(setting_named(name).usual);
    }
    [[nodiscard]] bool flag(std::string_view name) const { return boolean_in(name, text(name)); }
    [[nodiscard]] std::uint64_t number(std::string_view name, std::int64_t least, std::int64_t most) const {
        return static_cast<std::uint64_t>(number_in(name, text(name), least, most));
    }
    template <class T>
    [[nodiscard]] T choice(std::string_view name, const Choices<T>& choices) const {
        return choice_in(name, text(name), choices);
    }

    [[nodiscard]] std::vector<std::pair<std::string, std::string>> pairs(std::string_view name) const {
        std::vector<std::pair<std::string, std::string>> pairs;
        for (const std::string_view item : items_of(text(name))) {
            const std::size_t equals = item.rfind('=');
            if (equals == std::string_view::npos || equals == 0 || equals + 1 == item.size())
                refuse_value(name, "NAME=VALUE between its commas", item);
            pairs.emplace_back(trim(item.substr(0, equals)), trim(item.substr(equals + 1)));
        }
        return pairs;
    }

private:
    const Given* given_;
};

template <class T>
ForColumn<T> for_column(std::string_view name, T value) {
    const std::size_t colon = name.rfind(':');
    return {.table = colon == std::string_view::npos ? "" : std::string(trim(name.substr(0, colon))),
            .column = std::string(trim(name.substr(colon + 1))),
            .value = std::move(value)};
}

/// What the library's table of options makes of these settings.
LoadOptions shared_options(const Values& in, std::initializer_list<const char*> names) {
    std::vector<GivenOption> given;
    for (const std::string name : names) {
        if (!in.text(name).empty() || (name == "null_as" && in.has(name)))
            given.push_back({.name = name, .text = in.text(name)});
    }
    try {
        return read_options(given);
    } catch (const Error& error) {
        // A setting is not always a flag, so its name stays as it is.
        std::string message = error.failure().message;
        std::erase(message, '`');
        wrong(message);
    }
}

void read_source(const Values& in, Settings& out) {
    using File = headrace::Format;
    std::tie(out.format, out.file.format) =
        in.choice<std::pair<Format, std::string>>("format", {{"auto", {Format::automatic, {}}},
                                                             {"ogg", {Format::ogg, {}}},
                                                             {"debezium-flat", {Format::flattened, {}}},
                                                             {"debezium", {Format::debezium, {}}},
                                                             {"canal", {Format::canal, {}}},
                                                             {"maxwell", {Format::maxwell, {}}},
                                                             {"json", {Format::json, {}}},
                                                             {"csv", {Format::delimited, File::csv}},
                                                             {"tsv", {Format::delimited, File::tsv}},
                                                             {"text", {Format::delimited, File::text}}});
    out.schema_registry = in.text("schema_registry");
    for (const std::string& url : items_of(out.schema_registry)) {
        if (url.find('@') != std::string::npos)
            wrong("schema_registry is stored, so it takes no login; give the property basic.auth.user.info");
        if (!url.starts_with("http://") && !url.starts_with("https://"))
            wrong("schema_registry takes URLs that start with http:// or https://");
    }
    out.target = in.text("target");
    out.order =
        in.choice<Order>("order", {{"auto", Order::automatic}, {"source", Order::source}, {"none", Order::none}});
    for (const auto& [from, to] : in.pairs("map")) out.tables[ascii_lower(from)] = to;
    for (const std::string& column : items_of(in.text("key"))) out.key.push_back(for_column(column, true));
    out.group = in.text("group");
    out.start =
        in.choice<Start>("start_from", {{"oldest", Start::oldest}, {"newest", Start::newest}, {"group", Start::group}});
    for (const std::string& item : items_of(in.text("partitions") == "*" ? "" : in.text("partitions")))
        out.partitions.push_back(static_cast<std::int32_t>(number_in("partitions", item, 0, 1'000'000)));
}

void read_sizes(const Values& in, Settings& out) {
    out.parallel = in.number("parallel", 0, 256);
    out.batch_size = in.number("batch_size", 1, 1'000'000'000);
    out.max_latency = std::chrono::milliseconds(in.number("max_latency", 1, 3'600'000));
    out.queue_size = in.number("queue_size", 1, 10'000'000);
    out.consume_batch = in.number("consume_batch", 1, 100'000);
    out.max_message_size = in.number("max_message_size", 1, 1'000'000'000);
    out.parent_wait = std::chrono::seconds(in.number("parent_wait", 0, 1'000'000));
    out.takeover_period = std::chrono::seconds(in.number("takeover_period", 2, 3600));
}

void read_policies(const Values& in, Settings& out) {
    out.dead_letter_table = in.text("dead_letter_table");
    out.truncates = in.choice<Truncates>(
        "truncate", {{"sleep", Truncates::sleep}, {"apply", Truncates::apply}, {"skip", Truncates::skip}});
    out.skips_tombstones = in.choice<bool>("tombstones", {{"delete", false}, {"skip", true}});
    out.partial_updates = in.flag("partial_updates");
    out.skip_missing_rows = in.flag("skip_missing_rows");
    out.skip_missing_tables = in.flag("skip_missing_tables");
    out.create = in.flag("create");
    if (out.create) out.new_fields = NewFields::add;
    if (in.flag("skip_unknown_columns")) out.new_fields = NewFields::ignore;
    if (!in.text("new_fields").empty()) {
        out.new_fields = in.choice<NewFields>(
            "new_fields", {{"fail", NewFields::fail}, {"ignore", NewFields::ignore}, {"add", NewFields::add}});
    }
    out.skip_resent = in.flag("skip_resent");
    out.ignore_pos = in.flag("ignore_pos");
    out.null_keys = in.flag("null_keys");
    out.escape_zero = in.flag("escape_zero");
    out.latency_statistics = in.flag("latency_statistics");
    Choices<std::optional<OnConflict>> policies;
    for (const auto& [word, policy] : conflict_policies()) policies.emplace_back(word, policy);
    policies.emplace_back("error", std::nullopt);
    out.on_conflict = in.choice("on_conflict", policies);
}

void read_spellings(const Values& in, Settings& out) {
    out.hex_binary = in.choice<bool>("binary_mode", {{"base64", false}, {"hex", true}});
    out.base64_decimals = in.choice<bool>("decimal_mode", {{"base64", true}, {"string", false}});
    out.has_binary_mode = in.has("binary_mode");
    out.has_decimal_mode = in.has("decimal_mode");
    out.types_from_target = in.flag("types_from_target");
    for (const auto& [column, scale] : in.pairs("scales"))
        out.scales.push_back(for_column(column, static_cast<int>(number_in("scales", scale, -1000, 1000))));
    for (const auto& [column, unit] : in.pairs("time_units")) {
        const auto thousands = static_cast<int>(word_in("time_units", unit, {"s", "ms", "us", "ns"}));
        out.time_units.push_back(for_column(column, 3 * thousands));
    }
    for (const auto& [column, format] : in.pairs("column_format")) {
        out.column_formats.push_back(for_column(column, format));
        (void)postgres({.target = {.table = "t", .column_format = {{column, format}}}});  // Checks it.
    }
    out.unavailable_value = in.text("unavailable_value");
    out.absent_is_null = in.flag("absent_is_null");
    out.zero_dates_are_null = in.choice<bool>("zero_dates", {{"error", false}, {"null", true}});
    out.values = shared_options(in, {"time_format", "timezone", "date_order", "decimal_comma"}).postgres;
    out.values.changes = {.skip_missing_rows = out.skip_missing_rows, .remove_whole_rows = true};
    (void)postgres(out.values);  // Checks the zone.
}

void read_dialect(const Values& in, Settings& out) {
    FileOptions file = shared_options(in, {"quote", "escape", "null_as", "quoted_nulls", "trim"}).file;
    file.format = out.file.format;
    if (!in.text("delimiter").empty()) file.delimiter = delimiter_in("delimiter", in.text("delimiter"), true);
    out.file = std::move(file);
    out.exclude_columns = items_of(in.text("exclude_columns"));
    out.exclude_serial = in.flag("exclude_serial");
}

}  // namespace

std::span<const Setting> all_settings() {
    return settings;
}

const Setting& setting_named(std::string_view name) {
    const auto* found = std::ranges::find(settings, name, &Setting::name);
    if (found == settings.end()) wrong(fmt::format("there is no setting {}", shown(name.substr(0, name.find('=')))));
    return *found;
}

Settings settings_from(const Given& given, bool complete) {
    const Values in(given);
    Settings out;
    read_source(in, out);
    read_sizes(in, out);
    read_policies(in, out);
    read_spellings(in, out);
    read_dialect(in, out);
    if (!complete) return out;
    if (out.format == Format::delimited && (out.create || out.new_fields == NewFields::add))
        wrong("delimited rows do not name their fields, so they go with neither create nor new_fields add");
    if (!out.has_plain_rows() && out.format != Format::automatic) {
        for (const std::string_view name : {"time_format", "decimal_comma", "on_conflict"}) {
            const bool off =
                name == "decimal_comma" ? !in.flag(name) : ascii_lower(in.text(name)) == setting_named(name).usual;
            if (!off) wrong(fmt::format("{} is for plain rows, not for the format {}", name, in.text("format")));
        }
    }
    return out;
}

}  // namespace headrace::kafka
