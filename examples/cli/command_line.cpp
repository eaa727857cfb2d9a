#include "command_line.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <limits>
#include <map>

#include "common/option_values.hpp"
#include "common/text.hpp"
#include "common/wording.hpp"
#include "gateway/commands.hpp"

namespace cli {
namespace {

class Flags {
public:
    Flags(CLI::App& app, std::string group) : app_(&app), group_(std::move(group)) {}

    CLI::Option* add(const std::string& name, const std::string& value, const std::string& help,
                     const std::function<void(const std::string&)>& use) {
        const auto take = [use](const CLI::results_t& given) {
            for (const std::string& text : given) {
                try {
                    use(text);
                } catch (const headrace::Error& refusal) {
                    throw CLI::ValidationError(refusal.what());
                }
            }
            return true;
        };
        return app_->add_option(name, take, help)->type_name(value)->group(group_);
    }

    CLI::Option* repeated(const std::string& name, const std::string& value, const std::string& help,
                          const std::function<void(const std::string&)>& use) {
        return add(name, value, help, use)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    }

    CLI::Option* text(const std::string& name, const std::string& value, const std::string& help, std::string& into) {
        return add(name, value, help, [&into](const std::string& given) { into = given; });
    }

    CLI::Option* flag(const std::string& name, const std::string& help, bool& into) {
        return app_->add_flag(name, into, help)->group(group_);
    }

    /// Two flags, such as --header and --no-header, of which at most one may be given.
    void either(const std::string& name, const std::string& help, const std::string& opposite_help,
                std::optional<bool>& into) {
        CLI::Option* yes = app_->add_flag_callback("--" + name, [&into] { into = true; }, help)->group(group_);
        app_->add_flag_callback("--no-" + name, [&into] { into = false; }, opposite_help)->group(group_)->excludes(yes);
    }

    /// A repeatable flag whose values have the form NAME=VALUE.
    void pairs(const std::string& name, const std::string& form, const std::string& help,
               std::map<std::string, std::string>& into) {
        repeated(name, form, help, [&into, name, form](const std::string& pair) { add_pair(name, form, pair, into); });
    }

    template <class T>
    CLI::Option* number(const std::string& name, const std::string& help, T& into, std::int64_t least = 0,
                        std::int64_t most = sizeof(T) < sizeof(no_most) ? std::numeric_limits<std::int32_t>::max()
                                                                        : no_most) {
        return add(name, "N", help, [&into, name, least, most](const std::string& given) {
            into = static_cast<T>(number_in(name, given, least, most));
        });
    }

