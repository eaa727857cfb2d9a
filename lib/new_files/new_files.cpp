#include "headrace/inputs/new_files.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "base/require.hpp"
#include "base/run_notes.hpp"
#include "engine/job/retry_limit.hpp"
#include "formats/inputs_source.hpp"
#include "headrace/backoff.hpp"
#include "new_files/file_groups.hpp"
#include "postgres/load/sink_state.hpp"
#include "postgres/state/init_sql.hpp"

namespace headrace {
namespace {

constexpr std::size_t most_remembered_messages = 10'000;
/// Listing a large folder or a bucket should not take more than a tenth of the time.
constexpr int rest_per_listing = 10;

LoadOptions checked_for_new_files(LoadOptions options) {
    if (!options.new_files) options.new_files.emplace();
    check_file_options(options.file);
    (void)postgres(options.postgres);
    const JobOptions& job = options.job;
    const PostgresOptions& sink = options.postgres;
    require(sink.target.mode == LoadMode::append,
            "`new_files` reads only some of the files, so it cannot go with a replace or a sync");
    require(job.label.empty() && job.commit_every == 0 && job.commit_interval.count() == 0 && !sink.min_rows,
            "`new_files` commits whole files, so it cannot go with `label`, `commit_every`, `commit_interval` or "
            "`min_rows`");
    require(!job.reject_sink && !sink.store_positions && !sink.changes && sink.hosts.empty(),
            "`new_files` cannot go with `reject_sink`, `store_positions`, `changes` or `hosts`");
    return options;
}

void add_counts(Report& total, const Report& more) {
    for (const auto count :
         {&Report::rows_loaded, &Report::rows_rejected, &Report::rows_skipped, &Report::rows_uncommitted,
          &Report::rows_unknown, &Report::rows_inserted, &Report::rows_updated, &Report::rows_unchanged,
          &Report::bytes_read, &Report::commits, &Report::lines_skipped})
        total.*count += more.*count;
    total.retries += more.retries;
    total.slots = std::max(total.slots, more.slots);
}

}  // namespace

/// The thread that looks for new files and loads them. Its mutex guards what the handle reads.
class NewFilesRun::State {
public:
    State(std::vector<std::filesystem::path> addresses, LoadOptions options, Log log)
        : options_(checked_for_new_files(std::move(options))),
          log_(std::move(log)),
          survey_(std::move(addresses), options_, [this](LogLevel level, std::string_view text) { say(level, text); }),
          groups_(
              options_, survey_, [this](Graph& graph) { return run_graph(graph); },
              [this](LogLevel level, std::string_view text) { say_once(level, text); }),
          thread_([this](const std::stop_token& stop) { run(stop); }) {}

    void cancel() { thread_.request_stop(); }

    bool wait_for(std::optional<std::chrono::milliseconds> time) {
        std::unique_lock lock(mutex_);
        if (!time) ended_.wait(lock, [&] { return has_ended_; });
        return ended_.wait_for(lock, time.value_or(std::chrono::milliseconds()), [&] { return has_ended_; });
    }

    Report result() {
        const std::scoped_lock lock(mutex_);
        if (error_) throw Error(*error_);
        return report_;
    }

    Report progress() const {
        const std::scoped_lock lock(mutex_);
        Report report = report_;
        if (running_ != nullptr) add_counts(report, running_->progress());
        if (!has_ended_) report.seconds = std::chrono::duration<double>(Clock::now() - started_).count();
        return report;
    }

private:
    void say(LogLevel level, std::string_view text) {
        if (level == LogLevel::warning) notes_.add_warning(text);
        if (log_) log_(level, text);
    }

    /// Each group would say the same.
    void say_once(LogLevel level, std::string_view text) {
        std::unique_lock lock(said_mutex_);
        if (said_.size() == most_remembered_messages) said_.clear();
        if (level != LogLevel::trace && !said_.emplace(text).second) return;
        lock.unlock();
        say(level, text);
    }

