#include "gateway/serve.hpp"

#include <fmt/format.h>
#include <signal.h>  // NOLINT(modernize-deprecated-headers): sigaction is POSIX
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <future>
#include <thread>

#include "common/wording.hpp"
#include "gateway/admin/control.hpp"
#include "gateway/admin/control_socket.hpp"
#include "gateway/grpc_server.hpp"
#include "gateway/kafka_source.hpp"
#include "gateway/reloader.hpp"
#include "gateway/transfer_source.hpp"

namespace cli {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds signal_period{25};
/// For the database, gRPC and the log.
constexpr rlim_t spare_descriptors = 256;

constexpr milliseconds connect_period{500};

// NOLINTBEGIN(*-non-const-global-variables): set by signal handlers
std::atomic<int> urgency = 0;
std::atomic<bool> wants_reload = false;
// NOLINTEND(*-non-const-global-variables)

void on_signal(int number, void (*handler)(int)) {
    struct sigaction action{};
    action.sa_handler = handler;
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, nullptr);
}

/// A process whose input has an end is a command, which a hang-up stops unless nohup has it ignored.
void on_stop_signals(bool has_end, void (*handler)(int)) {
    for (const int number : {SIGINT, SIGTERM, SIGQUIT, SIGUSR1}) on_signal(number, handler);
    if (!has_end) return on_signal(SIGHUP, [](int) { wants_reload = true; });
    struct sigaction hang_up{};
    sigaction(SIGHUP, nullptr, &hang_up);
    if (hang_up.sa_handler != SIG_IGN) on_signal(SIGHUP, handler);
}

/// Connects if the database was down at the start, and reloads when asked. It has a thread of its own, since both may
/// wait for the database.
void maintain(headrace::Gateway& gateway, Reloader& reloader, const std::stop_token& stop) {
    bool is_connected = false;
    bool has_reloaded = false;
    for (std::uint64_t turn = 0; !stop.stop_requested(); ++turn) {
        if (!is_connected && turn % (connect_period / signal_period) == 0) {
            is_connected = gateway.connect();
            // An earlier reload could not change the targets.
            if (is_connected && has_reloaded) wants_reload = true;
        }
        if (wants_reload.exchange(false)) {
            reloader.reload();
            has_reloaded = true;
        }
        std::this_thread::sleep_for(signal_period);
    }
}

/// How many connections there are descriptors for.
std::size_t raise_descriptor_limit() {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur - std::min(2 * spare_descriptors, limit.rlim_cur / 2);
}

std::string timing_line(const headrace::GatewayCommit& insert) {
    const auto shown = [](std::chrono::duration<double> time) {
        return time.count() < 1 ? fmt::format("{:.1f}ms", time.count() * 1000) : fmt::format("{:.2f}s", time.count());
    };
    const headrace::Timing& timing = insert.timing;
    return fmt::format("[Writer.Stream] Insert {} rows to {} on con{}, slot [{}], seq {}, timing ({} {} {} {} {})",
                       insert.rows, insert.table, insert.backend, insert.slot, insert.sequence, shown(timing.queue),
                       shown(timing.begin), shown(timing.encode), shown(timing.copy), shown(timing.commit));
}

/// Scripts look for "Failed", and take that line's fifth word for a count.
void log_report(Logger& log, const std::string& table, const headrace::Report& report) {
    log.info(fmt::format("REPORT {}: {} rows loaded, {} rejected, {} skipped{}", table, report.rows_loaded,
                         report.rows_rejected, report.rows_skipped,
                         report.seconds > 0
                             ? fmt::format(", in {:.2f} s ({})", report.seconds, rates(report, report.rows_loaded))
                             : ""));
    const std::uint64_t lost = report.rows_rejected + report.rows_uncommitted + report.rows_unknown;
    if (lost > 0) log.warn(fmt::format("REPORT Failed rows: {}", lost));
}

headrace::Report load_standard_input(headrace::Gateway& gateway, Logger& log, const std::stop_token& stop) {
    const auto on_reject = [&](const headrace::Reject& reject) {
        log.warn("rejected " + with_flags(headrace::Error(reject).failure().message));
    };
    return gateway.load({.path = "-", .table = gateway.tables().front(), .on_reject = on_reject, .stop = stop});
}

/// Loads the transfer or, without one, standard input.
ExitStatus load_to_end(headrace::Gateway& gateway, TransferSource* transfer, const std::string& table, Logger& log,
                       const std::stop_token& stop) {
    log.info(fmt::format("prepared insert into {}, from {}", table,
                         transfer != nullptr ? "another server" : "standard input"));
    try {
        const headrace::Report report =
            transfer != nullptr ? transfer->run(stop) : load_standard_input(gateway, log, stop);
        log.info(stop.stop_requested() ? "stopped before the end of the input" : "reach EOF");
        log_report(log, table, report);
        return report.rows_rejected > 0 ? loaded_with_rejects : all_loaded;
    } catch (const headrace::Error& error) {
        log.error(with_flags(error.what()));
        log_report(log, table, error.failure().report);
        fmt::print(stderr, "headrace: {}\n", with_flags(error.what()));
        return failed;
    }
}

/// Returns whether every request had its turn.
bool drain(headrace::Gateway& gateway, milliseconds patience) {
    std::future<bool> closing = std::async(std::launch::async, [&] { return gateway.close(patience); });
    while (closing.wait_for(signal_period) != std::future_status::ready) {
        if (urgency > 1) gateway.close({});
    }
    return closing.get();
}

}  // namespace

