#include "hudi/worker/worker.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <headrace/database.hpp>
#include <list>
#include <set>
#include <thread>

#include "common/text.hpp"
#include "hudi/library.hpp"
#include "hudi/store/schema.hpp"
#include "hudi/sync/access.hpp"
#include "hudi/worker/calls.hpp"

namespace hudi {
namespace {

using headrace::LogLevel;
using headrace::Record;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds poll_period{25};
constexpr std::chrono::milliseconds beat_period{500};
constexpr const char* lease = "pg_catalog.clock_timestamp() + interval '6 s'";
constexpr std::size_t most_requests = 16;

/// A task's run, or a function's request, on its thread.
struct Job {
    std::string task{};  ///< Its id. Empty for a function's request, which has the next two.
    std::string backend{};
    std::string ticket{};
    std::string answer{};
    std::atomic<bool> done = false;
    std::jthread thread{};
};

/// Holds a lease in the database, and runs tasks and requests on threads of their own. One thread polls it; a job hands
/// its answer over by setting `done`.
class Worker {
public:
    Worker(const WorkerOptions& options, const std::stop_token& stop)
        : options_(&options),
          database_({.db = with_safe_path(options.db), .timeout = std::chrono::seconds(30), .stop = stop}) {
        migrate_for_tasks(database_);
        check_ownership();
        id_ = database_
                  .query(std::string("INSERT INTO headrace.hudi_workers (expires) VALUES (") + lease + ") RETURNING id")
                  .at(0)
                  .text(0);
        options.log(LogLevel::info, "worker " + id_ + " has started");
    }

    void poll() {
        record_answers();
        if (Clock::now() - beaten_ >= beat_period) {
            beat();
            while (count_jobs(true) < options_->jobs && take_task()) {
            }
            beaten_ = Clock::now();
        }
        take_requests();
    }

    void leave() {
        for (Job& job : jobs_) job.thread.request_stop();
        jobs_.clear();
        headrace::Database({.db = with_safe_path(options_->db), .timeout = std::chrono::seconds(3)})
            .query("DELETE FROM headrace.hudi_workers WHERE id = $1", {id_});
    }

private:
    /// Whoever owns the functions could make them do anything with this worker's rights.
    void check_ownership() {
        const Record owner = database_
                                 .query(R"(
            SELECT relowner::regrole, pg_catalog.pg_has_role(relowner, 'USAGE'),
                pg_catalog.pg_has_role(relowner, session_user, 'MEMBER')
                    AND pg_catalog.pg_has_role(nspowner, session_user, 'MEMBER')
            FROM pg_catalog.pg_class JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
            WHERE pg_class.oid = 'headrace.hudi_tasks'::regclass)")
                                 .at(0);
        if (owner.flag(1) && owner.flag(2)) return;
        refuse("a worker must run as the role that owns the schema headrace and installed headrace-hudi in it; " +
               owner.text(0) + " installed it");
    }

    [[nodiscard]] std::size_t count_jobs(bool tasks) const {
        return static_cast<std::size_t>(
            std::ranges::count_if(jobs_, [&](const Job& job) { return job.task.empty() != tasks; }));
    }

    void start(Job& job, const std::string& login, const std::string& request) {
        const std::string who = job.task.empty() ? "backend " + job.backend : "task " + job.task;
        const WorkerCall call{.db = options_->db, .worker = id_, .login = login, .request = request};
        job.thread = std::jthread([&job, call, who, log = options_->log](const std::stop_token& stop) {
            job.answer = carry_out(
                call, stop, [&](LogLevel level, std::string_view text) { log(level, who + ": " + std::string(text)); });
            job.done = true;
        });
    }

    void beat() {
        database_.query(std::string("INSERT INTO headrace.hudi_workers OVERRIDING SYSTEM VALUE VALUES ($1, ") + lease +
                            ") ON CONFLICT (id) DO UPDATE SET expires = excluded.expires",
                        {id_});
        // A frozen worker's transactions hold locks, and could commit a run that another has taken over.
        for (const Record& dead :
             database_.query("SELECT id FROM headrace.hudi_workers WHERE expires < pg_catalog.clock_timestamp()")) {
            database_.revoke_leases({lease_prefix + dead.text(0)});
            database_.query(
                "DELETE FROM headrace.hudi_workers WHERE id = $1 AND expires < pg_catalog.clock_timestamp()",
                {dead.text(0)});
        }
        database_.execute(R"(
            DELETE FROM headrace.hudi_requests WHERE touched < pg_catalog.now() - interval '1 min'
                AND (answer IS NOT NULL OR NOT headrace.hudi_is_alive(worker)))");
        std::set<std::string> mine;
        for (const Record& task :
             database_.query("SELECT id FROM headrace.hudi_tasks WHERE worker = $1 AND NOT paused", {id_}))
            mine.insert(task.text(0));
        for (Job& job : jobs_) {
            if (!job.task.empty() && !mine.contains(job.task)) job.thread.request_stop();
        }
    }

