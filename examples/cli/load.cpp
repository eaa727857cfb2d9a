#include "load.hpp"

#include <signal.h>  // NOLINT(modernize-deprecated-headers): sigaction is POSIX

#include <atomic>
#include <optional>

#include "common/process.hpp"
#include "console.hpp"
#include "dry_run.hpp"
#include "summary.hpp"

namespace cli {
namespace {

constexpr std::chrono::milliseconds refresh_period{100};
constexpr std::uint64_t most_rejects_shown = 10;

std::atomic<bool> interrupted = false;  // NOLINT(*-non-const-global-variables): set by a signal handler

/// The first signal rolls the load back, and a second one ends the process at once.
void catch_interrupts() {
    struct sigaction action{};
    action.sa_handler = [](int) { interrupted = true; };
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    sigaction(SIGINT, &action, nullptr);
    sigaction(SIGTERM, &action, nullptr);
}

std::shared_ptr<headrace::Source> source_of(const LoadCommand& command) {
    if (command.transfer) return headrace::read_postgres(*command.transfer);
    headrace::FileOptions options = command.file;
    options.formats.add(headrace::parquet_module(beside_this_program("headrace-parquet.so")));
    return headrace::read_files(command.files, std::move(options));
}

headrace::Report run_to_end(headrace::Graph& graph, Console& console) {
    catch_interrupts();
    headrace::Run run = graph.start();
    while (!run.wait_for(refresh_period)) {
        if (interrupted) run.cancel();
        console.show_progress(run.progress());
    }
    console.hide_progress();
    return run.wait();
}

ExitStatus load_or_throw(const LoadCommand& command, Console& console) {
    const std::shared_ptr<headrace::Sink> sink = headrace::postgres(command.postgres);
    const std::shared_ptr<headrace::Source> source = source_of(command);
    if (command.dry_run) return dry_run(command, *source, console);

    std::optional<headrace::RejectFile> reject_file;
    if (!command.reject_file.empty())
        reject_file.emplace(command.reject_file,
                            headrace::RejectFileOptions{.label = command.job.label, .inputs = command.files});
    headrace::JobOptions job = command.job;
    job.on_reject = [&, count = std::uint64_t{0}](const headrace::Reject& reject) mutable {
        if (reject_file) {
            reject_file->write(with_flags(reject));
        } else if (++count <= most_rejects_shown) {
            console.log(headrace::LogLevel::warning, "rejected " + headrace::Error(reject).failure().message);
        }
    };
    headrace::Graph graph({.log = [&](headrace::LogLevel level, std::string_view text) { console.log(level, text); }});
    graph.from(source).to(sink, job);
    const headrace::Report report = run_to_end(graph, console);
    try {
        if (reject_file) reject_file->finish(report);
    } catch (const std::exception& error) {
        console.log(headrace::LogLevel::warning, error.what());
    }
    return report_success(command, report, console);
}

}  // namespace

ExitStatus load(const LoadCommand& command) {
    // A reader of our output that goes away must not end the load.
    (void)signal(SIGPIPE, SIG_IGN);
    Console console;
    try {
        return load_or_throw(command, console);
    } catch (const headrace::Error& error) {
        return report_failure(command, error, console);
    } catch (const std::exception& error) {
        return report_failure(command, headrace::Error(headrace::ErrorCode::node, error.what()), console);
    }
}

}  // namespace cli
