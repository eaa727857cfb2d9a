#include "summary.hpp"

#include <fmt/format.h>

#include <iostream>

#include "common/json.hpp"
#include "common/secrets.hpp"

namespace cli {
namespace {

Json to_json(const LoadCommand& command, std::string_view status, const headrace::Report& report) {
    Json json{{"status", status},
              {"rows_loaded", report.rows_loaded},
              {"rows_rejected", report.rows_rejected},
              {"rows_skipped", report.rows_skipped},
              {"rows_uncommitted", report.rows_uncommitted},
              {"rows_unknown", report.rows_unknown},
              {"rows_inserted", report.rows_inserted},
              {"rows_updated", report.rows_updated},
              {"rows_unchanged", report.rows_unchanged},
              {"rows_deleted", report.rows_deleted},
              {"bytes_read", report.bytes_read},
              {"seconds", report.seconds},
              {"slots", report.slots},
              {"commits", report.commits},
              {"retries", report.retries},
              {"resumed", report.resumed},
              {"already_loaded", report.already_loaded},
              {"rows_rejected_earlier", report.rows_rejected_earlier},
              {"lines_skipped", report.lines_skipped}};
    if (command.new_files) {
        json["files_loaded"] = report.files_loaded;
        json["files_known"] = report.files_known;
        json["files_waiting"] = report.files_waiting;
        Json& problems = json["file_problems"] = Json::array();
        for (const auto& [file, has_changed, error] : report.file_problems)
            problems.push_back(
                {{"file", file}, {"has_changed", has_changed}, {"error", without_secrets(with_flags(error))}});
    }
    add_notes(json, report.warnings, report.decisions);
    return json;
}

std::string rows(std::uint64_t count) {
    return grouped(count) + (count == 1 ? " row" : " rows");
}

}  // namespace

ExitStatus report_success(const LoadCommand& command, const headrace::Report& report, Console& console) {
    if (report.resumed) {
        console.log(headrace::LogLevel::info,
                    fmt::format(fmt::runtime(report.already_loaded
                                                 ? "already loaded under the label \"{}\"; nothing to do"
                                                 : "resumed the label \"{}\"; rows of earlier runs are not counted"),
                                command.job.label));
    }
    if (report.rows_rejected_earlier > 0)
        console.log(headrace::LogLevel::warning,
                    "earlier runs of the label rejected " + rows(report.rows_rejected_earlier));
    if (command.json) {
        std::cout << json_text(to_json(command, "loaded", report)) << '\n';
    } else {
        std::cout << fmt::format("Loaded {} into {} in {:.2f} s ({}).\n", rows(report.rows_loaded),
                                 plain_text(command.postgres.target.table), report.seconds,
                                 rates(report, report.rows_loaded));
        if (command.new_files) {
            std::cout << fmt::format(
                "Files: {} new, {} loaded before{}.\n", grouped(report.files_loaded), grouped(report.files_known),
                report.files_waiting > 0 ? ", " + grouped(report.files_waiting) + " still being written" : "");
        }
        if (command.postgres.target.mode != headrace::LoadMode::append || report.rows_inserted < report.rows_loaded) {
            std::cout << fmt::format("{} inserted, {} updated, {} unchanged, {} deleted.\n",
                                     grouped(report.rows_inserted), grouped(report.rows_updated),
                                     grouped(report.rows_unchanged), grouped(report.rows_deleted));
        }
        if (report.lines_skipped > 0) {
            std::cout << fmt::format("Passed over {} {}, such as titles, comments and empty rows.\n",
                                     grouped(report.lines_skipped),
                                     report.lines_skipped == 1 ? "line that is not data" : "lines that are not data");
        }
        if (report.rows_skipped > 0)
            std::cout << fmt::format("{} trigger, rule or key skipped {}.\n",
                                     command.postgres.target.where.empty() ? "A" : "--where, or a",
                                     rows(report.rows_skipped));
        if (report.rows_rejected > 0) {
            const char* unsaved = command.file.format == headrace::Format::rejects
                                      ? "rejected rows stay in their file"
                                      : "use --reject-file to save rejected rows";
            std::cout << fmt::format("Rejected {}; {}.\n", rows(report.rows_rejected),
                                     command.reject_file.empty() ? unsaved : "see " + command.reject_file.string());
        }
    }
    return report.rows_rejected + report.rows_rejected_earlier > 0 ? loaded_with_rejects : all_loaded;
}

ExitStatus report_failure(const LoadCommand& command, const headrace::Error& error, Console& console) {
    console.error(error.what());
    const headrace::Failure& failure = error.failure();
    if (command.json) {
        Json json =
            to_json(command, error.code() == headrace::ErrorCode::cancelled ? "cancelled" : "failed", failure.report);
        json["error"] = without_secrets(with_flags(failure.message));
        if (!failure.sqlstate.empty()) json["sqlstate"] = failure.sqlstate;
        if (failure.reject) json["reject"] = reject_json(*failure.reject);
        std::cout << json_text(json) << '\n';
    }
    return status_after(error);
}

}  // namespace cli
