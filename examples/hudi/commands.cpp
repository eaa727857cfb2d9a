#include "hudi/commands.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <tuple>

#include "common/printer.hpp"
#include "common/process.hpp"
#include "common/text.hpp"
#include "common/wording.hpp"
#include "hudi/json.hpp"
#include "hudi/library.hpp"
#include "hudi/store/schema.hpp"
#include "hudi/store/sources.hpp"
#include "hudi/sync/sync.hpp"
#include "hudi/sync/target.hpp"
#include "hudi/worker/calls.hpp"
#include "hudi/worker/worker.hpp"

namespace hudi::commands {
namespace {

using headrace::Database;

void notify(headrace::LogLevel level, std::string_view text) {
    fmt::print(stderr, "{}: {}\n", level == headrace::LogLevel::warning ? "warning" : "notice", cli::plain_text(text));
}

/// The database is asked only about what cannot be a path.
Source source_of(const Arguments& arguments, Database& database) {
    const std::string& text = arguments.source;
    if (text.empty() || text.find('/') != std::string::npos || std::filesystem::exists(text + "/.hoodie"))
        return {.location = text};
    if (const std::optional<Source> attached = find_attached(database, text)) return *attached;
    refuse(text + " is neither the folder of a Hudi table nor an attached source");
}

std::string location_of(const Arguments& arguments) {
    Database database({.db = arguments.db});
    return source_of(arguments, database).location;
}

void print_commit(const Arguments& arguments, const char* name, const std::optional<Commit>& commit) {
    const std::optional<std::string> time = write_time(commit);
    if (!arguments.json)
        return cli::print_table({name, "write_time"}, {{commit ? commit->instant : "", time.value_or("")}});
    const Json row = {{name, commit ? Json(commit->instant) : Json()}, {"write_time", time ? Json(*time) : Json()}};
    fmt::print("{}\n", json_text(row));
}

void print_rows(const Arguments& arguments, const std::string& call, const std::vector<std::string>& parameters,
                cli::Layout layout) {
    Database database({.db = arguments.db});
    migrate_for_tasks(database);
    cli::print_query(database, "SELECT * FROM headrace." + call, parameters,
                     arguments.json ? cli::Layout::json : layout);
}

void print_value(const Arguments& arguments, Database& database, const std::string& call,
                 const std::vector<std::string>& parameters) {
    const std::string sql = fmt::format(
        arguments.json ? fmt::runtime("SELECT to_json(headrace.{})") : fmt::runtime("SELECT headrace.{}"), call);
    fmt::print("{}\n", database.query(sql, parameters).at(0).text(0));
}

void print_value(const Arguments& arguments, const std::string& call, const std::vector<std::string>& parameters) {
    Database database({.db = arguments.db});
    migrate_for_tasks(database);
    print_value(arguments, database, call, parameters);
}

/// A role that lacks privileges hears of those first, since it probably cannot set up the schema either.
TargetTable prepare_target(const Arguments& arguments, Database& database) {
    TargetTable target = find_target(database, arguments.target);
    check_privileges(database, target.oid);
    migrate(database);
    return target;
}

SyncRequest sync_request(const Arguments& arguments, const std::stop_token& stop) {
    Database database({.db = arguments.db});
    const Source source = source_of(arguments, database);
    TableReader table(source.location, {}, stop);
    try {
        if (!arguments.map.empty()) std::ignore = Json::parse(arguments.map);
    } catch (const Json::exception& error) {
        cli::wrong(std::string("--map cannot be read: it is not JSON: ") + error.what());
    }
    if (arguments.create && !database.describe(arguments.target)) {
        if (arguments.dry_run) {
            refuse("the table " + arguments.target + " does not exist, so a dry run has nothing to compare with",
                   "Without --dry-run it is made, and no row is deleted.");
        }
        TableFacts facts = table.facts();
        facts.key = table.key_for_new_table();
        migrate(database);
        create_target(database, arguments.target, facts_of(facts), arguments.map);
    }
    SyncRequest request{.location = source.location,
                        .source_name = source.name,
                        .target = prepare_target(arguments, database),
                        .map = arguments.map,
                        .after = arguments.after,
                        .until = arguments.until,
                        .keeps_index = arguments.keep_index,
                        .allows_deletes = arguments.allow_deletes,
                        .is_dry_run = arguments.dry_run};
    database.execute(
        "DELETE FROM headrace.hudi_syncs WHERE NOT EXISTS (SELECT FROM pg_catalog.pg_class WHERE oid = target)");
    if (source.name.empty()) return request;
    const headrace::Record bounds = database.query("SELECT * FROM headrace.hudi_bounds($1)", {source.name}).at(0);
    if (request.after.empty()) request.after = bounds.text(0);
    if (request.until.empty()) request.until = bounds.text(1);
    return request;
}

}  // namespace

void sync(const Arguments& arguments) {
    const std::stop_token stop = cli::stop_on_signals();
    const SyncRequest request = sync_request(arguments, stop);
    const SyncResult result = hudi::sync(request, {.db = arguments.db, .stop = stop}, notify);
    if (!arguments.json) return fmt::print("{}\n", result.summary());
    const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
    fmt::print("{}\n", json_text({{"rows_loaded", result.counts.written},
                                  {"rows_deleted", result.counts.deleted},
                                  {"rows_rejected", 0},
                                  {"duplicates_dropped", result.dropped},
                                  {"commit", or_null(result.commit)},
                                  {"full_sync_because", or_null(result.why_full)}}));
}

void get_options(const Arguments& arguments) {
    const std::map<std::string, std::string> properties = read_properties(location_of(arguments));
    Json objects = Json::array();
    std::vector<std::vector<std::string>> rows;
    for (const auto& [key, value] : properties) {
        objects.push_back({{"key", key}, {"value", value}});
        rows.push_back({cli::plain_text(key), cli::plain_text(value)});
    }
    arguments.json ? fmt::print("{}\n", json_text(objects)) : cli::print_table({"key", "value"}, rows);
}

void get_max_commit(const Arguments& arguments) {
    print_commit(arguments, "max_commit", TableReader(location_of(arguments)).newest_commit());
}

void get_commit(const Arguments& arguments) {
    check_count(arguments.commit, arguments.count);
    print_commit(arguments, "end_commit",
                 TableReader(location_of(arguments))
                     .commit_after(arguments.commit, static_cast<std::uint64_t>(arguments.count)));
}

void show_custom_settings(const Arguments& arguments) {
    print_rows(arguments, "pg_show_custom_settings()", {}, cli::Layout::vertical);
}

void show_sync_state(const Arguments& arguments) {
    Database database({.db = arguments.db});
    migrate(database);
    cli::print_query(database, R"(
        SELECT target::text AS target_tbl, source AS source_ftbl, payload_type, precombine_key, latest_commit
        FROM headrace.hudi_syncs WHERE target IN (SELECT oid FROM pg_catalog.pg_class) ORDER BY 1)",
                     {}, arguments.json ? cli::Layout::json : cli::Layout::table);
}