    Report run_graph(Graph& graph) {
        Run run = graph.start();
        const std::stop_callback on_stop(stop_, [&] { run.cancel(); });
        const auto set_running = [&](const Run* running, const Report& done) {
            const std::scoped_lock lock(mutex_);
            running_ = running;
            add_counts(report_, done);
        };
        set_running(&run, {});
        try {
            const Report report = run.wait();
            set_running(nullptr, report);
            for (const Decision& decision : report.decisions) notes_.add_decision(decision);
            return report;
        } catch (const Error& error) {
            // The files that are not at fault will be read again.
            const Report& report = error.failure().report;
            set_running(nullptr, {.rows_loaded = report.rows_loaded,
                                  .rows_skipped = report.rows_skipped,
                                  .rows_unknown = report.rows_unknown,
                                  .commits = report.commits,
                                  .retries = report.retries,
                                  .rows_inserted = report.rows_inserted,
                                  .rows_updated = report.rows_updated,
                                  .rows_unchanged = report.rows_unchanged});
            throw;
        }
    }

    void publish() {
        const std::scoped_lock lock(mutex_);
        survey_.describe(report_);
    }

    /// Returns how long the listing took.
    Clock::duration look(bool may_wait) {
        const Clock::time_point start = Clock::now();
        std::vector<new_files::ListedFile> files = survey_.list(stop_);
        const Clock::duration listing = Clock::now() - start;
        // The first look also finds out whether the server and the table are there.
        if (files.empty() && has_looked_) return listing;
        new_files::Ledger ledger(options_.postgres, log_, stop_, false);
        has_looked_ = true;
        files = survey_.unknown(std::move(files), ledger, true, stop_);
        if (const Clock::duration rest = survey_.keep_quiet(files); may_wait && rest > Clock::duration::zero()) {
            if (!sleep_for(rest, stop_)) throw_cancelled();
            files = survey_.unknown(survey_.list(stop_), ledger, true, stop_);
            survey_.keep_quiet(files);
        }
        if (files.empty()) return listing;
        const Report before = progress();
        {
            const std::scoped_lock lock(mutex_);
            report_.bytes_total = report_.bytes_read;
            for (const new_files::ListedFile& file : files) report_.bytes_total += file.input->size().value_or(0);
        }
        ledger.take_turn();
        groups_.load(std::move(files), ledger, stop_);
        publish();
        const Report after = progress();
        if (after.files_loaded > before.files_loaded)
            finish_look(after.files_loaded - before.files_loaded, after.rows_loaded - before.rows_loaded);
        return listing;
    }

    void finish_look(std::uint64_t files, std::uint64_t rows) {
        if (options_.new_files->follow)
            say(LogLevel::info, fmt::format("loaded {} row{} from {} file{}", rows, rows == 1 ? "" : "s", files,
                                            files == 1 ? "" : "s"));
        if (options_.postgres.finalize_sql.empty()) return;
        pg::with_errors([&] {
            pg::Connection connection(pg::endpoint_of(options_.postgres, log_, stop_));
            pg::run_finalize_sql(connection, options_.postgres.finalize_sql, std::nullopt);
        });
    }

    void keep_looking() {
        const NewFilesOptions& how = *options_.new_files;
        for (unsigned failures = 0;;) {
            try {
                const Clock::duration listing = look(!how.follow);
                publish();
                failures = 0;
                if (!how.follow ||
                    !sleep_for(std::max<Clock::duration>(how.poll_interval, rest_per_listing * listing), stop_))
                    return;
            } catch (const Error& error) {
                // The ledger tells what became of a commit in doubt. A run that follows waits out what has worked
                // before.
                const bool may_pass = error.code() == ErrorCode::transient || error.code() == ErrorCode::in_doubt;
                const bool waits =
                    how.follow && (error.may_pass() || (has_looked_ && error.code() == ErrorCode::input));
                if (stop_.stop_requested() ||
                    (!waits && (!may_pass || failures >= options_.job.retry_count.value_or(RetryLimit::usual_count))))
                    throw;
                say(LogLevel::warning, error.failure().message + "; trying again");
                if (!Backoff().wait(++failures, stop_)) throw_cancelled();
            }
        }
    }

