#include "gateway/context.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "base/require.hpp"
#include "formats/inputs_source.hpp"
#include "postgres/load/sink_state.hpp"

namespace headrace {
namespace {

constexpr std::size_t usual_connections = 32;
constexpr std::size_t largest_body_limit = std::size_t{1} << 30;

GatewayOptions checked(GatewayOptions options) {
    PostgresOptions& postgres = options.postgres;
    require(postgres.target.table.empty() && postgres.init_sql.empty() && postgres.finalize_sql.empty() &&
                !postgres.catalog,
            "a gateway has options of its own for its targets and its catalog, and runs no init or finalize SQL");
    require(!postgres.changes && !pg::has_hooks(postgres),
            "a gateway takes no `changes`, `hooks` or `store_positions`");
    require(postgres.hosts.empty(), "a gateway writes to one server, so it takes no `hosts`");
    require(options.slots <= most_slots, fmt::format("a table has at most {} slots", most_slots));
    require(options.max_body_bytes >= 1 && options.max_body_bytes <= largest_body_limit,
            "`max_body_bytes` must be from 1 byte to 1 GiB");
    require(options.max_queue_bytes >= 1 && options.batch_bytes >= 1,
            "a gateway's queue size and batch size must be above 0 bytes");
    require(options.interval.count() >= 0 && options.request_timeout.count() >= 0 && options.key_lifetime.count() > 0,
            "a gateway's times cannot be negative, and its `key_lifetime` cannot be 0");
    for (const GatewayTable& table : options.tables) check_table_options(table, postgres);
    if (options.other_tables) {
        options.other_tables->target.table = "any";
        check_table_options(*options.other_tables, postgres);
    }
    if (postgres.max_connections == 0) postgres.max_connections = std::max(usual_connections, options.slots + 1);
    options.log = [log = std::move(options.log), mutex = std::make_shared<std::mutex>()](LogLevel level,
                                                                                         std::string_view message) {
        const std::scoped_lock lock(*mutex);
        if (log) log(level, message);
    };
    return options;
}

}  // namespace

void check_table_options(GatewayTable table, PostgresOptions postgres) {
    require(table.operators.empty() || (!table.target.create && table.target.new_fields != NewFields::add),
            "a gateway's table with operators cannot use `create` or `new_fields` \"add\"");
    require(table.file.delimiter.value_or(',').text.size() == 1, "a gateway's `delimiter` must be one byte");
    if (table.file.delimiter == Delimiter('\0')) table.file.delimiter.reset();
    check_file_options(table.file);
    for (const OperatorFactory& factory : table.operators) {
        const std::unique_ptr<Operator> sample = factory ? factory() : nullptr;
        require(sample && sample->partition_key().empty(), "a gateway's operators cannot have a partition key");
    }
    postgres.target = std::move(table.target);
    const pg::SinkState checked(std::move(postgres));
}

GatewayContext::GatewayContext(GatewayOptions given)
    : options(checked(std::move(given))),
      budget(std::make_shared<MemoryBudget>(options.max_queue_bytes)),
      cluster(std::make_shared<pg::Cluster>(options.postgres)),
      pool(pg::endpoint_of(options.postgres, options.log, stop.get_token()), options.postgres.max_connections) {
    if (!options.catalog) return;
    const std::string settings = fmt::format(R"({{"metrics_interval": {}, "interval": {}, "max_connections": {}}})",
                                             options.catalog->sample_interval.count(), options.interval.count(),
                                             options.postgres.max_connections);
    audit_log.emplace(*options.catalog, settings, options.log);
}

}  // namespace headrace
