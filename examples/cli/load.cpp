#include "load.hpp"

#include <signal.h>  // NOLINT(modernize-deprecated-headers): sigaction is POSIX

#include <atomic>
#include <memory>
#include <utility>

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

headrace::FileOptions file_options(const LoadCommand& command) {
    headrace::FileOptions options = command.file;
    headrace::add_modules(options, beside_this_program(""));
    return options;
}

/// Adds the paths of the files that it finds.
std::shared_ptr<headrace::Source> source_of(const LoadCommand& command, std::vector<std::filesystem::path>& paths) {
    if (command.transfer) return headrace::read_postgres(*command.transfer);
    const headrace::FileOptions options = file_options(command);
    const auto inputs = headrace::find_inputs(command.files, options);
    for (const auto& input : inputs) paths.emplace_back(input->path());
    return headrace::read_inputs(inputs, options);
}

template <class Run>
headrace::Report run_to_end(Run run, Console& console) {
    while (!run.wait_for(refresh_period)) {
        if (interrupted) run.cancel();
        console.show_progress(run.progress());
    }
    console.hide_progress();
    return run.wait();
}

ExitStatus load_or_throw(const LoadCommand& command, Console& console) {
    const headrace::Log log = [&](headrace::LogLevel level, std::string_view text) { console.log(level, text); };
    const std::shared_ptr<headrace::Sink> sink = headrace::postgres(command.postgres);
    headrace::LoadOptions options{.file = file_options(command),
                                  .postgres = command.postgres,
                                  .job = command.job,
                                  .new_files = command.new_files};
    if (command.new_files && command.dry_run) {
        const auto inputs = headrace::find_new_files(command.files, options, log);
        for (const auto& input : inputs) log(headrace::LogLevel::info, "would load " + input->name());
        if (inputs.empty()) return report_success(command, {}, console);
        return dry_run(command, *headrace::read_inputs(inputs, options.file), console);
    }
    std::vector<std::filesystem::path> paths = command.files;
    const std::shared_ptr<headrace::Source> source = command.new_files ? nullptr : source_of(command, paths);
    if (command.dry_run) return dry_run(command, *source, console);

    if (command.reject_file.empty()) {
        options.job.on_reject = [&, count = std::uint64_t{0}](const headrace::Reject& reject) mutable {
            if (++count <= most_rejects_shown)
                console.log(headrace::LogLevel::warning, "rejected " + headrace::Error(reject).failure().message);
        };
    } else {
        const auto reword = [](headrace::Reject reject) { return with_flags(std::move(reject)); };
        options.job.reject_file = std::make_shared<headrace::RejectFile>(
            command.reject_file, headrace::RejectFileOptions{.inputs = paths, .reword = reword});
    }
    headrace::Graph graph({.log = log});
    if (source) graph.from(source).to(sink, options.job);
    catch_interrupts();
    const headrace::Report report = source ? run_to_end(graph.start(), console)
                                           : run_to_end(headrace::load_new_files(command.files, options, log), console);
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