    [[nodiscard]] static Failure failure_of(const std::vector<FileProblem>& problems) {
        const auto changed = static_cast<std::size_t>(std::ranges::count_if(problems, &FileProblem::has_changed));
        Failure failure{.code = ErrorCode::input,
                        .message = problems.size() == 1 ? problems[0].file + " was not loaded"
                                                        : fmt::format("{} and {} more were not loaded",
                                                                      problems[0].file, problems.size() - 1)};
        if (changed < problems.size()) failure.remedy = "A file that has failed is tried again by the next run.";
        if (changed > 0) {
            failure.remedy += failure.remedy.empty() ? "" : " ";
            failure.remedy +=
                "To load a file that has changed, delete its earlier rows, and its row in headrace.files.";
        }
        return failure;
    }

    void run(const std::stop_token& stop) {
        stop_ = stop;
        std::optional<Failure> failure;
        try {
            keep_looking();
        } catch (const Error& error) {
            if (error.code() != ErrorCode::cancelled || !options_.new_files->follow) failure = error.failure();
        } catch (const std::exception& error) {
            failure = Failure{.message = error.what(), .cause = std::current_exception()};
        }
        publish();
        Report report = progress();
        report.warnings = notes_.warnings();
        report.decisions = notes_.decisions();
        if (!failure && !report.file_problems.empty()) failure = failure_of(report.file_problems);
        const std::scoped_lock lock(mutex_);
        if (failure) {
            failure->effect = fmt::format("{} {} loaded, with {} row{}. Running it again loads no file twice.",
                                          report.files_loaded, report.files_loaded == 1 ? "file was" : "files were",
                                          report.rows_loaded, report.rows_loaded == 1 ? "" : "s");
            failure->report = report;
            error_.emplace(std::move(*failure));
        }
        report_ = std::move(report);
        has_ended_ = true;
        ended_.notify_all();
    }

    LoadOptions options_;
    Log log_;
    Clock::time_point started_ = Clock::now();
    RunNotes notes_;
    std::mutex said_mutex_;
    std::set<std::string, std::less<>> said_;

    // Only the thread uses these.
    std::stop_token stop_;
    new_files::Survey survey_;
    new_files::FileGroups groups_;
    bool has_looked_ = false;

    mutable std::mutex mutex_;
    std::condition_variable ended_;
    Report report_;
    const Run* running_ = nullptr;
    std::optional<Error> error_;
    bool has_ended_ = false;
    std::jthread thread_;
};

NewFilesRun::NewFilesRun(std::unique_ptr<State> state) : state_(std::move(state)) {}
NewFilesRun::NewFilesRun(NewFilesRun&&) noexcept = default;
NewFilesRun& NewFilesRun::operator=(NewFilesRun&&) noexcept = default;
NewFilesRun::~NewFilesRun() = default;

Report NewFilesRun::wait() {
    state_->wait_for(std::nullopt);
    return state_->result();
}

bool NewFilesRun::wait_for(std::chrono::milliseconds time) {
    return state_->wait_for(time);
}

void NewFilesRun::cancel() {
    state_->cancel();
}

Report NewFilesRun::progress() const {
    return state_->progress();
}

NewFilesRun load_new_files(std::vector<std::filesystem::path> addresses, LoadOptions options, Log log) {
    return NewFilesRun(std::make_unique<NewFilesRun::State>(std::move(addresses), std::move(options), std::move(log)));
}

std::vector<std::shared_ptr<Input>> find_new_files(const std::vector<std::filesystem::path>& addresses,
                                                   const LoadOptions& options, const Log& log) {
    const LoadOptions checked = checked_for_new_files(options);
    new_files::Survey survey(addresses, checked, log ? log : [](LogLevel, std::string_view) {});
    new_files::Ledger ledger(checked.postgres, log, {}, true);
    Inputs inputs;
    for (new_files::ListedFile& file : survey.unknown(survey.list({}), ledger, false, {}))
        inputs.push_back(std::move(file.input));
    return inputs;
}

}  // namespace headrace
