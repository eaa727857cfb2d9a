#include "migration.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <iostream>

#include "common/json.hpp"
#include "common/process.hpp"
#include "common/secrets.hpp"
#include "console.hpp"

namespace cli {
namespace {

using headrace::MigrationReport;
using Phase = MigrationReport::Phase;
using TableState = MigrationReport::Table::State;

constexpr std::chrono::seconds lag_period{10};
constexpr std::array phase_names{"dry_run", "defining", "copying", "finishing", "following", "done"};
constexpr std::array difference_names{"missing", "extra", "changed"};

std::string counted(std::uint64_t count, std::string_view thing) {
    return fmt::format("{} {}{}", grouped(count), thing, count == 1 ? "" : "s");
}

std::string size_of(std::uint64_t bytes) {
    return bytes < 1'000'000 ? fmt::format("{} kB", (bytes + 999) / 1000) : grouped(bytes / 1'000'000) + " MB";
}

std::string status_of(const MigrationReport& report) {
    if (report.phase == Phase::following)
        return fmt::format("following: {} applied; lag {:.1f} s, {}", counted(report.changes, "change"),
                           report.lag_seconds, size_of(report.lag_bytes));
    if (report.phase != Phase::copying)
        return report.phase == Phase::defining ? "making the tables" : "adding constraints and views";
    std::string text =
        fmt::format("{} of {}", std::ranges::count(report.tables, TableState::done, &MigrationReport::Table::state),
                    counted(report.tables.size(), "table"));
    for (const MigrationReport::Table& table : report.tables) {
        if (table.state == TableState::copying) text += fmt::format("; {}: {}", table.name, counted(table.rows, "row"));
        if (table.state == TableState::indexing) text += fmt::format("; {}: indexes", table.name);
    }
    return text;
}

ExitStatus print_report(const MigrationCommand& command, const MigrationReport& report) {
    std::uint64_t rows = 0;
    Json tables = Json::array();
    for (const MigrationReport::Table& table : report.tables) {
        rows += table.rows;
        tables.push_back({{"table", table.name}, {"bytes", table.bytes}, {"rows_loaded", table.rows}});
    }
    const ExitStatus status = report.missed.empty() ? all_loaded : loaded_with_rejects;
    if (command.json) {
        std::cout << json_text({{"status", phase_names.at(static_cast<std::size_t>(report.phase))},
                                {"rows_loaded", rows},
                                {"changes", report.changes},
                                {"seconds", report.seconds},
                                {"replication_slot", or_null(report.slot)},
                                {"tables", tables},
                                {"not_copied", report.not_copied},
                                {"missed", report.missed}})
                  << '\n';
        return status;
    }
    if (command.options.dry_run) {
        for (const MigrationReport::Table& table : report.tables)
            fmt::print("Would copy {} ({})\n", plain_text(table.name), size_of(table.bytes));
    } else if (command.kind == MigrationCommand::Kind::cutover) {
        fmt::print("Cut over after {}. The slot is dropped.\n", counted(report.changes, "last change"));
    } else if (!command.options.follow) {
        fmt::print("Copied {} of {} in {:.1f} s.\n", counted(rows, "row"), counted(report.tables.size(), "table"),
                   report.seconds);
    } else if (report.slot.empty()) {
        fmt::print("Applied {}. Another command has ended the migration.\n", counted(report.changes, "change"));
    } else {
        fmt::print(
            "Applied {}. The slot {} makes the source retain WAL until you run this again, or run headrace cutover or "
            "headrace cleanup.\n",
            counted(report.changes, "change"), report.slot);
    }
    for (const std::string& what : report.not_copied) fmt::print("Not copied: {}\n", plain_text(what));
    for (const std::string& what : report.missed) fmt::print("Differs from the source: {}\n", plain_text(what));
    return status;
}

ExitStatus print_comparisons(const MigrationCommand& command, const std::vector<headrace::Comparison>& comparisons) {
    const auto equal = static_cast<std::size_t>(std::ranges::count_if(comparisons, &headrace::Comparison::is_equal));
    std::uint64_t rows = 0;
    Json tables = Json::array();
    std::string text;
    for (const headrace::Comparison& each : comparisons) {
        rows += each.source_rows;
        if (!each.error.empty()) text += plain_text(each.name + ": " + each.error) + '\n';
        if (!each.differences.empty() || each.has_more)
            text += fmt::format("{}: {} at the source, {} at the target\n", plain_text(each.name),
                                counted(each.source_rows, "row"), grouped(each.target_rows));
        Json differences = Json::array();
        for (const auto& [kind, key] : each.differences) {
            const char* name = difference_names.at(static_cast<std::size_t>(kind));
            differences.push_back({{"kind", name}, {"key", key}});
            text += plain_text(each.key_columns.empty()
                                   ? fmt::format("  {} row {}", name, key)
                                   : fmt::format("  {} ({})={}", name, fmt::join(each.key_columns, ","), key)) +
                    '\n';
        }
        if (each.has_more) text += "  and more\n";
        tables.push_back({{"table", each.name},
                          {"equal", each.is_equal()},
                          {"source_rows", each.source_rows},
                          {"target_rows", each.target_rows},
                          {"error", or_null(each.error)},
                          {"key_columns", each.key_columns},
                          {"differences", differences},
                          {"has_more", each.has_more}});
    }
    const bool are_equal = equal == comparisons.size();
    text += are_equal ? fmt::format("No difference in {}.\n", counted(rows, "row"))
                      : fmt::format("{} of {} differ.\n", comparisons.size() - equal, comparisons.size());
    std::cout << (command.json ? json_text({{"status", are_equal ? "equal" : "different"}, {"tables", tables}}) + '\n'
                               : text);
    return are_equal ? all_loaded : failed;
}

ExitStatus run_or_throw(const MigrationCommand& command, Console& console) {
    using enum MigrationCommand::Kind;
    const headrace::MigrateOptions& options = command.options;
    if (command.kind == verify) {
        return print_comparisons(command, headrace::verify({.from = options.from,
                                                            .db = options.db,
                                                            .filter = options.filter,
                                                            .target = command.target,
                                                            .parallel = options.parallel,
                                                            .max_keys = command.max_keys,
                                                            .log = options.log,
                                                            .stop = options.stop}));
    }
    if (command.kind == cleanup) {
        const std::vector<std::string> slots = headrace::cleanup_migration(options, command.for_any_target);
        const std::string text =
            slots.empty() ? "No slot was left." : fmt::format("Dropped {}.", fmt::join(slots, ", "));
        std::cout << (command.json ? json_text({{"status", "done"}, {"dropped_slots", slots}}) : plain_text(text))
                  << '\n';
        return all_loaded;
    }
    const MigrationReport report = command.kind == cutover ? headrace::cutover(options) : headrace::migrate(options);
    console.hide_progress();
    return print_report(command, report);
}

}  // namespace

ExitStatus run(MigrationCommand command) {
    (void)signal(SIGPIPE, SIG_IGN);
    command.options.stop = stop_on_signals();
    keep_freed_buffers();
    Console console;
    command.options.log = [&](headrace::LogLevel level, std::string_view text) { console.log(level, text); };
    auto said = std::chrono::steady_clock::now();
    bool follows = false;
    command.options.on_progress = [&](const MigrationReport& report) {
        const bool has_begun =
            report.phase == Phase::following && command.options.follow && !std::exchange(follows, true);
        if (has_begun) {
            for (const std::string& what : report.not_copied)
                console.log(headrace::LogLevel::info, "not copied: " + what);
            console.log(headrace::LogLevel::info, "the copy is complete; following the source until headrace cutover");
        }
        if (console.show_status(status_of(report)) || std::chrono::steady_clock::now() - said < lag_period) return;
        said = std::chrono::steady_clock::now();
        console.log(headrace::LogLevel::info, status_of(report));
    };
    try {
        return run_or_throw(command, console);
    } catch (const std::exception& error) {
        console.error(error.what());
        if (follows)
            console.error(
                "the replication slot remains, and makes the source retain WAL until you run this again or run "
                "headrace cleanup");
        if (command.json)
            std::cout << json_text({{"status", "failed"}, {"error", without_secrets(with_flags(error.what()))}})
                      << '\n';
        return status_after(error);
    }
}

}  // namespace cli
