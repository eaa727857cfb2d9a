#include "gateway/table_job.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"
#include "formats/text/text_input.hpp"
#include "gateway/reading/request_reader.hpp"
#include "postgres/load/planning.hpp"

namespace headrace {
namespace {

constexpr std::chrono::seconds describe_limit{10};

}  // namespace

TableJob::TableJob(GatewayContext& context, GatewayTable options, pg::TableName name)
    : RequestJob(context, std::move(options), name.schema + '.' + name.name, name.sql, ++context.tables),
      name_(std::move(name)),
      ddl_(name_.sql, this->options().target, context.options.log) {
    if (context.options.on_job) context.options.on_job(job());
}

void TableJob::prepare(detail::LentConnection& lent, const TableQueue::Opening& opening) {
    if (!opening.after_rest) return queue().about_to_lock();
    // A lock that is had at once shows that any change to the table came before the requests did.
    lent.before_waiting = [this, connection = lent.connection] {
        look(*connection);
        queue().about_to_lock();
    };
}

std::unique_ptr<RequestRows> TableJob::take(detail::LentConnection& lent, std::vector<RequestResult>& requests) {
    std::shared_ptr<const RequestSchema> schema = request_schema(*lent.connection, lent.table);
    requests = results_for(queue().take(schema->layout()));
    return std::make_unique<RequestReader>(requests, std::move(schema), options(), context().options);
}

bool TableJob::make_tables_fit(pg::Connection& connection, std::vector<RequestResult>& requests, bool lacks_table) {
    for (RequestResult& request : requests) {
        try {
            if (request.has_drifted && !request.settled) ddl_.alter(connection, *request.pending);
        } catch (const Refused& refused) {
            request.settled = refused.receipt;
        }
    }
    if (!lacks_table || !options().target.create) return false;
    const PendingPtr first = queue().find([&](const Pending& each) { return has_names(each, options()); });
    if (!first) return false;
    try {
        ddl_.create(connection, schema_of(*first, options(), context().options));
    } catch (const Refused& refused) {
        queue().refuse(refused.receipt, [&](const Pending& each) { return &each == first.get(); });
    }
    return true;
}

std::shared_ptr<const RequestSchema> TableJob::request_schema(pg::Connection& connection,
                                                              const std::shared_ptr<const pg::Table>& table) {
    if (const std::scoped_lock lock(mutex_); request_schema_ && request_schema_->table() == table)
        return request_schema_;
    std::shared_ptr<const ColumnOrder> layout = read_layout(connection, name_.sql, options());
    if (!layout)
        throw Error(Failure{.code = ErrorCode::destination, .message = "it has no columns", .sqlstate = "42P01"});
    queue().note_traits(table->traits);
    const std::scoped_lock lock(mutex_);
    if (request_schema_ && *request_schema_->layout() != *layout)
        context().options.log(LogLevel::info, fmt::format("{}: its columns have changed", label()));
    return request_schema_ = std::make_shared<const RequestSchema>(table, std::move(layout), options());
}

void TableJob::look(pg::Connection& connection) {
    const Clock::time_point asked = Clock::now();
    queue().saw(read_layout(connection, name_.sql, options()), asked);
}

void TableJob::check(pg::Connection& connection) {
    context().cluster->open(connection);
    const Target& target = options().target;
    const std::shared_ptr<const pg::Table> table =
        pg::describe_table(connection, name_.sql, !target.upsert_key.empty());
    queue().note_traits(table->traits);
    for (const std::string& column : options().exclude_columns) {
        if (table->find(column) == nullptr)
            throw Error(ErrorCode::input,
                        fmt::format("{}: `exclude_columns` names {}, which is not a column of the table", label(),
                                    in_quotes(column)));
    }
    const std::shared_ptr<const ColumnOrder> layout = read_layout(connection, name_.sql, options());
    if (!layout) throw Error(ErrorCode::input, label() + " has no columns");
    try {
        const RequestSchema request_schema(table, layout, options());
        (void)request_schema.format_for(layout, dialect_of(options().file));
    } catch (const Refused& refused) {
        throw Error(ErrorCode::input, label() + ": " + refused.what());
    }
    if (target.upsert_key.empty()) return;
    std::vector<Field> keys;
    for (const std::string& key : target.upsert_key) keys.push_back({.name = key});
    const Target by_key{.upsert_key = target.upsert_key};
    pg::check_upsert(connection, pg::map_fields(Schema(std::move(keys), Match::by_name), table, by_key, {}), by_key);
}

TableInfo TableJob::describe() {
    const std::unique_lock turn(describing_, describe_limit);
    if (!turn) throw Error(ErrorCode::transient, label() + " is locked");
    const pg::ConnectionPool::Lease lease = context().pool.take();
    pg::Connection& connection = *lease;
    connection.set_limit(describe_limit);
    connection.defer("BEGIN ISOLATION LEVEL READ COMMITTED");
    pg::lock_table(connection, name_.sql);
    const std::shared_ptr<const pg::Table> table = pg::describe_table(connection, name_.sql, false);
    TableInfo info{.schema = name_.schema,
                   .name = name_.name,
                   .format = options().file.format == Format::automatic ? Format::csv : options().file.format,
                   .delimiter = dialect_of(options().file).delimiter[0],
                   .on_conflict = options().target.on_conflict,
                   .columns = read_columns(connection, name_.sql, options())};
    for (TableInfo::Column& column : info.columns) {
        const pg::TableColumn* known = table->find(column.name);
        column.type = known->type_name;
        column.not_null = known->not_null;
        column.default_field = default_field(*known);
        column.key = std::ranges::any_of(options().target.upsert_key,
                                         [&](const auto& key) { return table->find(key) == known; });
    }
    return info;
}

}  // namespace headrace
