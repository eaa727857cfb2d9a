#include <CLI/CLI.hpp>
#include <headrace/error.hpp>
#include <headrace/hudi.hpp>
#include <iostream>

#include "common/exit_status.hpp"
#include "common/help.hpp"
#include "common/process.hpp"
#include "common/secrets.hpp"
#include "common/wording.hpp"
#include "hudi/commands.hpp"
#include "hudi/worker/calls.hpp"

namespace hudi {
namespace {

/// Declares the commands and their flags, and runs the one that was chosen.
class CommandLine {
public:
    CommandLine() {
        app_.set_version_flag("--version", "headrace " HEADRACE_VERSION);
        app_.require_subcommand(1);
        const cli::Examples syncs{"headrace-hudi sync s3://lake/orders --target orders --create",
                                  "headrace-hudi sync /data/lake/orders --target orders --dry-run"};
        app_.formatter(std::make_shared<cli::HelpWithExamples>(
            std::map<std::string, cli::Examples>{{"headrace-hudi", syncs}, {"sync", syncs}}));
        add_syncs();
        add_readers();
        add_tasks();
        add("install", "", "Make the SQL functions", commands::install)
            .add_option("--schema", given_.schema, "Where (default: public)");
        CLI::App& attach = add("attach", "", "Give a Hudi table a name in the database", commands::attach);
        attach.add_option("name", given_.name, "The view to make")->required();
        attach.add_option("path", given_.source, "The table's folder, or s3://...")->required();
        add("worker", "", "Run the tasks, and read files for the SQL functions", commands::worker)
            .add_option("--jobs", given_.jobs, "How many tasks run at once (default: 4)")
            ->check(CLI::Range(1, 256));
    }

    cli::ExitStatus run(int argc, char** argv) {
        app_.failure_message([](const CLI::App* command, const CLI::Error& error) {
            return cli::plain_message(CLI::FailureMessage::simple(command, error));
        });
        try {
            app_.parse(argc, argv);
        } catch (const CLI::ParseError& error) {
            return app_.exit(error) == 0 ? cli::all_loaded : cli::wrong_usage;
        }
        chosen_(given_);
        return cli::all_loaded;
    }

private:
    using Command = void (*)(const Arguments&);

    /// `function` is its name in SQL, which works here too.
    CLI::App& add(const char* name, const std::string& function, const char* help, Command command) {
        CLI::App& made = *app_.add_subcommand(name, help);
        made.callback([this, command] { chosen_ = command; });
        made.add_option("--db", given_.db, "A libpq URI or conninfo (default: the PG* variables)");
        if (function.empty()) return made;
        made.alias(function)->add_flag("--json", given_.json, "Print the result as JSON");
        return made;
    }

    CLI::App& with_source(CLI::App& command) {
        command.add_option("source", given_.source, "The table's folder, s3://..., or an attached name")->required();
        return command;
    }

    CLI::App& with_pair(CLI::App& command) {
        with_source(command).add_option("--target", given_.target, "The PostgreSQL table")->required();
        return command;
    }

    CLI::App& with_task(CLI::App& command) {
        command.add_option("task", given_.task, "The task's id")->required();
        return command;
    }

    void add_syncs() {
        CLI::App& plain = add("sync", "hudi_sync", "Make a table equal to a Hudi table", commands::sync);
        CLI::App& custom = add("sync-custom", "hudi_sync_custom", "The same, with a map of columns", commands::sync);
        for (CLI::App* sync : {&plain, &custom}) {
            with_pair(*sync)
                .add_option("--map", given_.map, R"(JSON: {"target column": "source column"})")
                ->required(sync == &custom);
            sync->add_flag("--create", given_.create, "Make the target if it is missing");
            sync->add_option("--after", given_.after, "Take this commit and all before it as applied")
                ->type_name("COMMIT");
            sync->add_option("--until", given_.until, "Leave out the commits after this one")->type_name("COMMIT");
            sync->add_flag("--keep-index", given_.keep_index,
                           "Keep an empty target's key in place during the load; slower, but readers are not blocked");
            sync->add_flag("--allow-deletes", given_.allow_deletes,
                           "Let a first sync delete rows that the source lacks");
            sync->add_flag("--dry-run", given_.dry_run, "Count what it would write and delete, and change nothing");
        }
        add("show-sync-state", "hudi_show_sync_state", "List the targets and their commits", commands::show_sync_state);
        CLI::App& set = add("set-sync-commit", "hudi_set_sync_commit",
                            "Set the commit after which the next sync starts", commands::set_sync_commit);
        set.add_option("source", given_.source, "With --target, the source. Without, a paused task's id")->required();
        set.add_option("commit", given_.commit, "As 20230511114021573")->required();
        set.add_option("--target", given_.target, "The PostgreSQL table");
    }

    void add_readers() {
        with_source(add("get-options", "hudi_get_options", "List a table's properties", commands::get_options));
        with_source(add("get-max-commit", "hudi_get_max_commit", "Show the newest commit", commands::get_max_commit));
        CLI::App& nth =
            with_source(add("get-commit", "hudi_get_commit", "Show the n-th commit after one", commands::get_commit));
        nth.add_option("start", given_.commit, "The commit to count from")->required();
        nth.add_option("n", given_.count, "1 is the next")->required();
        add("show-custom-settings", "pg_show_custom_settings", "List the hoodie.* read settings in force",
            commands::show_custom_settings);
    }

    void add_tasks() {
        CLI::App& submit =
            with_pair(add("task-submit", "hudi_sync_task_submit", "Schedule repeated syncs", commands::task_submit));
        submit.alias("sync-task-submit");
        submit.add_option("--target-cols", given_.target_cols, "Columns of the target, between commas");
        submit.add_option("--source-cols", given_.source_cols, "The columns of the source that feed them");
        submit.add_option("--period", given_.period, "From 5 second to 24 hour (default: 10 second)");
        add("task-show", "pg_task_show", "List the tasks", commands::task_show)
            .add_option("category", given_.category, "(default: SQLonHudi)");
        with_task(add("task-remove", "pg_task_remove", "Delete a task", commands::task_remove));
        with_task(add("task-pause", "pg_task_pause", "Suspend a task", commands::task_pause));
        with_task(add("task-resume", "pg_task_resume", "Restart a suspended task", commands::task_resume));
        with_task(add("task-reset-interval", "pg_task_reset_interval", "Change a task's period",
                      commands::task_reset_interval))
            .add_option("period", given_.period, "As '1 hour'")
            ->required();
    }

    CLI::App app_{"Keeps PostgreSQL tables equal to Apache Hudi tables.", "headrace-hudi"};
    Arguments given_;
    Command chosen_ = nullptr;
};

}  // namespace
}  // namespace hudi

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only out of memory
    cli::keep_freed_buffers();
    int status = cli::failed;
    try {
        status = hudi::CommandLine().run(argc, cli::hide_secret_arguments(argc, argv));
    } catch (const std::exception& error) {
        std::cerr << "headrace-hudi: " << cli::without_secrets(hudi::describe(error)) << '\n';
        status = cli::status_after(error);
    }
    headrace::shut_down_s3();
    return status;
}
