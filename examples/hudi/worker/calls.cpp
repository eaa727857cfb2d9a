#include "hudi/worker/calls.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "common/text.hpp"
#include "common/wording.hpp"
#include "hudi/json.hpp"
#include "hudi/library.hpp"
#include "hudi/store/sources.hpp"
#include "hudi/sync/sync.hpp"

namespace hudi {
namespace {

Json commit_and_time(const std::optional<Commit>& commit) {
    const std::optional<std::string> time = write_time(commit);
    return Json::array({commit ? Json(commit->instant) : Json(), time ? Json(*time) : Json()});
}

Json run_sync(const WorkerCall& call, const Json& request, std::optional<headrace::Database>& database,
              const Source& source, const std::stop_token& stop, const headrace::Log& log) {
    const std::string oid = member<std::string>(request, "target");
    const std::vector<headrace::Record> found = database->query(
        "SELECT pg_catalog.format('%s.%I', relnamespace::regnamespace, relname) FROM pg_catalog.pg_class WHERE oid = "
        "$1",
        {oid});
    if (found.empty()) refuse("the target does not exist: it has been dropped, or its creation is not committed");
    Access access = access_for(*database, call.db, call.login, member<std::string>(request, "role"), oid);
    database.reset();
    access.lease = lease_prefix + call.worker;
    access.stop = stop;
    const auto map = request.value("map", Json());
    const SyncRequest wanted{.location = source.location,
                             .source_name = source.name,
                             .target = {oid, found[0].text(0)},
                             .map = map.is_null() ? "" : json_text(map),
                             .after = member<std::string>(request, "after"),
                             .until = member<std::string>(request, "until")};
    const SyncResult result = sync(wanted, access, log);
    if (result.counts.written + result.counts.deleted > 0)
        log(headrace::LogLevel::trace, wanted.target.name + ": " + result.summary());
    return result.summary();
}

Json result_of(const WorkerCall& call, const std::stop_token& stop, const headrace::Log& log) {
    const Json request = Json::parse(call.request);
    const std::string function = member<std::string>(request, "call");
    const std::string role = member<std::string>(request, "role");
    std::optional<headrace::Database> database(std::in_place,
                                               headrace::DatabaseOptions{.db = with_safe_path(call.db), .stop = stop});
    check_membership(*database, call.login, role);
    const Source source = source_for(*database, std::to_string(member<std::int64_t>(request, "source")), role);
    if (function == "sync") return run_sync(call, request, database, source, stop, log);
    if (function == "options") return read_properties(source.location);
    if (function == "facts") return Json::parse(read_facts(source.location));
    if (function == "max_commit") return commit_and_time(TableReader(source.location).newest_commit());
    if (function != "commit")
        refuse("this worker does not know the request " + function, "Use a later release of headrace.");
    const std::string start = member<std::string>(request, "start");
    const std::int64_t n = member<std::int64_t>(request, "n");
    check_count(start, n);
    return commit_and_time(TableReader(source.location).commit_after(start, static_cast<std::uint64_t>(n)));
}

}  // namespace

std::string describe(const std::exception& error) {
    const auto* known = dynamic_cast<const headrace::Error*>(&error);
    if (known == nullptr) return cli::plain_text(error.what());
    const headrace::Failure& failure = known->failure();
    // The remedies for a row are a file loader's.
    const bool has_remedy = !failure.remedy.empty() && !failure.reject;
    return cli::plain_text(failure.message + (has_remedy ? ". " + cli::with_flags(failure.remedy) : ""));
}

std::optional<std::string> write_time(const std::optional<Commit>& commit) {
    if (!commit || !commit->written) return std::nullopt;
    return fmt::format("{:%F %T}+00", *commit->written);
}

void check_count(const std::string& start, std::int64_t n) {
    check_instant(start);
    if (n < 1) cli::wrong("the number of commits must be at least 1");
}

std::string carry_out(const WorkerCall& call, const std::stop_token& stop, const headrace::Log& log) {
    Json answer = {{"notices", Json::array()}};
    try {
        answer["result"] = result_of(call, stop, [&](headrace::LogLevel level, std::string_view text) {
            if (level != headrace::LogLevel::trace) answer["notices"].push_back(cli::plain_text(text));
            log(level, text);
        });
    } catch (const std::exception& error) {
        const auto* known = dynamic_cast<const headrace::Error*>(&error);
        answer["error"] = describe(error);
        answer["sqlstate"] =
            known != nullptr && !known->failure().sqlstate.empty() ? known->failure().sqlstate : "58000";
        if (!stop.stop_requested()) log(headrace::LogLevel::warning, describe(error));
    }
    return json_text(answer);
}

}  // namespace hudi
