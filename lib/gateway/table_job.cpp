#include "gateway/table_job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "base/strings.hpp"
#include "formats/text/text_input.hpp"
#include "gateway/request_transaction.hpp"
#include "postgres/load/planning.hpp"
#include "postgres/sink/lent_connection.hpp"

namespace headrace {
namespace {

constexpr std::chrono::seconds describe_limit{10};

}  // namespace

/// Lets the graph draw on a table's queue. The job's handle keeps it alive, perhaps for longer than the queue. The
/// mutex keeps the handle's calls apart from detach().
class RequestSource final : public TransactionSource {
public:
    explicit RequestSource(TableJob& table) : table_(&table) {}

    [[nodiscard]] std::string name() const override { return "requests"; }

    std::optional<Transaction> next(const std::stop_token& stop) override {
        const std::optional<TableQueue::Opening> opening = table_->queue().open(stop);
        return opening ? std::optional(make_request_transaction(*table_, *opening)) : std::nullopt;
    }

    void apply_settings(const JobSettings& settings) override {
        const std::scoped_lock lock(mutex_);
        if (!last_) table_->queue().apply_settings(settings);
    }

    void describe(JobStatus& status) const override {
        const std::scoped_lock lock(mutex_);
        if (!last_) return table_->queue().describe(status);
        status.rows_received = last_->rows_received;
        status.bytes_loaded = last_->bytes_loaded;
    }

    /// Keeps the queue's last figures, and never touches it again. No run may be under way.
    void detach() {
        const std::scoped_lock lock(mutex_);
        table_->queue().describe(last_.emplace());
    }

private:
    TableJob* table_;
    mutable std::mutex mutex_;
    std::optional<JobStatus> last_;
};

TableJob::TableJob(GatewayContext& context, GatewayTable options, pg::TableName name)
    : context_(&context),
      options_(std::move(options)),
      name_(std::move(name)),
      label_(printable(name_.schema + '.' + name_.name, 300)),
      number_(++context.tables),
      queue_(context, options_),
      source_(std::make_shared<RequestSource>(*this)),
      graph_({.log = context.options.log}) {
    PostgresOptions postgres = context.options.postgres;
    postgres.target = options_.target;
    postgres.target.table = name_.schema + '.' + name_.name;
    sink_ = pg::sink_for_lent_connections(std::move(postgres), name_.sql, context.cluster);
    Stream rows = graph_.from_transactions(source_);
    for (const OperatorFactory& factory : options_.operators) rows = rows.then(factory);
    // A commit in doubt is looked into for as long as the server is away. Bad rows are counted by request.
    job_ = rows.to(sink_, {.parallel = context.options.slots,
                           .retry_count = std::numeric_limits<unsigned>::max(),
                           .max_errors = std::numeric_limits<std::uint64_t>::max(),
                           .commit_interval = context.options.interval});
    if (context.options.on_job) context.options.on_job(*job_);
}

TableJob::~TableJob() {  // NOLINT(bugprone-exception-escape): only out of memory
    run_.reset();
    source_->detach();
}

void TableJob::push(PendingPtr pending) {
    {
        const std::scoped_lock lock(running_);
        pushed_ = Clock::now();
        ++pushing_;
        if (!run_ && !context_->stop.stop_requested()) {
            run_ = graph_.start();
            ++context_->running_tables;
        }
    }
    // A request that is turned away is answered at once, and its sender may push the next.
    queue_.push(std::move(pending));
    --pushing_;
}

void TableJob::rest_if_idle_since(Clock::time_point then) {
    const std::scoped_lock lock(running_);
    if (!run_ || pushed_ > then || pushing_ > 0 || open_transactions_ > 0 || !queue_.is_idle()) return;
    run_.reset();
    --context_->running_tables;
}

std::uint64_t TableJob::next_sequence(std::size_t slot) {
    const std::scoped_lock lock(mutex_);
    return ++sequences_[slot];
}

std::shared_ptr<const RequestSchema> TableJob::request_schema(pg::Connection& connection,
                                                              const std::shared_ptr<const pg::Table>& table) {
    if (const std::scoped_lock lock(mutex_); request_schema_ && request_schema_->table() == table)
        return request_schema_;
    std::shared_ptr<const ColumnOrder> layout = read_layout(connection, name_.sql, options_);
    if (!layout)
        throw Error(Failure{.code = ErrorCode::destination, .message = "it has no columns", .sqlstate = "42P01"});
    queue_.note_traits(table->traits);
    const std::scoped_lock lock(mutex_);
    if (request_schema_ && *request_schema_->layout() != *layout)
        context_->options.log(LogLevel::info, fmt::format("{}: its columns have changed", label_));
    return request_schema_ = std::make_shared<const RequestSchema>(table, std::move(layout), options_);
}

void TableJob::look(pg::Connection& connection) {
    const Clock::time_point asked = Clock::now();
    queue_.saw(read_layout(connection, name_.sql, options_), asked);
}

void TableJob::check(pg::Connection& connection) {
    context_->cluster->open(connection);
    const Target& target = options_.target;
    const std::shared_ptr<const pg::Table> table =
        pg::describe_table(connection, name_.sql, !target.upsert_key.empty());
    queue_.note_traits(table->traits);
    for (const std::string& column : options_.exclude_columns) {
        if (table->find(column) == nullptr)
            throw Error(ErrorCode::input,
                        fmt::format("{}: `exclude_columns` names {}, which is no column", label_, in_quotes(column)));
    }
    const std::shared_ptr<const ColumnOrder> layout = read_layout(connection, name_.sql, options_);
    if (!layout) throw Error(ErrorCode::input, label_ + " has no columns");
    try {
        const RequestSchema request_schema(table, layout, options_);
        (void)request_schema.format_for(layout, dialect_of(options_.file));
    } catch (const Refused& refused) {
        throw Error(ErrorCode::input, label_ + ": " + refused.what());
    }
    if (target.upsert_key.empty()) return;
    std::vector<Field> keys;
    for (const std::string& key : target.upsert_key) keys.push_back({.name = key});
    const Target by_key{.upsert_key = target.upsert_key};
    pg::check_upsert(connection, pg::map_fields(Schema(std::move(keys), Match::by_name), table, by_key, {}), by_key);
}

TableInfo TableJob::describe() {
    const std::unique_lock turn(describing_, describe_limit);
    if (!turn) throw Error(ErrorCode::transient, label_ + " is locked");
    const pg::ConnectionPool::Lease lease = context_->pool.take();
    pg::Connection& connection = *lease;
    connection.set_limit(describe_limit);
    connection.defer("BEGIN ISOLATION LEVEL READ COMMITTED");
    pg::lock_table(connection, name_.sql);
    const std::shared_ptr<const pg::Table> table = pg::describe_table(connection, name_.sql, false);
    TableInfo info{.schema = name_.schema,
                   .name = name_.name,
                   .format = options_.file.format == Format::automatic ? Format::csv : options_.file.format,
                   .delimiter = dialect_of(options_.file).delimiter[0],
                   .on_conflict = options_.target.on_conflict,
                   .columns = read_columns(connection, name_.sql, options_)};
    for (TableInfo::Column& column : info.columns) {
        const pg::TableColumn* known = table->find(column.name);
        column.type = known->type_name;
        column.not_null = known->not_null;
        column.default_field = default_field(*known);
        column.key =
            std::ranges::any_of(options_.target.upsert_key, [&](const auto& key) { return table->find(key) == known; });
    }
    return info;
}

void TableJob::end() {
    if (const std::scoped_lock lock(running_); run_) run_->cancel();
    queue_.refuse(closing_receipt());
}

}  // namespace headrace
