#include "postgres/commit/reader_barrier.hpp"

#include <fmt/format.h>

#include <thread>

#include "base/waiting.hpp"
#include "postgres/schema/system_catalog.hpp"

namespace headrace::pg {
namespace {

constexpr std::chrono::seconds answer_limit{2};
/// Just under the usual deadlock_timeout, after which a waiting request would cancel an autovacuum.
constexpr std::chrono::milliseconds longest_hold{950};
/// A reader that already has its lock may not have its snapshot yet. One that has had it for this long has.
constexpr std::chrono::milliseconds wait_for_readers{100};
constexpr std::chrono::microseconds poll_period{200};

}  // namespace

ReaderBarrier::ReaderBarrier(Endpoint endpoint, const std::string& table)
    : endpoint_(std::move(endpoint)), first_table_(table) {
    for (const std::string& locked : {table, std::string()})
        early_.push_back(std::async(std::launch::async, [this, locked] { return begin(locked); }));
}

ReaderBarrier::~ReaderBarrier() {  // NOLINT(bugprone-exception-escape): only out of memory
    for (const auto& request : requests_) request->watchdog().cancel_statement();
    // The holder must outlast them.
    for (const auto& request : requests_) {
        try {
            with_errors([&] { request->finish(); });
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): that is how a request ends
        }
    }
}

ReaderBarrier::Begun ReaderBarrier::begin(const std::string& table) const {
    auto connection = std::make_unique<Connection>(endpoint_, answer_limit);
    connection->defer("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0");
    if (table.empty()) {
        connection->defer(fmt::format("SET LOCAL lock_timeout = {}", longest_hold.count()));
    } else {
        lock_table(*connection, table);
    }
    std::string pid = connection->query("SELECT pg_catalog.pg_backend_pid()").at(0).text(0);
    return {.connection = std::move(connection), .pid = std::move(pid)};
}

ReaderBarrier::Begun ReaderBarrier::take_early(std::size_t index, const std::string& table) {
    try {
        if (index < early_.size()) {
            if (Begun early = with_errors([&] { return early_[index].get(); }); early.connection->is_quiet())
                return early;
        }
    } catch (const Error& error) {
        // What stood in its way may have gone while the last rows were stored.
        if (error.code() == ErrorCode::cancelled) throw;
    }
    return begin(table);
}

void ReaderBarrier::raise(const std::set<std::string>& tables) {
    holder_ = take_early(0, first_table_).connection;
    if (tables != std::set{first_table_}) {
        for (const std::string& table : tables) lock_table(*holder_, table);
        holder_->execute({});
    }
    std::vector<std::string> pids;
    for (const std::string& table : tables) {
        auto [request, pid] = take_early(pids.size() + 1, {});
        pids.push_back(std::move(pid));
        request->start(fmt::format("LOCK TABLE ONLY {} IN ACCESS EXCLUSIVE MODE; ROLLBACK", table));
        requests_.push_back(std::move(request));
    }
    wait_until_raised(pids);
}

void ReaderBarrier::wait_until_raised(const std::vector<std::string>& pids) {
    for (const Clock::time_point start = Clock::now();; std::this_thread::sleep_for(poll_period)) {
        const Record row = holder_
                               ->query(R"(
            WITH locks AS (TABLE pg_catalog.pg_locks),
                 requests AS (SELECT database, relation FROM locks WHERE pid = ANY($1::int[]) AND NOT granted)
            SELECT (SELECT count(*) FROM requests), EXISTS (
                SELECT FROM locks JOIN requests USING (database, relation) WHERE granted
                GROUP BY pid, relation HAVING pg_catalog.bool_and(mode IN ('AccessShareLock', 'RowShareLock'))))",
                                       {array_parameter(pids)})
                               .at(0);
        const Clock::duration waited = Clock::now() - start;
        if (std::cmp_equal(row.number(0), pids.size()) && (!row.flag(1) || waited > wait_for_readers)) return;
        for (const auto& request : requests_) {
            if (!request->is_quiet()) request->finish();  // Throws the reason.
        }
        if (waited > answer_limit) throw Error(ErrorCode::transient, "the request for the lock did not arrive");
    }
}

}  // namespace headrace::pg
