#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace hudi {

/// Whatever any sub-command takes.
struct Arguments {
    std::string db;
    bool json = false;

    std::string source;  ///< A path, or the name of an attached source.
    std::string target;
    std::string map;
    std::string after;
    std::string until;
    bool create = false;
    bool keep_index = false;
    bool allow_deletes = false;
    bool dry_run = false;

    std::string commit;
    std::int64_t count = 1;

    std::string task;
    std::string target_cols;
    std::string source_cols;
    std::string period = "10 second";
    std::string category = "SQLonHudi";

    std::string name;
    std::string schema = "public";
    std::size_t jobs = 4;
};

namespace commands {

void sync(const Arguments& arguments);
void get_options(const Arguments& arguments);
void get_max_commit(const Arguments& arguments);
void get_commit(const Arguments& arguments);
void show_custom_settings(const Arguments& arguments);
void show_sync_state(const Arguments& arguments);
void set_sync_commit(const Arguments& arguments);
void task_submit(const Arguments& arguments);
void task_show(const Arguments& arguments);
void task_remove(const Arguments& arguments);
void task_pause(const Arguments& arguments);
void task_resume(const Arguments& arguments);
void task_reset_interval(const Arguments& arguments);
void install(const Arguments& arguments);
void attach(const Arguments& arguments);
void worker(const Arguments& arguments);

}  // namespace commands
}  // namespace hudi
