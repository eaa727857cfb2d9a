#include "gateway/transfer_source.hpp"

namespace cli {
namespace {

headrace::Job add_transfer(headrace::Graph& graph, const Plan& plan) {
    const headrace::GatewayOptions& gateway = plan.gateway;
    headrace::PostgresOptions postgres = gateway.postgres;
    postgres.target = gateway.tables.at(0).target;
    postgres.catalog = plan.records_transfer;
    postgres.catalog_source = "transfer";
    headrace::Stream rows = graph.from(headrace::read_postgres(plan.transfer));
    for (const headrace::OperatorFactory& factory : gateway.tables[0].operators) rows = rows.then(factory);
    return rows.to(headrace::postgres(std::move(postgres)),
                   {.parallel = gateway.slots,
                    .max_errors = gateway.max_errors,
                    .on_reject = [log = gateway.log](const headrace::Reject& reject) {
                        log(headrace::LogLevel::warning, "rejected " + headrace::Error(reject).failure().message);
                    }});
}

}  // namespace

TransferSource::TransferSource(const Plan& plan)
    : graph_({.log = plan.gateway.log}), job_(add_transfer(graph_, plan)) {}

headrace::Report TransferSource::run(const std::stop_token& stop) {
    headrace::Run run = graph_.start();
    const std::stop_callback on_stop(stop, [&] { run.cancel(); });
    return run.wait();
}

}  // namespace cli