void set_sync_commit(const Arguments& arguments) {
    check_instant(arguments.commit);
    if (arguments.target.empty()) {
        print_value(arguments, "hudi_set_sync_commit($1::text, $2)", {arguments.source, arguments.commit});
    } else {
        Database database({.db = arguments.db});
        const Source source = source_of(arguments, database);
        const TargetTable target = prepare_target(arguments, database);
        migrate_for_tasks(database);
        print_value(arguments, database, "hudi_set_first_commit($1, $2, $3)",
                    {target.oid, as_row(database, source, false), arguments.commit});
    }
    notify(headrace::LogLevel::info, "the next sync starts after " + arguments.commit);
}

void task_submit(const Arguments& arguments) {
    Database database({.db = arguments.db});
    const Source source = source_of(arguments, database);
    const TargetTable target = prepare_target(arguments, database);
    migrate_for_tasks(database);
    database.transaction([&] {
        print_value(arguments, database, "hudi_submit($1, $2, nullif($3, ''), nullif($4, ''), $5)",
                    {target.oid, as_row(database, source, true), arguments.target_cols, arguments.source_cols,
                     arguments.period});
    });
    if (!database.query("SELECT headrace.hudi_is_alive()").at(0).flag(0))
        notify(headrace::LogLevel::warning, "no headrace-hudi worker is alive, so the task waits for one");
}

void task_show(const Arguments& arguments) {
    print_rows(arguments, "pg_task_show($1)", {arguments.category}, cli::Layout::vertical);
}

void task_remove(const Arguments& arguments) {
    print_value(arguments, "pg_task_remove($1)", {arguments.task});
}

void task_pause(const Arguments& arguments) {
    print_value(arguments, "pg_task_pause($1)", {arguments.task});
}

void task_resume(const Arguments& arguments) {
    print_value(arguments, "pg_task_resume($1)", {arguments.task});
}

void task_reset_interval(const Arguments& arguments) {
    print_value(arguments, "pg_task_reset_interval($1, $2)", {arguments.task, arguments.period});
}

void install(const Arguments& arguments) {
    Database database({.db = arguments.db});
    hudi::install(database, arguments.schema);
    fmt::print("The functions are in the schema {}.\n", cli::plain_text(arguments.schema));
}

void attach(const Arguments& arguments) {
    Database database({.db = arguments.db});
    const std::string view = hudi::attach(database, arguments.name, arguments.source);
    fmt::print("Attached {}. Grant SELECT on it to the roles that may sync it.\n", cli::plain_text(view));
}

void worker(const Arguments& arguments) {
    work({.db = arguments.db, .jobs = arguments.jobs, .log = cli::log_to_standard_error}, cli::stop_on_signals());
}

}  // namespace hudi::commands
