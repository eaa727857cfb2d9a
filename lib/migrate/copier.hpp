#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "migrate/state.hpp"

namespace headrace::migration {

/// Copies tables and builds their indexes, on a fixed number of workers. The largest go first, and a table's indexes
/// become due when its last range is in.
class Copier {
public:
    struct Setup {
        const MigrateOptions* options = nullptr;
        /// Its transaction has the snapshot and the tables' locks. Null if there are only steps to run.
        Connection* source = nullptr;
        std::string snapshot{};
        bool may_freeze = false;  ///< No foreign key keeps a table from being truncated.
        bool is_mpp = false;
    };

    Copier(Setup setup, MigrationReport& report) : setup_(std::move(setup)), report_(&report) {}

    /// The table must be empty, and `table` must outlive the run.
    void add_table(const SourceTable& table, const std::string& destination, std::uint64_t range_bytes);
    /// After the tables. A step for a table that has not been added is due at once.
    void add_step(Step step);

    /// `meanwhile` may read the report, and runs on the calling thread.
    void run(const std::function<void()>& meanwhile);

    /// Runs one step that is not done yet, in a transaction with its mark.
    static void run_step(Connection& target, const Step& step);

private:
    struct Table {
        const SourceTable* source = nullptr;
        std::string destination{};
        std::size_t place = 0;  ///< In the report.
        std::size_t ranges = 0;
        std::size_t tasks_left = 0;
        std::vector<Step> keys{};  ///< These lock the table, so they go one by one, before the others.
        std::vector<Step> indexes{};
    };
    struct Task {
        enum class Kind { range, keys, index } kind = Kind::range;
        Table* table = nullptr;
        std::string condition{};
        Step step{};
    };
    struct Sessions {
        ConnectionPtr source;
        ConnectionPtr target;
    };

    void work(const std::stop_token& stop);
    void carry_out(const Task& task, Sessions& sessions, const std::stop_token& stop);
    void copy_range(const Task& task, Sessions& sessions, const std::stop_token& stop);
    void pipe(const Task& task, Connection& source, Connection& target);
    void load_into_cluster(const Task& task, const std::stop_token& stop);
    void count(const Table& table, std::uint64_t rows);
    void finish(const Task& task);

    Setup setup_;
    std::deque<Table> tables_;
    std::map<std::string, Table*> by_name_;
    std::mutex first_source_;  ///< For `setup_.source`.

    std::mutex mutex_;  ///< Guards what follows.
    MigrationReport* report_;
    std::condition_variable_any changed_;
    std::deque<Task> ranges_;
    std::deque<Task> steps_;
    std::size_t running_ = 0;
};

}  // namespace headrace::migration