    bool take_task() {
        std::vector<std::string> running;
        for (const Job& job : jobs_) running.push_back(job.task);
        const std::vector<Record> taken = database_.query(R"(
            UPDATE headrace.hudi_tasks SET worker = $1, failures_before = failures, last_start = now(),
                next_start = CASE WHEN next_start BETWEEN now() - period AND now() THEN next_start ELSE now() END + period
            WHERE id = (
                SELECT id FROM headrace.hudi_tasks WHERE NOT paused AND id::text <> ALL ($2::text[])
                    AND CASE WHEN worker IS NULL THEN next_start <= now()
                             ELSE worker = $1 OR worker NOT IN (SELECT id FROM headrace.hudi_workers) END
                ORDER BY next_start LIMIT 1 FOR UPDATE SKIP LOCKED)
            RETURNING id, pg_catalog.pg_get_userbyid(login), pg_catalog.jsonb_build_object('call', 'sync',
                'role', pg_catalog.pg_get_userbyid(role), 'source', source, 'target', target::oid::text, 'map', map))",
                                                          {id_, headrace::Database::array(running)});
        if (!taken.empty()) start(jobs_.emplace_back(taken[0].text(0)), taken[0].text(1), taken[0].text(2));
        return !taken.empty();
    }

    void take_requests() {
        std::set<std::pair<std::string, std::string>> waiting;
        for (const Record& held : database_.query("SELECT * FROM headrace.hudi_held_out() WHERE piece IS NOT NULL")) {
            const auto& [backend, ticket] = *waiting.emplace(held.text(0), held.text(1)).first;
            if (count_jobs(false) >= most_requests) continue;
            // A piece that is not the last is answered at once.
            const std::vector<Record> taken = database_.query(R"(
                INSERT INTO headrace.hudi_requests (backend, ticket, login, piece, worker, answer)
                VALUES ($1, $2, $3::oid, substr($4::bytea, 2), $5, CASE WHEN $4::bytea LIKE '+%' THEN '{}'::jsonb END)
                ON CONFLICT DO NOTHING RETURNING answer IS NULL, pg_catalog.pg_get_userbyid(login), pg_catalog.encode(
                    (SELECT coalesce(pg_catalog.string_agg(piece, '' ORDER BY ticket), '') FROM headrace.hudi_requests
                     WHERE backend = $1 AND login = $3::oid AND ticket BETWEEN $2 / 2048 * 2048 AND $2) || piece, 'hex'))",
                                                              {backend, ticket, held.text(2), held.text(3), id_});
            if (!taken.empty() && taken[0].flag(0))
                start(jobs_.emplace_back("", backend, ticket), taken[0].text(1), cli::from_hex(taken[0].text(2)));
        }
        for (Job& job : jobs_) {
            if (job.task.empty() && !waiting.contains({job.backend, job.ticket})) job.thread.request_stop();
        }
    }

    void record_answers() {
        jobs_.remove_if([&](const Job& job) { return job.done && record(job); });
    }

    /// False while someone has the task's row locked. Waiting for that would stop the beat.
    bool record(const Job& job) {
        if (job.task.empty()) {
            database_.query(R"(
                UPDATE headrace.hudi_requests SET answer = $3, touched = pg_catalog.now() WHERE backend = $1 AND ticket = $2)",
                            {job.backend, job.ticket, job.answer});
            return true;
        }
        const std::string outcome = job.thread.get_stop_token().stop_requested() ? "" : R"(
            , last_log = $3::jsonb ->> 'error', has_succeeded = has_succeeded OR NOT $3::jsonb ? 'error',
            failures = CASE WHEN $3::jsonb ? 'error' THEN failures + 1 ELSE 0 END)";
        const std::string sql = "WITH done AS (UPDATE headrace.hudi_tasks SET worker = NULL" + outcome + R"(
            WHERE id = (SELECT id FROM headrace.hudi_tasks WHERE id = $1 AND worker = $2 FOR UPDATE SKIP LOCKED) RETURNING 1)
            SELECT EXISTS (TABLE done) OR NOT EXISTS (SELECT FROM headrace.hudi_tasks WHERE id = $1 AND worker = $2),
                $3::jsonb)";
        return database_.query(sql, {job.task, id_, job.answer}).at(0).flag(0);
    }

    const WorkerOptions* options_;
    headrace::Database database_;
    std::string id_;
    Clock::time_point beaten_;
    std::list<Job> jobs_;
};

}  // namespace

void work(const WorkerOptions& options, const std::stop_token& stop) {
    Worker worker(options, stop);
    for (std::string last_trouble; !stop.stop_requested(); std::this_thread::sleep_for(poll_period)) {
        try {
            worker.poll();
            last_trouble.clear();
        } catch (const headrace::Error& error) {
            if (stop.stop_requested()) break;
            if (std::exchange(last_trouble, describe(error)) != last_trouble)
                options.log(LogLevel::warning, last_trouble);
            std::this_thread::sleep_for(beat_period);
        }
    }
    worker.leave();
}

}  // namespace hudi
