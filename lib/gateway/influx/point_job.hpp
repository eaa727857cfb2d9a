#pragma once

#include <atomic>

#include "gateway/request_job.hpp"

namespace headrace {

/// The job for all requests in the line protocol. Each may be for several tables, and commits as one, so they cannot
/// go to the tables' own jobs. Any thread may use it.
class PointJob final : public RequestJob {
public:
    explicit PointJob(GatewayContext& context);
    ~PointJob() override { stop(); }  // NOLINT(bugprone-exception-escape): only out of memory

    /// From the first table that needs it on, one transaction runs at a time.
    void note_table(const pg::Table& table);

    void look(pg::Connection& connection) override;
    void prepare(detail::LentConnection& lent, const TableQueue::Opening& opening) override;
    [[nodiscard]] std::unique_ptr<RequestRows> take(detail::LentConnection& lent,
                                                    std::vector<RequestResult>& requests) override;
    bool make_tables_fit(pg::Connection& connection, std::vector<RequestResult>& requests, bool lacks_table) override;
    void doubt_definition(const std::vector<RequestResult>& requests) override;

private:
    /// Values have names here, so the queue has no order of columns to keep track of.
    std::shared_ptr<const ColumnOrder> no_layout_ = std::make_shared<ColumnOrder>();
    std::mutex mutex_;  ///< Guards `has_side_effects_`, and the queue's hearing of it.
    bool has_side_effects_ = false;
};

}  // namespace headrace
