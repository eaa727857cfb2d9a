#include "gateway/influx/point_job.hpp"

#include <fmt/format.h>

#include "gateway/influx/point_reader.hpp"
#include "gateway/table_job.hpp"
#include "postgres/load/planning.hpp"

namespace headrace {
namespace {

constexpr const char* job_name = "(line protocol)";

/// Makes the table again if it may, or else gives up the part's points. Returns false if the table is there.
bool deal_with_drop(pg::Connection& connection, PointRequest::Part& part) {
    try {
        if (pg::with_errors([&] { return pg::resolve_table(connection, part.table->sql_name()).exists; })) return false;
    } catch (const Error&) {
        return false;  // The next transaction will find out.
    }
    if (part.table->options().target.create) {
        part.table->ddl().create(connection, part.schema());
    } else {
        part.refusal = fmt::format("the table {} does not exist", part.table->label());
    }
    return true;
}

}  // namespace

PointJob::PointJob(GatewayContext& context) : RequestJob(context, {}, job_name, job_name, 0) {}

void PointJob::note_table(const pg::Table& table) {
    const std::scoped_lock lock(mutex_);
    if (has_side_effects_) return;
    has_side_effects_ = pg::needs_one_slot(table.traits);
    queue().note_traits(table.traits);
}

void PointJob::look(pg::Connection& /*connection*/) {
    queue().saw(no_layout_, Clock::now());
}

void PointJob::prepare(detail::LentConnection& lent, const TableQueue::Opening& /*opening*/) {
    // The reader puts its own in place of this.
    lent.find_table = [](const std::string&) { return detail::LentConnection::LockedTable(); };
}

std::unique_ptr<RequestRows> PointJob::take(detail::LentConnection& lent, std::vector<RequestResult>& requests) {
    requests = results_for(queue().take(no_layout_));
    return std::make_unique<PointReader>(*this, lent, requests);
}

bool PointJob::make_tables_fit(pg::Connection& connection, std::vector<RequestResult>& requests, bool lacks_table) {
    bool has_found_it = false;
    for (RequestResult& request : requests) {
        try {
            for (PointRequest::Part& part : request.pending->points->parts) {
                if (request.settled || !part.refusal.empty()) continue;
                if (lacks_table) has_found_it = deal_with_drop(connection, part) || has_found_it;
                if (request.has_drifted) part.table->ddl().alter(connection, *request.pending);
            }
        } catch (const Refused& refused) {
            request.settled = refused.receipt;
        }
    }
    return has_found_it;
}

void PointJob::doubt_definition(const std::vector<RequestResult>& requests) {
    for (const RequestResult& request : requests) {
        for (const PointRequest::Part& part : request.pending->points->parts) {
            if (part.table != nullptr) part.table->recent_table().forget();
        }
    }
}

}  // namespace headrace
