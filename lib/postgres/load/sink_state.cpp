#include "postgres/load/sink_state.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <utility>

#include "base/require.hpp"
#include "base/strings.hpp"
#include "postgres/client/connect.hpp"
#include "postgres/encode/column_format.hpp"
#include "postgres/schema/sequences.hpp"
#include "postgres/schema/system_catalog.hpp"
#include "postgres/target/key.hpp"
#include "postgres/target/shaping.hpp"

namespace headrace::pg {
namespace {

constexpr std::size_t most_warnings = 2000;
/// A cluster's own names for its nodes may lead nowhere from here.
constexpr std::chrono::seconds node_limit{3};

void check(const Target& target) {
    require(!trim(target.table).empty() && is_storable(target.table), "`target` must name a table");
    const bool takes_primary_key = target.on_conflict == OnConflict::skip || !target.newest_by.empty();
    require(target.on_conflict == OnConflict::replace || !target.upsert_key.empty() || takes_primary_key,
            "`on_conflict` needs an `upsert_key`");
    require(target.newest_by.empty() || target.on_conflict == OnConflict::replace ||
                target.on_conflict == OnConflict::merge,
            "`newest_by` goes only with the `on_conflict` policies replace and merge");
    require(target.mode == LoadMode::append || (target.on_conflict == OnConflict::replace && target.newest_by.empty()),
            "a replace or a sync takes each key once, so it goes with neither `on_conflict` nor `newest_by`");
    require(target.sync_where.empty() || target.mode == LoadMode::sync, "`sync_where` needs `sync`");
    require(is_storable(target.sync_where), "`sync_where` is not UTF-8 text");
    require(target.create || target.new_fields == NewFields::add || target.column_type.empty(),
            "`column_type` needs `create`, or `new_fields` \"add\"");
    require(is_storable(target.where), "`where` is not UTF-8 text");
    for (const auto& [column, sql] : target.set) {
        require(!column.empty() && column != target.file_column && !trim(sql).empty() && is_storable(sql),
                "`set` needs a column other than the `file_column`, and an SQL expression in UTF-8");
    }
    for (const auto& [column, format] : target.column_format) ValueFormat().overrule(format);
}

/// To the server, +02 and UTC+2 are two hours west of Greenwich, which is not what people mean by them.
std::string zone_setting(const std::string& zone) {
    const std::string lower = ascii_lower(zone);
    const std::string offset = lower.starts_with("utc") || lower.starts_with("gmt") ? zone.substr(3) : zone;
    if (offset.size() < 2 || (offset[0] != '+' && offset[0] != '-' && !is_digit(offset[0]))) return quote_literal(zone);
    const bool plain = offset == zone && !is_digit(offset[0]) &&
                       (zone.size() <= 3 || (zone.size() == 6 && zone[3] == ':')) &&
                       zone.find_first_not_of("0123456789:", 1) == std::string::npos;
    require(plain,
            fmt::format(
                "`timezone` {} could mean east or west; write an offset such as +02:00, or a name such as Europe/Paris",
                in_quotes(zone)));
    return fmt::format("INTERVAL '{}{}' HOUR TO MINUTE", zone, zone.size() <= 3 ? ":00" : "");
}

std::string begin_sql(const PostgresOptions& options) {
    // A later snapshot must see the catalog as it is under the lock.
    std::string sql = "BEGIN ISOLATION LEVEL READ COMMITTED";
    // Without this, a NULL in an array would be stored as the word.
    sql += "; SET LOCAL array_nulls = on";
    // Otherwise a crash could lose rows that were reported as committed.
    sql +=
        "; SELECT pg_catalog.set_config('synchronous_commit', 'local', true) "
        "WHERE pg_catalog.current_setting('synchronous_commit') = 'off'";
    if (!options.timezone.empty()) sql += "; SET LOCAL TIME ZONE " + zone_setting(options.timezone);
    if (options.date_order != DateOrder::unknown) {
        sql += fmt::format("; SET LOCAL DateStyle = {}", options.date_order == DateOrder::dmy
                                                             ? "DMY"
                                                             : (options.date_order == DateOrder::mdy ? "MDY" : "YMD"));
    }
    return sql;
}

}  // namespace

Endpoint endpoint_of(const PostgresOptions& options, Log log, std::stop_token stop) {
    return {.db = options.db,
            .timeout = options.timeout,
            .trace_level = options.trace_level,
            .log = std::move(log),
            .stop = std::move(stop)};
}

void refuse_missing_table(const std::string& sql_name) {
    throw Error(
        Failure{.code = ErrorCode::destination,
                .message = fmt::format("the table {} does not exist; `create` would make it", printable(sql_name, 300)),
                .sqlstate = "42P01"});
}

SinkState::SinkState(PostgresOptions options, std::shared_ptr<Cluster> cluster)
    : options_(std::move(options)),
      cluster_(cluster ? std::move(cluster) : std::make_shared<Cluster>(options_)),
      begin_sql_(begin_sql(options_)),
      number_(static_cast<std::int32_t>(std::random_device()() >> 1U)) {
    check_conninfo(options_.db);
    if (!options_.changes || !options_.target.table.empty()) add_target(options_.target);
    require(options_.target.mode == LoadMode::append || !options_.changes, "a replace or a sync cannot take `changes`");
    require(options_.trace_level >= 0 && options_.trace_level <= 9, "`trace_level` must be from 0 to 9");
    require(options_.timeout.count() >= 0, "`timeout` cannot be negative");
}

void SinkState::note_commit() {
    if (attempt_.way == Way::shadow) return;
    has_committed_ = true;
    InitState pending = InitState::pending;
    init_.compare_exchange_strong(pending, InitState::committed);
}

void SinkState::check_early_commit() const {
    require(options_.target.mode == LoadMode::append,
            "a replace or a sync commits once, at the end of its input, so it cannot go with `commit_every`, "
            "`commit_interval` or a source that commits as it goes");
    require(options_.min_rows.value_or(0) == 0, "`min_rows` needs a load that commits once, at the end of its input");
}

void SinkState::check_min_rows() const {
    const std::uint64_t least = options_.min_rows.value_or(options_.target.mode == LoadMode::append ? 0 : 1);
    const std::uint64_t rows = good_rows_;
    if (rows >= least) return;
    if (!options_.min_rows)
        throw Error(ErrorCode::input, "the input has no row that can be loaded, so the table stays as it is",
                    "If that is as it should be, give `min_rows` 0.");
    throw Error(ErrorCode::input, fmt::format("the input has {} row{} that can be loaded, and `min_rows` asks for {}",
                                              rows, rows == 1 ? "" : "s", least));
}

void SinkState::add_target(Target target) {
    check(target);
    require(!options_.changes || (target.set.empty() && target.where.empty() && target.file_column.empty() &&
                                  target.new_fields != NewFields::add),
            "`changes` cannot go with `set`, `where`, `file_column` or `new_fields` \"add\"");
    const std::scoped_lock lock(mutex_);
    require(targets_.empty() || (target.mode == LoadMode::append && options_.target.mode == LoadMode::append),
            "a table that is replaced or synced must be its sink's only target");
    const std::string name = target.table;
    require(targets_.try_emplace(name, TargetState{.target = std::move(target)}).second,
            in_quotes(name) + " is a target already");
}

std::vector<std::string> SinkState::target_names() const {
    const std::scoped_lock lock(mutex_);
    std::vector<std::string> names;
    for (const auto& [name, state] : targets_)
        names.insert(name == options_.target.table ? names.begin() : names.end(), name);
    return names;
}

TargetState SinkState::target(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    if (options_.changes && !name.empty() && !targets_.contains(name)) {
        check({.table = name});
        targets_[name].target.table = name;
    }
    const auto known = targets_.find(name.empty() ? options_.target.table : name);
    if (known == targets_.end())
        throw Error(ErrorCode::usage, fmt::format("rows came for {}, which is not a target", in_quotes(name)),
                    "Add it with add_target().");
    return known->second;
}

void SinkState::update(const TargetState& state) {
    const std::scoped_lock lock(mutex_);
    targets_[state.target.table] = state;
}

std::unique_ptr<Connection> SinkState::take_connection(std::chrono::milliseconds limit) {
    std::unique_lock lock(mutex_);
    std::unique_ptr<Connection> spare = std::move(spare_);
    lock.unlock();
    if (!spare) return std::make_unique<Connection>(attempt_.endpoint, limit);
    spare->set_limit(limit);
    return spare;
}

void SinkState::connect_early(std::size_t slots) {
    const std::scoped_lock lock(mutex_);
    for (std::size_t slot = 1; slot < slots && attempt_.hosts.empty(); ++slot) {
        early_[slot] = std::async(std::launch::async, [endpoint = attempt_.endpoint] {
            return std::make_unique<Connection>(endpoint, extra_slot_limit);
        });
    }
}

std::future<std::unique_ptr<Connection>> SinkState::take_early(std::size_t slot) {
    const std::scoped_lock lock(mutex_);
    auto early = early_.extract(slot);
    return early ? std::move(early.mapped()) : std::future<std::unique_ptr<Connection>>();
}

std::unique_ptr<Connection> SinkState::connect_slot(std::size_t slot, std::chrono::milliseconds limit) {
    Endpoint endpoint = attempt_.endpoint;
    if (!attempt_.hosts.empty()) endpoint.host = attempt_.hosts[slot % attempt_.hosts.size()];
    if (std::future<std::unique_ptr<Connection>> early = take_early(slot); early.valid()) {
        // It may have been ended as idle while the first slot waited.
        if (std::unique_ptr<Connection> connection = early.get(); connection->is_quiet()) return connection;
    }
    if (endpoint.host.empty()) return take_connection(limit);
    const bool is_named = !options_.hosts.empty();
    try {
        return with_errors([&] {
            auto connection = std::make_unique<Connection>(endpoint, is_named ? limit : node_limit);
            connection->set_limit(limit);
            if (!is_named) check_citus_node(*connection, target({}).sql_name);
            end_orphans(*connection);
            return connection;
        });
    } catch (const Error& error) {
        if (is_named || error.code() == ErrorCode::cancelled) throw;
        warn_once(endpoint.host, fmt::format("the rows meant for the node {} go through the coordinator: {}",
                                             printable(endpoint.host, 300), error.failure().message));
    }
    return take_connection(limit);
}

void SinkState::give_back(std::unique_ptr<Connection> connection) {
    const std::scoped_lock lock(mutex_);
    if (!spare_ && connection->endpoint().host.empty()) spare_ = std::move(connection);
}

void SinkState::drop_spare() {
    const std::scoped_lock lock(mutex_);
    spare_.reset();
    early_.clear();
}

void SinkState::add_orphan(OrphanTransaction orphan) {
    const std::scoped_lock lock(mutex_);
    orphans_.push_back(std::move(orphan));
}

void SinkState::end_orphans(Connection& connection) {
    std::unique_lock lock(mutex_);
    std::vector<OrphanTransaction> orphans = orphans_;
    lock.unlock();
    std::erase_if(orphans, [&](const OrphanTransaction& orphan) { return orphan.host != connection.endpoint().host; });
    for (const OrphanTransaction& orphan : orphans) {
        try {
            connection.query(fmt::format("SELECT pg_catalog.pg_terminate_backend(pid) {}", OrphanTransaction::from_sql),
                             {orphan.pid, orphan.started});
        } catch (const ServerError& error) {
            if (error.sqlstate != "42501") throw;  // It will end by itself, only later.
        }
    }
    lock.lock();
    for (const OrphanTransaction& ended : orphans) std::erase(orphans_, ended);
}

void SinkState::share_settings(Connection& connection) {
    connection.defer(begin_sql_);
    const Record row =
        connection
            .query(
                "SELECT pg_catalog.current_setting('TimeZone'), pg_catalog.current_setting('DateStyle'), "
                "pg_catalog.current_setting('IntervalStyle')")
            .at(0);
    connection.execute("ROLLBACK");
    attempt_.shared_settings =
        fmt::format("SET LOCAL TimeZone = {}; SET LOCAL DateStyle = {}; SET LOCAL IntervalStyle = {}",
                    quote_literal(row.text(0)), quote_literal(row.text(1)), quote_literal(row.text(2)));
}

void SinkState::begin(Connection& connection) const {
    connection.defer(begin_sql_);
    if (!connection.endpoint().host.empty()) connection.defer(attempt_.shared_settings);
    // A slot that has finished waits for the others.
    if (connection.server_version() >= 90600) connection.defer("SET LOCAL idle_in_transaction_session_timeout = 0");
    if (!connection.is_mpp()) return;
    // An automatic ANALYZE would hold its lock until the commit, and the next slot's would wait for ever.
    connection.defer("SET LOCAL gp_autostats_mode = none");
    connection.defer(segment_settings_sql(!options_.timezone.empty(), options_.date_order != DateOrder::unknown));
}

std::shared_ptr<const ZoneTable> SinkState::zone(const std::string& name,
                                                 const std::function<Connection&()>& free_connection) {
    std::unique_lock lock(mutex_);
    if (const auto known = zones_.find(name); known != zones_.end()) return known->second;
    lock.unlock();
    const bool utc = name == "UTC" || name == "Etc/UTC" || name == "GMT";
    const auto table = utc ? std::make_shared<const ZoneTable>() : std::make_shared<const ZoneTable>(free_connection());
    lock.lock();
    return zones_[name] = table;
}

std::optional<std::string> SinkState::constant(const std::string& key,
                                               const std::function<std::optional<std::string>()>& evaluate) {
    if (const std::scoped_lock lock(mutex_); constants_.contains(key)) return constants_[key];
    std::optional<std::string> value = evaluate();
    const std::scoped_lock lock(mutex_);
    return constants_.try_emplace(key, std::move(value)).first->second;
}

Mapping SinkState::map(const Schema& schema, std::shared_ptr<const Table> table, const TargetState& state) {
    using enum MappingRules::LeftOver;
    const Schema shaped = options_.changes ? schema : shaped_schema(schema, state.target, table.get());
    Mapping mapping = map_fields(shaped, std::move(table), state.target,
                                 {.order = state.column_order,
                                  .doubts = options_.changes ? Doubts::accepted : state.doubts,
                                  .left_over = state.guessed_types ? refused_after_create : ignored});
    if (!options_.changes && state.target.new_fields == NewFields::automatic) refuse_lost_columns(mapping, state);
    note_mapping(mapping, state);
    return mapping;
}

/// A run that lasts may meet a column that has been dropped or renamed. Its field would be ignored from then on.
void SinkState::refuse_lost_columns(const Mapping& mapping, const TargetState& state) {
    const std::scoped_lock lock(mutex_);
    std::map<std::string, std::string>& columns = columns_by_field_[state.sql_name];
    for (const std::size_t field : mapping.ignored) {
        const auto earlier = columns.find(mapping.schema[field].name);
        if (earlier == columns.end() || mapping.table->find(earlier->second) != nullptr) continue;
        throw Error(ErrorCode::destination,
                    fmt::format("the column {} has gone from {} during the run, so the field {} would be lost",
                                in_quotes(earlier->second), state.sql_name, in_quotes(earlier->first)),
                    "Run again with `rename` if the column has another name, or with `skip` if it is not needed.");
    }
    for (const auto& [field, column] : mapping.bindings) columns.try_emplace(mapping.schema[field].name, column->name);
}

void SinkState::note_mapping(const Mapping& mapping, const TargetState& state) {
    for (const std::string& warning : mapping.warnings) warn_once(state.sql_name + warning, warning);
    for (const auto& [index, column] : mapping.bindings) {
        const Field& field = mapping.schema[index];
        const Codec codec = column->type.codec;
        if (field.type.kind == Kind::timestamptz && field.zone.empty() && options_.timezone.empty() &&
            (codec == Codec::timestamp || codec == Codec::date || codec == Codec::time)) {
            const std::string warning = fmt::format(
                "the column {} has no time zone, so it gets the times in UTC; use `timezone` to store them in another "
                "zone",
                in_quotes(column->name));
            warn_once(state.sql_name + warning, warning);
        }
        if (field.spelling.sampled && !column->type.is(Codec::text)) {
            const ValueFormat format =
                value_format_of(field, mapping.schema.match(), column->name, state.target, options_);
            for (Decision& decision : decisions_of(format, field.spelling, column->type))
                attempt_.decided(std::move(decision));
        }
        if (!has_sequence(*column)) continue;
        const std::scoped_lock lock(mutex_);
        std::pair serial(state.sql_name, *column);
        if (std::ranges::find(loaded_serials_, serial) == loaded_serials_.end())
            loaded_serials_.push_back(std::move(serial));
    }
}

std::vector<std::pair<std::string, TableColumn>> SinkState::loaded_serials() const {
    const std::scoped_lock lock(mutex_);
    return loaded_serials_;
}

void SinkState::warn_once(const std::string& subject, const std::string& warning) {
    std::unique_lock lock(mutex_);
    const bool is_new = warned_.size() < most_warnings && warned_.insert(subject).second;
    lock.unlock();
    if (is_new && attempt_.endpoint.log) attempt_.endpoint.log(LogLevel::warning, warning);
}

}  // namespace headrace::pg