ExitStatus serve(Plan plan, const std::function<void(const Process&)>& on_ready) {
    (void)signal(SIGPIPE, SIG_IGN);
    const bool has_end = plan.source == Plan::Source::standard_input || plan.source == Plan::Source::transfer;
    on_stop_signals(has_end, [](int) { _exit(failed); });
    // Scripts take any word on standard error for a failure.
    setenv("GRPC_VERBOSITY", "NONE", 0);
    Logger log(plan.log, !has_end);
    for (const std::string& notice : plan.notices) log.info("notice: " + notice);
    if (const std::size_t most = raise_descriptor_limit(); most < plan.http.max_connections && !has_end) {
        log.info(fmt::format("the limit on open files leaves room for {} connections", most));
        plan.http.max_connections = most;
    }

    plan.gateway.log = [&](headrace::LogLevel level, std::string_view text) { log.library(level, text); };
    plan.gateway.on_commit = [&](const headrace::GatewayCommit& insert) {
        if (plan.timing || log.detail() >= Detail::verbose) log.info(timing_line(insert));
    };
    Controller controller(plan, log);
    plan.gateway.on_job = [&](const headrace::Job& job) { controller.prepare(job); };
    headrace::GatewayOptions options = plan.gateway;
    // Their rows go past the gateway, which then only answers for the process, and must leave the ports to them.
    if (plan.source == Plan::Source::transfer || plan.source == Plan::Source::kafka) {
        options.tables.clear();
        options.other_tables.reset();
        options.postgres.route = headrace::Route::coordinator;
    }
    headrace::Gateway gateway(std::move(options));
    std::optional<headrace::HttpServer> http;
    if (plan.opens_http) http.emplace(gateway, plan.http);
    std::optional<GrpcServer> grpc(std::in_place, gateway, plan, log);

    const std::uint16_t port = grpc->port();
    gateway.update_catalog(port);

    on_stop_signals(has_end, [](int number) { urgency += number == SIGUSR1 ? 2 : 1; });
    std::optional<KafkaSource> topics;
    if (plan.source == Plan::Source::kafka) topics.emplace(plan, controller, log);
    std::optional<TransferSource> transfer;
    std::string only_table = plan.source == Plan::Source::standard_input ? gateway.tables().front() : "";
    if (plan.source == Plan::Source::transfer) {
        only_table = checked_table(plan.gateway.postgres.db, plan.gateway.tables.front());
        controller.add(std::make_shared<JobLoad>(only_table, transfer.emplace(plan).job(), plan.pause_patience));
    }
    const ControlSocket control([&](const std::string& message) { return controller.answer(gateway, port, message); });
    const Process process{.pid = getpid(),
                          .log_file = log.file(),
                          .http_port = http ? http->port() : 0,
                          .grpc_port = port,
                          .config_file = plan.config_file,
                          .socket = control.path()};
    std::optional<LockFile> lock(process);
    log.info(fmt::format("grpc listening on {}:{}", plan.http.address, process.grpc_port));
    if (http) log.info(fmt::format("http listening on {}:{}", plan.http.address, process.http_port));
    if (on_ready) on_ready(process);
    tell_systemd("READY=1");

    std::stop_source reading;
    std::future<ExitStatus> input;
    if (has_end)
        input = std::async(std::launch::async, load_to_end, std::ref(gateway), transfer ? &*transfer : nullptr,
                           only_table, std::ref(log), reading.get_token());
    Reloader reloader(plan, gateway, http ? &*http : nullptr, *grpc, log);
    std::packaged_task<void(const std::stop_token&)> task(
        [&](const std::stop_token& stop) { maintain(gateway, reloader, stop); });
    std::future<void> maintenance = task.get_future();
    std::jthread maintainer(std::move(task));
    bool cannot_start = false;
    for (std::uint64_t turn = 0; urgency == 0 && !cannot_start; ++turn) {
        cannot_start = maintenance.wait_for(milliseconds(0)) == std::future_status::ready;
        if (turn % (std::chrono::hours(1) / signal_period) == 0) log.remove_old_files();
        if (turn % (milliseconds(500) / signal_period) == 0) controller.explain_marks(gateway);
        if (has_end && input.wait_for(signal_period) == std::future_status::ready) break;
        if (topics && topics->has_ended()) break;
        if (!has_end) std::this_thread::sleep_for(signal_period);
    }
    reading.request_stop();
    maintainer.request_stop();
    if (urgency > 0) log.info("shutting down");
    const ExitStatus of_topics = topics ? topics->finish() : all_loaded;
    const bool drained = drain(gateway, plan.drain_timeout);
    maintainer.join();
    http.reset();
    if (!drained) {
        log.error("some rows could not be loaded before the end; their senders were told");
        if (has_end) input.wait_for(std::chrono::seconds(1));
        // Replies get a moment to leave. A frozen server could hold a COMMIT, and so the destructors, for ever.
        std::this_thread::sleep_for(milliseconds(200));
        lock.reset();
        control.remove();
        std::_Exit(failed);
    }
    grpc.reset();
    if (cannot_start) maintenance.get();
    if (has_end) return input.get();
    if (topics) return of_topics;
    for (const std::string& table : gateway.tables()) {
        const headrace::Report report = gateway.job(table).report();
        log.info(
            fmt::format("REPORT {}: {} rows loaded, {} rejected", table, report.rows_loaded, report.rows_rejected));
    }
    return all_loaded;
}

}  // namespace cli
