#include <CLI/CLI.hpp>

#include "migration.hpp"

namespace cli {
namespace {

using Kind = MigrationCommand::Kind;

CLI::App& add_command(CLI::App& app, MigrationCommand& command, Kind kind, const char* name, const char* help) {
    CLI::App& added = *app.add_subcommand(name, help);
    // Otherwise they would be quoted, and they may be the rest of a connection string.
    added.allow_extras()->callback([&command, &added, kind, name] {
        command.kind = kind;
        for (const std::string& extra : added.remaining()) {
            throw CLI::ValidationError(extra.starts_with('-')
                                           ? std::string(name) + " has no flag " + extra.substr(0, extra.find('='))
                                           : "a value with spaces needs quotes around it");
        }
    });
    added.add_option("--from", command.options.from, "The source, as a libpq URI or conninfo string")
        ->type_name("DSN")
        ->required();
    added.add_option("--db", command.options.db, "The target; PG* variables and .pgpass fill in both")
        ->type_name("DSN");
    added.add_flag("--json", command.json, "Print the result as one JSON object");
    return added;
}

void add_filters(CLI::App& app, headrace::MigrateOptions& options) {
    const auto add = [&](const char* flag, std::vector<std::string>& patterns, const char* help) {
        app.add_option(flag, patterns, help)
            ->type_name("PATTERN")
            ->allow_extra_args(false)
            ->group("Which tables; each repeats, and may have * and ?");
    };
    add("--schema", options.filter.schemas, "Only this schema");
    add("--table", options.filter.tables, "Only this table, with its partitions");
    add("--exclude-schema", options.filter.exclude_schemas, "Not this schema");
    add("--exclude-table", options.filter.exclude_tables, "Not this table");
    app.add_option("--parallel", options.parallel,
                   "Connections to each server that do the work (default: one a core, from 2 to 8)")
        ->type_name("N")
        ->check(CLI::Range(1, 256).description(""));
}

}  // namespace

void add_migration_commands(CLI::App& app, MigrationCommand& command) {
    headrace::MigrateOptions& options = command.options;
    CLI::App& migrate =
        add_command(app, command, Kind::migrate, "migrate", "Copy a whole database, and follow its changes");
    add_filters(migrate, options);
    migrate.add_flag("--follow", options.follow, "Then apply the source's changes, until headrace cutover");
    migrate.add_flag("--dry-run", options.dry_run, "Check both servers and list the tables, and change nothing");
    migrate.add_flag_callback("--no-owner", [&] { options.keep_owners = false; }, "Leave out owners and privileges");
    migrate
        .add_option("--pg-bin", options.pg_bin, "The folder of pg_dump and pg_restore (default: it is searched for)")
        ->type_name("FOLDER");
    migrate
        .add_option("--range-bytes", options.range_bytes,
                    "Copy tables in ranges of this size, such as 1GB (default: by the total size)")
        ->type_name("SIZE")
        ->transform(CLI::AsSizeValue(false).description(""));

    add_command(app, command, Kind::cutover, "cutover",
                "End migrate --follow: apply the last changes, set the sequences, drop the slot")
        .footer(
            "Stop the source's writers first. Exit status: 0 done, 1 failed, 3 done, but the source's tables have "
            "changed in ways that are listed.");

    add_command(app, command, Kind::cleanup, "cleanup",
                "Abandon a migration, and drop its replication slot and publication")
        .add_flag("--all", command.for_any_target,
                  "For targets that are gone: drop every migration's idle slot at the source");

    CLI::App& verify = add_command(app, command, Kind::verify, "verify",
                                   "Compare two databases or tables, and name the keys that differ");
    verify.footer("Exit status: 0 equal, 1 different or failed, 2 wrong usage.");
    add_filters(verify, options);
    verify.add_option("--target", command.target, "With one --table: the table to compare it with")->type_name("TABLE");
    verify.add_option("--max-keys", command.max_keys, "How many keys to name for each table (default: 20)")
        ->type_name("N");
}

}  // namespace cli
