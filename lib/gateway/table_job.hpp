#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "gateway/context.hpp"
#include "gateway/request_schema.hpp"
#include "gateway/table_queue.hpp"
#include "headrace/graph.hpp"
#include "postgres/schema/system_catalog.hpp"

namespace headrace {

class RequestSource;

/// One table of a gateway: its queue, and the graph that the queue feeds, which runs while requests come. Any thread
/// may use it.
class TableJob {
public:
    TableJob(GatewayContext& context, GatewayTable options, pg::TableName name);
    TableJob(const TableJob&) = delete;
    TableJob& operator=(const TableJob&) = delete;
    ~TableJob();

    [[nodiscard]] GatewayContext& context() const { return *context_; }
    [[nodiscard]] const GatewayTable& options() const { return options_; }
    [[nodiscard]] const pg::TableName& name() const { return name_; }
    /// As schema.table, and safe for a log.
    [[nodiscard]] const std::string& label() const { return label_; }
    /// From 1, in the order in which the jobs began.
    [[nodiscard]] std::size_t number() const { return number_; }
    [[nodiscard]] TableQueue& queue() { return queue_; }
    [[nodiscard]] Job job() const { return *job_; }

    /// Queues a request, and starts the graph if it rests.
    void push(PendingPtr pending);
    /// Ends the graph's threads, if nothing is under way and no request has come since then.
    void rest_if_idle_since(Clock::time_point then);
    /// How many transactions are under way, or are still answering their senders.
    [[nodiscard]] std::atomic<int>& open_transactions() { return open_transactions_; }
    /// Counts a slot's transactions, from 1.
    [[nodiscard]] std::uint64_t next_sequence(std::size_t slot);

    /// The connection holds the table's lock.
    [[nodiscard]] std::shared_ptr<const RequestSchema> request_schema(pg::Connection& connection,
                                                                      const std::shared_ptr<const pg::Table>& table);
    /// Tells the queue which columns the table has just now.
    void look(pg::Connection& connection);
    /// Throws unless rows could load as the options say.
    void check(pg::Connection& connection);
    /// It waits some seconds for the table's lock, on one connection however many ask.
    [[nodiscard]] TableInfo describe();
    /// The next transaction reads the definition afresh.
    void doubt_definition() { sink_->refresh(); }

    /// Rolls back what is under way, and refuses what waits. The context's stop has been requested.
    void end();

private:
    GatewayContext* context_;
    GatewayTable options_;
    pg::TableName name_;
    std::string label_;
    std::size_t number_;
    TableQueue queue_;
    std::mutex mutex_;
    std::shared_ptr<const RequestSchema> request_schema_;
    std::timed_mutex describing_;
    std::shared_ptr<RequestSource> source_;
    std::shared_ptr<Sink> sink_;
    std::optional<Job> job_;
    std::map<std::size_t, std::uint64_t> sequences_;
    Graph graph_;
    std::atomic<int> pushing_ = 0;
    std::atomic<int> open_transactions_ = 0;
    std::mutex running_;  ///< Guards what follows.
    Clock::time_point pushed_;
    std::optional<Run> run_;
};

}  // namespace headrace