    template <class T>
    CLI::Option* choice(const std::string& name, const std::string& help, T& into, const Choices<T>& choices) {
        return add(name, fmt::format("{}", fmt::join(words_of(choices), "|")), help,
                   [&into, name, choices](const std::string& given) { into = choice_in(name, given, choices); });
    }

private:
    CLI::App* app_;
    std::string group_;
};

void add_target_flags(CLI::App& app, headrace::PostgresOptions& postgres) {
    headrace::Target& target = postgres.target;
    Flags flags(app, "Where to");
    flags.text("--target", "TABLE", "The table, as SQL would name it", target.table)->required();
    flags.text("--db", "DSN", "A libpq URI or conninfo string; PG* variables and .pgpass work", postgres.db);
    flags.flag("--create", "Make the table from the input's names and types if it is missing", target.create);
    flags.pairs("--rename", "SRC=DST", "Load field SRC into column DST; repeatable", target.rename);
    flags.repeated("--skip", "FIELD", "Leave this field out; repeatable",
                   [&](const std::string& field) { target.skip.push_back(field); });
    flags.pairs("--column-type", "COL=TYPE", "The type that --create gives a column; repeatable", target.column_type);
    const auto add_keys = [&](const std::string& names) {
        for (const std::string& name : names_in("the key", names)) target.upsert_key.push_back(name);
    };
    CLI::Option* upsert = flags.repeated(
        "--upsert-key", "COL", "Update the rows whose key is there already; repeat for a longer key", add_keys);
    flags
        .choice("--on-conflict", "With merge, a new NULL keeps the old value (default: replace)", target.on_conflict,
                conflict_policies())
        ->needs(upsert);
    flags
        .repeated("--deduplicate-key", "COL", "Like --upsert-key, but only fill in columns that are NULL",
                  [&, add_keys](const std::string& names) {
                      add_keys(names);
                      target.on_conflict = headrace::OnConflict::deduplicate;
                  })
        ->excludes(upsert);
    flags.text("--init-sql", "SQL", "Run once before the load; it may create the table", postgres.init_sql);
    flags.text("--finalize-sql", "SQL", "Run once after a successful load", postgres.finalize_sql);
}

void add_file_flags(CLI::App& app, headrace::FileOptions& file) {
    Flags flags(app, "The input");
    Choices<std::string> formats = text_formats();
    formats.emplace_back("parquet", headrace::Format::parquet);
    formats.emplace_back("rejects", headrace::Format::rejects);
    flags.choice("--format", "Default: by the content", file.format, formats);
    flags.add("--delimiter", "S", "One or more characters, or tab (default: by the content)",
              [&](const std::string& text) { file.delimiter = text == "\\t" || lower(text) == "tab" ? "\t" : text; });
    flags.add("--quote", "C", "What encloses fields: a character, double, single or none",
              [&](const std::string& text) { file.quote = quote_in("--quote", text); });
    flags.add("--escape", "C", "What stands before a quote inside a field: backslash or quote",
              [&](const std::string& text) { file.escape = escape_in("--escape", text); });
    flags.either("header", "There is a header (default: by the content)", "There is none", file.header);
    flags.add("--skip-lines", "N", "So many lines stand above the header, or the first row",
              [&](const std::string& text) {
                  file.skip_lines = static_cast<std::size_t>(number_in("--skip-lines", text, 0, 1'000'000));
              });
    flags.add("--comment", "S", "Lines that start with S are comments",
              [&](const std::string& text) { file.comment = text; });
    flags.flag("--keep-lines", "Load empty rows, totals and the like as rows", file.keep_lines);
    flags.repeated("--null-as", "S", "An unquoted field that means NULL; repeatable (default: empty; \\N in text)",
                   [&](const std::string& text) { file.null_as.words.push_back(text); });
    flags.flag("--quoted-nulls", "Those fields mean NULL also in quotes", file.quoted_nulls);
    flags.either("trim", "Drop the spaces around each field (default: if all fields have them)", "Keep them",
                 file.trim);
    flags.text("--encoding", "NAME", "Such as LATIN1 or WIN1252 (default: by the byte order mark, or UTF8)",
               file.encoding);
    flags.number("--max-row-bytes", "The longest row (default: 64 MiB)", file.max_row_bytes);
    flags.number("--max-json-depth", "The deepest nesting in JSON Lines (default: 1000)", file.max_json_depth);
    flags.number("--max-expansion", "How many times its size a file may unpack to (default: 1000; 0: any)",
                 file.max_expansion);
}

void add_value_flags(CLI::App& app, headrace::PostgresOptions& postgres) {
    Flags flags(app, "Values");
    flags.choice("--time-format", "What numbers in timestamp columns count (default: raw)", postgres.time_format,
                 time_formats());
    flags.text("--timezone", "ZONE", "The zone of times that name none (default: the session's)", postgres.timezone);
    flags.choice("--date-order", "How to read 03/04/2024 (default: as the column shows)", postgres.date_order,
                 date_orders());
    flags.flag("--decimal-comma", "Numbers are written as 1.234,5", postgres.decimal_comma);
    flags.pairs("--column-format", "COL=FORMAT", "For one column: decimal-comma, dmy, unix-ms, %d.%m.%Y, raw and so on",
                postgres.target.column_format);
}

void add_safety_flags(CLI::App& app, LoadCommand& command, bool takes_label) {
    Flags flags(app, "Bad rows and crashes");
    flags.add("--max-errors", "N|unlimited", "Set up to N bad rows aside, and load the rest (default: 0)",
              [&](const std::string& text) {
                  constexpr auto unlimited = std::numeric_limits<std::uint64_t>::max();
                  command.job.max_errors =
                      text == "unlimited" ? unlimited : static_cast<std::uint64_t>(number_in("--max-errors", text, 0));
              });
    flags.add("--reject-file", "FILE", "Add them to this file, one JSON object a line",
              [&](const std::string& path) { command.reject_file = path; });
    if (takes_label) {
        flags.add("--label", "NAME", "Make the load repeatable: a second run loads only what is missing",
                  [&](const std::string& name) {
                      if (name.empty()) refuse_value("--label", "a name", name);
                      command.job.label = name;
                  });
    }
    flags.number("--commit-every", "Commit each connection after N rows (default: all at the end)",
                 command.job.commit_every, 1);
    flags.number("--retry-count", "Retries after a lost connection or a timeout (default: 3)", command.job.retry_count);
    flags.add("--timeout", "SECONDS", "The longest wait for one answer from the server (default: none)",
              [&](const std::string& text) {
                  double seconds = -1;
                  const char* end = std::from_chars(text.data(), text.data() + text.size(), seconds).ptr;
                  if (end != text.data() + text.size() || std::isnan(seconds) || seconds < 0 || seconds > 1e9)
                      refuse_value("--timeout", "a number of seconds", text);
                  command.postgres.timeout =
                      std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
              });
}

void add_cluster_flags(CLI::App& app, headrace::PostgresOptions& postgres) {
    Flags flags(app, "Clusters");
    flags.choice("--route", "Whether segments pull the rows, or COPY takes them (default: auto)", postgres.route,
                 routes());
    flags.add("--port-range", "A-B", "Ports for an MPP database's segments; B is excluded (default: 40000-41000)",
              [&](const std::string& text) { postgres.port_range = port_range_in("--port-range", text); });
    flags.text("--advertise-address", "HOST", "Where segments reach this machine (default: as the coordinator sees it)",
               postgres.advertise_address);
    flags.repeated("--hosts", "HOST[:PORT],...", "Spread the connections over these (default: Citus's nodes)",
                   [&](const std::string& names) {
                       for (const std::string& name : names_in("--hosts", names)) postgres.hosts.push_back(name);
                   });
}

void add_source_flags(CLI::App& app, headrace::PostgresSourceOptions& source) {
    Flags flags(app, "Where from");
    flags.text("--from", "DSN", "A libpq URI or conninfo string; PG* variables and .pgpass work", source.db)
        ->required();
    CLI::Option* table = flags.text("--table", "TABLE", "The table or view to read", source.table);
    flags.text("--query", "SQL", "Or a query, which is read on one connection", source.query)->excludes(table);
}

void add_running_flags(CLI::App& app, LoadCommand& command) {
    Flags flags(app, "Running");
    flags.number("--parallel", "Streams, each with a connection (default: one a core, from 2 to 8)",
                 command.job.parallel, 1, 256);
    flags.number("--max-connections", "The most connections that carry rows", command.postgres.max_connections, 1);
    flags.number("--log-frequency", "Log each stream's total every N rows", command.job.log_frequency);
    flags.number("--trace-level", "From 0 (off) to 9: 1 the plan, 3 transactions, 5 statements",
                 command.postgres.trace_level, 0, 9);
    flags.flag("--catalog", "Record the load and its bad rows in the schema matrixgate_internal",
               command.postgres.catalog);
    flags.flag("--dry-run", "Show the mapping and the first rows, and change nothing", command.dry_run);
    flags.flag("--json", "Print the result as one JSON object", command.json);
}

}  // namespace

std::variant<LoadCommand, ExitStatus> parse_command_line(int argc, char** argv) {
    LoadCommand command;
    CLI::App app("Loads data into PostgreSQL, fast, and accounts for every row.", "headrace");
    app.set_version_flag("--version", "headrace " HEADRACE_VERSION);
    app.require_subcommand(1);
    app.get_formatter()->column_width(32);

    CLI::App& load =
        *app.add_subcommand("load", "Load CSV, TSV, PostgreSQL text, JSON Lines or Parquet files into a table");
    load.footer("Exit status: 0 all loaded, 1 failed, 2 wrong usage, 3 loaded with rejected rows.");
    load.add_option(
            "FILE",
            [&](const CLI::results_t& given) {
                if (std::ranges::any_of(given, [](const std::string& name) { return name.starts_with("password="); })) {
                    throw CLI::ValidationError("the value of --db needs quotes around it");
                }
                command.files.assign(given.begin(), given.end());
                return true;
            },
            "Files, plain or packed with gzip or zstd; - is standard input")
        ->expected(1, -1)
        ->required()
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    add_target_flags(load, command.postgres);
    add_file_flags(load, command.file);
    add_value_flags(load, command.postgres);
    add_safety_flags(load, command, true);
    add_running_flags(load, command);
    add_cluster_flags(load, command.postgres);

    headrace::PostgresSourceOptions source;
    CLI::App& transfer =
        *app.add_subcommand("transfer", "Load a table or a query from another server, as of one moment");
    transfer.footer(load.get_footer());
    // Otherwise they would be quoted, and they may be the rest of a connection string.
    transfer.allow_extras();
    add_source_flags(transfer, source);
    add_target_flags(transfer, command.postgres);
    add_value_flags(transfer, command.postgres);
    add_safety_flags(transfer, command, false);
    add_running_flags(transfer, command);
    add_cluster_flags(transfer, command.postgres);
    // Only for the help: they never get this far.
    for (const auto& [name, help] : gateway_commands) app.add_subcommand(std::string(name), std::string(help));
    try {
        app.parse(argc, argv);
        for (const std::string& extra : transfer.remaining()) {
            throw CLI::ValidationError(extra.starts_with('-')
                                           ? "transfer has no flag " + extra.substr(0, extra.find('='))
                                           : "a value with spaces needs quotes around it");
        }
    } catch (const CLI::Success& done) {
        app.exit(done);
        return all_loaded;
    } catch (const CLI::ParseError& error) {
        fmt::print(stderr, "headrace: {}\n  See headrace {}--help.\n", plain_message(error.what()),
                   load.parsed() ? "load " : (transfer.parsed() ? "transfer " : ""));
        return wrong_usage;
    }
    if (transfer.parsed()) {
        source.timeout = command.postgres.timeout;
        command.transfer = std::move(source);
        command.postgres.catalog_source = "transfer";
    }
    return command;
}

}  // namespace cli
