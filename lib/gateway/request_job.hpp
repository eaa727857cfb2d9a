#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "gateway/context.hpp"
#include "gateway/reading/request_rows.hpp"
#include "gateway/table_queue.hpp"
#include "headrace/graph.hpp"
#include "postgres/sink/lent_connection.hpp"

namespace headrace {

class RequestSource;

/// A queue of requests, and the graph that it feeds, which runs while requests come. Any thread may use it.
class RequestJob {
public:
    RequestJob(const RequestJob&) = delete;
    RequestJob& operator=(const RequestJob&) = delete;
    virtual ~RequestJob() = default;

    [[nodiscard]] GatewayContext& context() const { return *context_; }
    [[nodiscard]] const GatewayTable& options() const { return options_; }
    /// What the catalog and the idempotency keys call it.
    [[nodiscard]] const std::string& sql_name() const { return sql_name_; }
    /// As schema.table, and safe for a log.
    [[nodiscard]] const std::string& label() const { return label_; }
    /// For tables, from 1, in the order in which the jobs began.
    [[nodiscard]] std::size_t number() const { return number_; }
    [[nodiscard]] TableQueue& queue() { return queue_; }
    [[nodiscard]] Job job() const { return *job_; }

    /// Queues a request, and starts the graph if it rests.
    void push(PendingPtr pending);
    /// Ends the graph's threads, if nothing is under way and no request has come since then.
    void rest_if_idle_since(Clock::time_point then);
    [[nodiscard]] bool has_had_requests() const { return has_had_requests_; }
    /// How many transactions are under way, or are still answering their senders.
    [[nodiscard]] std::atomic<int>& open_transactions() { return open_transactions_; }
    /// Counts a slot's transactions, from 1.
    [[nodiscard]] std::uint64_t next_sequence(std::size_t slot);

    /// Tells the queue which columns the table has just now.
    virtual void look(pg::Connection& connection) = 0;
    /// Says what the transaction is to lock as it begins.
    virtual void prepare(detail::LentConnection& lent, const TableQueue::Opening& opening) = 0;
    /// Once it has begun: takes requests from the queue into `requests`, and returns the reader of their rows.
    [[nodiscard]] virtual std::unique_ptr<RequestRows> take(detail::LentConnection& lent,
                                                            std::vector<RequestResult>& requests) = 0;
    /// After the transaction has been rolled back: makes the tables and columns that its requests lacked, and settles
    /// those for which that fails. Returns whether a table that was missing has been dealt with.
    virtual bool make_tables_fit(pg::Connection& connection, std::vector<RequestResult>& requests,
                                 bool lacks_table) = 0;
    /// The next transaction reads the definitions afresh.
    virtual void doubt_definition(const std::vector<RequestResult>& /*requests*/) { sink_->refresh(); }

    /// Rolls back what is under way, and refuses what waits. The context's stop has been requested.
    void end();

protected:
    RequestJob(GatewayContext& context, GatewayTable options, const std::string& label, std::string sql_name,
               std::size_t number);
    /// Ends the graph's threads. They call the virtual functions, so a derived destructor must call this.
    void stop();

private:
    GatewayContext* context_;
    GatewayTable options_;
    std::string sql_name_;
    std::string label_;
    std::size_t number_;
    TableQueue queue_;
    std::shared_ptr<RequestSource> source_;
    std::shared_ptr<Sink> sink_;
    std::optional<Job> job_;
    std::mutex mutex_;  ///< Guards `sequences_`.
    std::map<std::size_t, std::uint64_t> sequences_;
    Graph graph_;
    std::atomic<bool> has_had_requests_ = false;
    std::atomic<int> pushing_ = 0;
    std::atomic<int> open_transactions_ = 0;
    std::mutex running_;  ///< Guards what follows.
    Clock::time_point pushed_;
    std::optional<Run> run_;
};

}  // namespace headrace
