#include "postgres/refresh/side_by_side.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace headrace::pg {

void side_by_side(SinkState& sink, Connection& own, std::size_t connections, const std::string& setup_sql,
                  std::size_t tasks, const std::function<void(Connection&, std::size_t)>& run) {
    std::stop_source stop;
    const std::stop_callback forward(own.endpoint().stop, [&] { stop.request_stop(); });
    std::atomic<std::size_t> next = 0;
    std::mutex mutex;
    std::exception_ptr failure;
    const auto work = [&](Connection& connection) {
        try {
            for (std::size_t task = 0; !stop.stop_requested() && (task = next++) < tasks;) run(connection, task);
        } catch (...) {
            const std::scoped_lock lock(mutex);
            if (!failure) failure = std::current_exception();
            stop.request_stop();
        }
    };
    const auto help = [&] {
        Endpoint endpoint = own.endpoint();
        endpoint.stop = stop.get_token();
        try {
            Connection connection(endpoint, extra_slot_limit);
            sink.begin(connection);
            connection.execute(setup_sql);
            connection.clear_limit();
            work(connection);
        } catch (const std::exception& error) {
            endpoint.trace(3, std::string("going on with one connection less: ") + error.what());
        }
    };
    {
        std::vector<std::jthread> helpers;
        for (std::size_t i = 1; i < std::min(connections, tasks); ++i) helpers.emplace_back(help);
        work(own);
    }
    if (failure) std::rethrow_exception(failure);
    if (stop.stop_requested()) throw_cancelled();
}

}  // namespace headrace::pg
