#include "gateway/settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <headrace/options.hpp>

#include "gateway/config_file.hpp"

namespace cli {
namespace {

using enum Flag::Kind;

/// One of the library's options. It needs a help of its own only where a gateway's default differs from a load's.
Flag shared(std::string_view section, std::string_view name, std::string_view usual, std::string_view help = {}) {
    using Kind = headrace::Option::Kind;
    const headrace::Option& option = *headrace::find_option(name);
    const bool is_list = option.kind == Kind::names || option.kind == Kind::pairs;
    return {.section = section,
            .name = name,
            .kind = option.kind == Kind::flag ? boolean : (is_list ? list : text),
            .usual = usual,
            .help = help.empty() ? option.help : help,
            .is_shared = true};
}

// clang-format off
const auto flags = std::to_array<Flag>({
    {"", "config", text, "", "A TOML file with these flags as keys; with it, mxgate's defaults apply", 'c'},
    {"", "target", list, "", "A table that takes rows; repeatable"},

    {"database", "db", text, "", "A libpq URI or conninfo string; PG* variables and .pgpass work"},
    {"database", "db-database", text, "postgres", "In place of --db: the database"},
    {"database", "db-master-host", text, "", "... its host"},
    {"database", "db-master-port", number, "5432", "... its port"},
    {"database", "db-user", text, "", "... the user"},
    {"database", "db-password", text, "", "... and the password"},
    {"database", "db-max-conn", number, "32", "The most connections, for all tables together (default: 32)"},
    {"", "max-connections", number, "", "The same"},

    {"job", "allow-dynamic", boolean, "false", "Take rows for other tables too"},
    shared("job", "create", "false", "Create a missing table from the first rows that name their fields; without --target, this applies to any table"),
    shared("job", "new-fields", "", "For a field that has no column: fail, ignore or add (default: fail)"),
    shared("job", "column-type", ""),
    {"job", "format", text, "text", "csv, tsv, text or jsonl (default: csv; mxgate: text)"},
    {"job", "delimiter", text, "|", "One character, tab or off (default: the format's; mxgate: |)"},
    shared("job", "quote", "", "What encloses CSV's fields: a character, double, single or none (default: double)"),
    shared("job", "escape", ""),
    shared("job", "null-as", "", "The unquoted field that means NULL (default: empty; \\N in text, but not for mxgate)"),
    {"job", "time-format", text, "unix-second", "raw, unix-second, unix-ms, unix-us or unix-nano (default: raw; mxgate: unix-second, for the first field alone)"},
    shared("job", "column-format", ""),
    {"job", "exclude-columns", list, "", "Columns that rows leave out; repeatable"},
    {"job", "use-auto-increment", boolean, "true", "Rows leave serial and identity columns out (default: no; mxgate: yes)"},
    shared("job", "upsert-key", ""),
    shared("job", "deduplicate-key", ""),
    shared("job", "on-conflict", "merge", "replace, merge or deduplicate (default: replace; mxgate: merge)"),
    {"job", "error-handling", text, "accurate", "accurate sets bad rows aside; legacy refuses their request"},
    {"job", "max-errors", number, "50000", "A request with more bad rows loads nothing (default: 50000)"},
    shared("job", "header", "false", "A header follows the table line"),
    {"", "no-header", boolean, "", "None does (default)"},
    shared("job", "quoted-nulls", "false"),
    shared("job", "trim", "false", "Drop the spaces around each field"),
    shared("job", "encoding", "UTF8", "Such as LATIN1 or WIN1252 (default: UTF8)"),
    shared("job", "timezone", ""),
    shared("job", "date-order", "", "ymd, dmy or mdy: how to read 03/04/2024 (default: refuse it)"),
    shared("job", "decimal-comma", "false"),

    {"misc", "verbose", boolean, "false", "Log each transaction", 'v'},
    {"misc", "debug", boolean, "false", "Log connections too"},
    {"misc", "trace-level", number, "0", "As for headrace load"},
    {"misc", "log-dir", text, "~/gpAdminLogs", "Log to a file in this folder too (mxgate and start: ~/gpAdminLogs)"},
    {"misc", "log-format", text, "text", "text or json"},
    {"misc", "log-rotate-size-mb", number, "100", "Begin a new log file at this size (default: 100)"},
    {"misc", "log-max-archive-files", number, "0", "How many old ones to keep (default: 100)"},
    {"misc", "log-archive-hours", number},
    {"misc", "log-compress", boolean},
    {"misc", "log-remove-after-days", number, "0", "Remove the folder's log files of this age (default: never)"},
    {"misc", "metrics-sample-interval", number, "3", "Seconds between the samples of watch --history; 0 is none (default: 3)"},
    {"misc", "no-catalog", boolean, "false", "Record nothing in the schema matrixgate_internal"},
    {"misc", "catalog-retention-days", number, "7", "How long its entries are kept; 0 is for ever (default: 7)"},
    {"misc", "drain-timeout", number, "30000", "Milliseconds that a stop waits for the queue (default: 30000)"},

    {"source", "source", text, "http", "http, grpc, stdin, kafka or transfer; with this flag, mxgate's defaults apply"},
    {"source", "listen", text, "127.0.0.1", "The address to listen on (default: 127.0.0.1)"},
    {"source", "token", text, "", "The bearer token that requests must carry; HEADRACE_TOKEN works too"},
    {"source", "token-file", text, "", "A file of tokens, one a line, each followed by the tables that it is limited to"},
    {"source", "no-auth", boolean, "false", "Let anyone who can reach that address load rows"},
    {"source", "tls-cert", text, "", "Speak TLS, with the certificates in this PEM file"},
    {"source", "tls-key", text, "", "... and this key"},
    {"source", "max-queue-bytes", number, "100663296", "Memory for requests that have no answer yet (default: 96 MiB)"},
    {"source", "receive-timeout", number, "15000", "Milliseconds that a client may pause while it sends a request (default: 15000)"},
    {"source", "key-lifetime", number, "86400", "Seconds that an Idempotency-Key is remembered (default: a day)"},
    {"source.grpc", "grpc-port", number, "8087", "The gRPC port; 0 picks a free one (default: 8087, or any if that is taken)"},
    {"source.grpc", "max-request-bytes", number, "4194304", "The largest gRPC message (default: --max-body-bytes)"},
    {"source.http", "http-port", number, "8086", "The HTTP port; 0 picks a free one (default: 8086). With another source, it is opened only if given, for /metrics"},
    {"source.http", "max-body-bytes", number, "4194304", "The largest body, also once unpacked (default: 16 MiB; mxgate: 4 MiB)"},
    {"source.http", "request-timeout", number, "0", "Milliseconds after which a request that waits is refused (default: never)"},
    {"source.http", "max-concurrency", number, "10000", "The most HTTP connections (default: 10000)"},
    {"source.http", "disable-keep-alive", boolean, "false", "Close each connection after one request"},
    {"source.http", "http-debug", boolean},
    {"source.kafka", "kafka-broker", text, "", "host:port,host:port; the topics are named in the configuration file"},
    {"source.kafka", "kafka-config", text, "", "A file of librdkafka's properties, as for SASL and TLS"},
    {"source.stdin", "parallel", number, "0", "Stands in for --stream-prepared"},
    {"source.transfer", "src-host", text, "", "The server to read from: its host"},
    {"source.transfer", "src-port", number, "5432", "... its port"},
    {"source.transfer", "src-db", text, "", "... the database"},
    {"source.transfer", "src-user", text, "", "... the user"},
    {"source.transfer", "src-password", text, "", "... and the password"},
    {"source.transfer", "src-schema", text, "", "The schema of --src-table"},
    {"source.transfer", "src-table", text, "", "The table to read"},
    {"source.transfer", "src-sql", text, "", "Or a query"},
    {"source.transfer", "compress", text},
    {"source.transfer", "port-base", number},
    {"source.transfer", "local-ip", text},

    {"transform", "transform", text, "plain", "plain; json is --format jsonl"},

    {"writer", "writer", text, "stream", "stream; nil discards the rows"},
    {"writer", "interval", number, "100", "The most milliseconds that a request waits to be batched with others (default: 100)"},
    {"writer", "bytes-limit", number, "4194304", "No further request joins a transaction of this size (default: 4 MiB)"},
    {"writer.stream", "stream-prepared", number, "0", "Slots (concurrent transactions) for each table; 0 means the default: 10, or 1 for a table with triggers"},
    {"writer.stream", "auto-tune", boolean, "false", "Find the number of slots from the measured throughput"},
    {"writer.stream", "high-water-mark", number, "0", "The pressure, in percent, above which it may add slots"},
    {"writer.stream", "insert-timeout", number, "0", "Milliseconds after which a statement is cancelled and tried again"},
    {"writer.stream", "timing", boolean, "false", "Log each transaction's times"},
    {"writer.stream", "use-gzip", text},
    {"writer.stream", "max-seg-conn", number},
    {"writer.stream", "seg-conn-timeout-millis", number},
    {"writer.stream", "compress-pool-size", number},
    {"writer.stream", "write-buffer-size", number},
    {"writer.stream", "enable-event-trigger", boolean},
    shared("writer.stream", "route", "auto"),
    shared("writer.stream", "port-range", "40000-41000"),
    {"writer.stream", "stream-host", text, "", "The address at which segments reach this machine (default: as the coordinator sees it)"},
    {"", "advertise-address", text, "", "The same"},
    {"writer.stream", "abort-by-pause-timeout", number, "50000", "Milliseconds after which a pause cancels an insert (default: 50000)"},
});
// clang-format on

}  // namespace

std::span<const Flag> gateway_flags() {
    return flags;
}

Settings settings_from(const Values& given, bool mxgate_defaults) {
    Settings settings;
    if (given.has("config")) settings = read_config_file(std::filesystem::absolute(given.text("config")));
    settings.values = settings.values.with(given);
    settings.mxgate_defaults = mxgate_defaults || given.has("config") || given.has("source");
    if (given.has("max-connections")) settings.values.set("db-max-conn", given.list("max-connections"));
    if (given.has("advertise-address")) settings.values.set("stream-host", given.list("advertise-address"));
    if (given.boolean("no-header")) settings.values.set("header", {"false"});
    if (given.has("target")) {
        const std::vector<Settings::Table> in_file = std::exchange(settings.tables, {});
        for (const std::string& name : given.list("target")) {
            const auto known = std::ranges::find(in_file, name, &Settings::Table::table);
            settings.tables.push_back(known != in_file.end() ? *known : Settings::Table{.table = name});
        }
    }
    for (const Flag& flag : flags) {
        if (flag.help.empty() && settings.values.has(flag.name))
            settings.notices.push_back(fmt::format("--{} has no meaning here, and is ignored", flag.name));
    }
    return settings;
}

}  // namespace cli
