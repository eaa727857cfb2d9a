#include "gateway/plan.hpp"

#include <fmt/format.h>

#include <array>
#include <cstdlib>
#include <headrace/operators.hpp>
#include <headrace/options.hpp>

#include "common/process.hpp"
#include "gateway/kafka_plan.hpp"

namespace cli {
namespace {

using headrace::Format;
using headrace::TimeFormat;
using std::chrono::milliseconds;

constexpr std::uint64_t most_bytes = std::uint64_t{1} << 40;
constexpr std::uint64_t most_slots = headrace::most_slots;

std::string environment(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

std::vector<std::string> columns_in(const Values& values, std::string_view flag) {
    std::vector<std::string> columns;
    for (const std::string& names : values.list(flag)) {
        for (const std::string& name : items_of(names)) columns.push_back(name);
    }
    return columns;
}

/// From the flags for the database, the host, the port, the user and the password.
std::string keywords_from(const Values& values, const std::array<std::string_view, 5>& flags) {
    constexpr std::array keywords{"dbname", "host", "port", "user", "password"};
    (void)values.number(flags[2], 0, 1, 65535);
    std::string text;
    for (std::size_t i = 0; i < flags.size(); ++i) {
        const std::string value = values.text(flags[i]);
        if (value.empty()) continue;
        text += fmt::format("{}='", keywords[i]);
        for (const char c : value) text += c == '\'' || c == '\\' ? std::string{'\\', c} : std::string{c};
        text += "' ";
    }
    return text;
}

std::string conninfo(const Values& values, bool mxgate) {
    std::string text =
        keywords_from(values, {"db-database", "db-master-host", "db-master-port", "db-user", "db-password"});
    if (!values.text("db").empty()) {
        if (!text.empty()) wrong("give either --db or the --db-* flags");
        return values.text("db");
    }
    if (mxgate && values.text("db-database").empty() && environment("PGDATABASE").empty() &&
        environment("PGSERVICE").empty())
        text += "dbname=postgres";
    return text;
}

TimeFormat time_format(const Values& values) {
    return values.choice("time-format", time_formats());
}

/// What the library's table makes of the flags that it shares with the gateway.
headrace::LoadOptions shared_options(const Values& values) {
    std::vector<headrace::GivenOption> given;
    if (values.choice("on-conflict", conflict_policies()) == headrace::OnConflict::skip &&
        columns_in(values, "upsert-key").empty())
        wrong("--on-conflict skip needs --upsert-key");
    for (const Flag& flag : gateway_flags()) {
        // A configuration file names a policy whether or not there is a key, and leaves what is not set empty.
        if (!flag.is_shared || (flag.name == "on-conflict" && columns_in(values, "upsert-key").empty())) continue;
        for (const std::string& text : values.list(flag.name)) {
            if (!text.empty() || flag.name == "null-as")
                given.push_back({.name = std::string(flag.name), .text = text});
        }
    }
    return headrace::read_options(given);
}

/// Nothing is worked out from a request's first rows, so what a load would leave open gets a value here.
headrace::FileOptions file_options(const Values& values, headrace::FileOptions file) {
    const std::vector<std::string_view> formats{Format::csv, Format::tsv, Format::text, Format::jsonl};
    file.format = formats[values.which("format", formats)];
    if (values.which("transform", {"plain", "nil", "json"}) == 2) file.format = Format::jsonl;
    file.header = file.header.value_or(false);
    if (file.trim == false) file.trim.reset();
    if (values.has("delimiter")) file.delimiter = delimiter_in("--delimiter", values.text("delimiter"), true);
    headrace::add_modules(file, beside_this_program(""));
    return file;
}

headrace::GatewayTable table_options(const std::string& name, Values values, bool mxgate) {
    if (mxgate) {
        Values usual;
        for (const Flag& flag : gateway_flags()) {
            const bool tabs = flag.name == "delimiter" && values.text("format") == "tsv";
            if (flag.section == "job" && flag.kind != Flag::Kind::list && !tabs)
                usual.add(flag, std::string(flag.usual));
        }
        values = usual.with(values);
    }
    const headrace::LoadOptions shared = shared_options(values);
    headrace::GatewayTable table{.target = shared.postgres.target,
                                 .file = file_options(values, shared.file),
                                 .exclude_columns = columns_in(values, "exclude-columns"),
                                 .exclude_serial = values.boolean("use-auto-increment")};
    table.target.table = mxgate && name.find('.') == std::string::npos ? "public." + name : name;
    if (mxgate) table.mxgate.first_field_time = time_format(values);
    if (values.which("writer", {"stream", "nil"}) == 1)
        table.operators = {headrace::filter([](const headrace::Row&) { return false; })};
    return table;
}

headrace::PostgresOptions postgres_options(const Values& values, bool mxgate) {
    headrace::PostgresOptions postgres = shared_options(values).postgres;
    postgres.target = {};
    postgres.db = conninfo(values, mxgate);
    if (!mxgate) postgres.time_format = time_format(values);
    postgres.max_connections = values.number("db-max-conn", 0);
    postgres.timeout = milliseconds(values.number("insert-timeout", 0));
    // The logger decides what is shown, and its level can be raised later.
    postgres.trace_level = std::max(3, static_cast<int>(values.number("trace-level", 0, 0, 9)));
    postgres.advertise_address = values.text("stream-host");
    return postgres;
}

headrace::PostgresSourceOptions transfer_options(const Values& values,
                                                 const std::vector<headrace::GatewayTable>& tables) {
    if (tables.size() != 1) wrong("--source transfer takes exactly one --target");
    if (!tables[0].exclude_columns.empty())
        wrong(
            "--source transfer matches columns by name, and takes no --exclude-columns; select the columns with "
            "--src-sql");
    const std::string schema = values.text("src-schema");
    const std::string table = values.text("src-table");
    if (table.empty() && values.text("src-sql").empty()) wrong("--source transfer needs a --src-table or a --src-sql");
    headrace::PostgresSourceOptions source{
        .db = keywords_from(values, {"src-db", "src-host", "src-port", "src-user", "src-password"}),
        .query = values.text("src-sql")};
    if (source.query.empty()) source.table = schema.empty() ? table : schema + '.' + table;
    return source;
}

headrace::GatewayOptions gateway_options(const Settings& settings) {
    const Values& values = settings.values;
    const bool mxgate = settings.mxgate_defaults;
    headrace::GatewayOptions gateway{.postgres = postgres_options(values, mxgate)};
    for (const Settings::Table& target : settings.tables)
        gateway.tables.push_back(table_options(target.table, values.with(target.own), mxgate));
    if (values.boolean("allow-dynamic") || (values.boolean("create") && settings.tables.empty()))
        gateway.other_tables = table_options({}, values, mxgate);
    gateway.slots = values.number("stream-prepared", 0, 0, most_slots);
    if (gateway.slots == 0) {
        // Scripts ask for hundreds, which are more connections than a server has.
        const std::uint64_t connections = gateway.postgres.max_connections > 0 ? gateway.postgres.max_connections : 31;
        gateway.slots = std::min({values.number("parallel", 0), connections, most_slots});
    }
    gateway.interval = milliseconds(values.number("interval", 100));
    if (const std::uint64_t bytes = values.number("bytes-limit", 0, 0, most_bytes); bytes > 0)
        gateway.batch_bytes = bytes;
    gateway.max_body_bytes =
        values.number("max-body-bytes", mxgate ? std::uint64_t{4} << 20 : gateway.max_body_bytes, 1);
    gateway.max_queue_bytes = values.number("max-queue-bytes", gateway.max_queue_bytes, 1, most_bytes);
    gateway.max_errors = values.number("max-errors", gateway.max_errors);
    if (values.which("error-handling", {"accurate", "legacy"}) == 1) gateway.max_errors = 0;
    gateway.request_timeout = milliseconds(values.number("request-timeout", 0));
    gateway.key_lifetime = std::chrono::seconds(values.number("key-lifetime", 86'400, 1));
    return gateway;
}

std::vector<headrace::AccessToken> tokens_of(const Values& values) {
    if (!values.text("token-file").empty()) return headrace::read_tokens(values.text("token-file"));
    const std::string secret = values.text("token").empty() ? environment("HEADRACE_TOKEN") : values.text("token");
    if (secret.empty()) return {};
    return {{.secret = secret}};
}

headrace::HttpOptions http_options(const Values& values) {
    headrace::HttpOptions http;
    if (values.text("listen", "localhost") != "localhost") http.address = values.text("listen");
    http.port = static_cast<std::uint16_t>(values.number("http-port", http.port, 0, 65535));
    http.tokens = tokens_of(values);
    http.no_auth = values.boolean("no-auth");
    http.tls_cert = values.text("tls-cert");
    http.tls_key = values.text("tls-key");
    if (http.tls_cert.empty() != http.tls_key.empty()) wrong("--tls-cert and --tls-key go together");
    http.max_connections = values.number("max-concurrency", http.max_connections, 1);
    http.receive_timeout = milliseconds(values.number("receive-timeout", 15'000, 1));
    http.keep_alive = !values.boolean("disable-keep-alive");
    headrace::check_http_options(http);
    return http;
}

LogOptions log_options(const Values& values, bool mxgate) {
    LogOptions log;
    if (values.boolean("verbose")) log.detail = Detail::verbose;
    if (values.boolean("debug") || values.number("trace-level", 0, 0, 9) > 0) log.detail = Detail::debug;
    log.json = values.which("log-format", {"text", "json"}) == 1;
    std::string folder = values.text("log-dir", mxgate ? "~/gpAdminLogs" : "");
    if (folder.starts_with("~/")) folder.replace(0, 1, environment("HOME"));
    if (!folder.empty()) log.folder = std::filesystem::absolute(folder);
    log.folder_needed = values.has("log-dir");
    log.longest_kept = std::chrono::days(values.number("log-remove-after-days", 0, 0, 36'500));
    log.file_bytes = values.number("log-rotate-size-mb", 100, 1) << 20;
    if (const std::uint64_t files = values.number("log-max-archive-files", 0, 0, 10'000); files > 0)
        log.old_files = files;
    return log;
}

}  // namespace

std::string database_of(const Settings& settings) {
    return conninfo(settings.values, settings.mxgate_defaults);
}

Plan plan_from(const Settings& settings) {
    const Values& values = settings.values;
    Plan plan;
    plan.source = values.choice<Plan::Source>("source", {{"http", Plan::Source::http},
                                                         {"grpc", Plan::Source::grpc},
                                                         {"stdin", Plan::Source::standard_input},
                                                         {"kafka", Plan::Source::kafka},
                                                         {"transfer", Plan::Source::transfer}});
    plan.gateway = gateway_options(settings);
    if (settings.tables.empty() && !plan.gateway.other_tables) wrong("give a --target, or --allow-dynamic");
    if (plan.source == Plan::Source::standard_input) {
        if (settings.tables.size() != 1) wrong("--source stdin takes exactly one --target");
        if (plan.gateway.tables[0].file.header == true) wrong("--source stdin takes no header; headrace load does");
    }
    if (plan.source == Plan::Source::kafka) {
        plan.topics = kafka_requests(settings, plan.gateway.tables);
        if (!values.text("kafka-config").empty()) plan.kafka_properties.read(values.text("kafka-config"));
    }
    plan.http = http_options(values);
    if (values.has("grpc-port")) plan.grpc_port = static_cast<std::uint16_t>(values.number("grpc-port", 0, 0, 65535));
    plan.max_request_bytes = values.number("max-request-bytes", plan.gateway.max_body_bytes, 1);
    if (plan.source == Plan::Source::grpc || !values.has("max-body-bytes"))
        plan.gateway.max_body_bytes = std::max(plan.gateway.max_body_bytes, plan.max_request_bytes);
    plan.drain_timeout = milliseconds(values.number("drain-timeout", 30'000));
    plan.log = log_options(values, settings.mxgate_defaults);
    plan.timing = values.boolean("timing");
    plan.http.takes_rows = plan.source == Plan::Source::http;
    plan.opens_http = plan.http.takes_rows || values.has("http-port");
    plan.auto_tune = values.boolean("auto-tune");
    plan.high_water_mark = values.percent("high-water-mark");
    plan.pause_patience = milliseconds(values.number("abort-by-pause-timeout", 50'000));
    if (plan.source == Plan::Source::transfer) {
        plan.transfer = transfer_options(values, plan.gateway.tables);
        plan.records_transfer = !values.boolean("no-catalog");
    } else if (!values.boolean("no-catalog")) {
        plan.gateway.catalog = {
            .source = std::array{"http", "grpc", "stdin", "kafka"}.at(static_cast<std::size_t>(plan.source)),
            .retention = std::chrono::days(values.number("catalog-retention-days", 7, 0, 36'500)),
            .sample_interval = std::chrono::seconds(values.number("metrics-sample-interval", 3))};
    }
    plan.config_file = settings.file;
    plan.settings = settings;
    plan.notices = settings.notices;
    if (values.which("writer", {"stream", "nil"}) == 1)
        plan.notices.emplace_back("--writer nil: no row will be stored");
    if (plan.source == Plan::Source::standard_input && values.has("max-errors") && plan.gateway.max_errors > 0)
        plan.notices.emplace_back(
            "--max-errors is for requests, and is ignored here; headrace load has it for a whole input");
    return plan;
}

}  // namespace cli
