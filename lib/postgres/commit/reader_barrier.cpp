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

ReaderBarrier::ReaderBarrier(const Endpoint& endpoint) : endpoint_(endpoint) {
    for (int i = 0; i < 2; ++i) early_.push_back(std::async(std::launch::async, [this] { return connect(); }));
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

std::unique_ptr<Connection> ReaderBarrier::connect() const {
    return std::make_unique<Connection>(endpoint_, answer_limit);
}

void ReaderBarrier::raise(const std::set<std::string>& tables) {
    const auto begin = [&](std::size_t index) {
        std::unique_ptr<Connection> connection = index < early_.size() ? early_[index].get() : connect();
        if (!connection->is_quiet()) connection = connect();
        connection->defer("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0");
        return connection;
    };
    holder_ = begin(0);
    for (const std::string& table : tables) lock_table(*holder_, table);
    holder_->execute({});
    std::vector<std::string> pids;
    for (const std::string& table : tables) {
        std::unique_ptr<Connection> request = begin(pids.size() + 1);
        request->defer(fmt::format("SET LOCAL lock_timeout = {}", longest_hold.count()));
        pids.push_back(request->query("SELECT pg_catalog.pg_backend_pid()").at(0).text(0));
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
