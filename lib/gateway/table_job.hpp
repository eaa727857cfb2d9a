#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "gateway/reading/request_schema.hpp"
#include "gateway/request_job.hpp"
#include "gateway/table_ddl.hpp"
#include "postgres/schema/recent_table.hpp"

namespace headrace {

/// One table of a gateway, and the job for the requests that name it. Any thread may use it.
class TableJob final : public RequestJob {
public:
    TableJob(GatewayContext& context, GatewayTable options, pg::TableName name);
    ~TableJob() override { stop(); }  // NOLINT(bugprone-exception-escape): only out of memory

    [[nodiscard]] const pg::TableName& name() const { return name_; }
    [[nodiscard]] TableDdl& ddl() { return ddl_; }
    /// For transactions of other jobs that write to the table.
    [[nodiscard]] pg::RecentTable& recent_table() { return recent_; }

    /// Throws unless rows could load as the options say.
    void check(pg::Connection& connection);
    /// It waits some seconds for the table's lock, on one connection however many ask.
    [[nodiscard]] TableInfo describe();

    void look(pg::Connection& connection) override;
    void prepare(detail::LentConnection& lent, const TableQueue::Opening& opening) override;
    [[nodiscard]] std::unique_ptr<RequestRows> take(detail::LentConnection& lent,
                                                    std::vector<RequestResult>& requests) override;
    bool make_tables_fit(pg::Connection& connection, std::vector<RequestResult>& requests, bool lacks_table) override;

private:
    /// The connection holds the table's lock.
    [[nodiscard]] std::shared_ptr<const RequestSchema> request_schema(pg::Connection& connection,
                                                                      const std::shared_ptr<const pg::Table>& table);

    pg::TableName name_;
    TableDdl ddl_;
    pg::RecentTable recent_;
    std::mutex mutex_;  ///< Guards `request_schema_`.
    std::shared_ptr<const RequestSchema> request_schema_;
    std::timed_mutex describing_;
};

}  // namespace headrace
