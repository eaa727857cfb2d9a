#include "postgres/refresh/in_place_refresh.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "postgres/refresh/aftercare.hpp"
#include "postgres/schema/system_catalog.hpp"
#include "postgres/target/key.hpp"
#include "postgres/write/explain.hpp"

namespace headrace::pg {
namespace {

constexpr const char* refresh_stage = "pg_temp.headrace_input";
constexpr const char* unmatched_keys = "pg_temp.headrace_unmatched";
/// Even one row of a batch keeps all of it in memory.
constexpr std::size_t most_unsettled_bytes = std::size_t{4} << 20;
constexpr std::size_t refresh_part_cells = 65'536;

const TableColumn& number_column() {
    static const TableColumn column{.name = row_number_column,
                                    .type = {.codec = Codec::int8, .oid = 20, .base_name = "bigint"},
                                    .type_name = "bigint"};
    return column;
}

bool draws_from_sequence(const TableColumn& column) {
    return column.identity || column.default_sql.starts_with("nextval(");
}

std::shared_ptr<const Table> lock_for_refresh(SinkState& sink, Connection& connection, const TargetState& target) {
    sink.writer_lock().take(connection, target.sql_name, target.target, sink.attempt().can_restart);
    return describe_table(connection, target.sql_name, target.target.mode == LoadMode::sync);
}

std::shared_ptr<const Table> make_stage(Connection& connection, const Table& table) {
    connection.execute(fmt::format(
        "CREATE TEMP TABLE headrace_input ON COMMIT DROP AS SELECT *, 0::bigint AS {} FROM {} WITH NO DATA{}",
        row_number_column, table.sql_name, connection.is_mpp() ? " DISTRIBUTED RANDOMLY" : ""));
    const auto stage = std::make_shared<Table>(Table{
        .sql_name = refresh_stage, .bare_name = "headrace_input", .columns = table.columns, .mapper = table.mapper});
    for (TableColumn& column : stage->columns) column.not_null = false;
    if (connection.is_mpp()) stage->traits.sharding = Sharding::mpp;
    stage->traits.is_beside_citus = table.traits.is_beside_citus;
    return stage;
}

/// Whether the server gives a value back in the binary form in which the client would send it.
bool is_sent_back_alike(const ColumnType& type) {
    return type.codec != Codec::none && type.codec != Codec::hstore && type.members.empty();
}

}  // namespace

InPlaceRefresh::InPlaceRefresh(SinkState& sink, Connection& connection, const SlotContext& context,
                               const Session& session)
    : sink_(&sink),
      connection_(&connection),
      context_(&context),
      session_(session),
      target_(sink.target({})),
      table_(lock_for_refresh(sink, connection, target_)),
      stage_(make_stage(connection, *table_)),
      effects_(delete_effects(connection, *table_)),
      stage_context_(context),
      writer_(sink, connection, stage_context_, session, target_, stage_),
      origins_(sink.attempt().rejects_allowed) {
    stage_context_.reject = [this](Reject row) {
        rejected_.emplace(row.input, row.line);
        context_->reject(std::move(row));
    };
    for (const TableColumn& column : stage_->columns) {
        if (target_.target.mode != LoadMode::sync) give_default(column);
    }
}

/// A sequence is left for later, or each run would use up a value for every row.
void InPlaceRefresh::give_default(const TableColumn& column) {
    if (column.generated || column.default_sql.empty() || draws_from_sequence(column) ||
        !with_default_.insert(&column).second)
        return;
    writer_.pause();
    connection_->execute(fmt::format("ALTER TABLE {0} ALTER {1} SET DEFAULT {2}; UPDATE {0} SET {1} = DEFAULT",
                                     refresh_stage, quote_name(column.name), column.default_sql));
}

void InPlaceRefresh::begin(const Mapping& mapping) {
    std::vector<const TableColumn*> given;
    for (const Binding& binding : mapping.bindings) given.push_back(table_->find(binding.column->name));
    for (const TableColumn* column : choose_key(*table_, target_.target, given, effects_))
        key_.push_back(stage_->find(column->name));

    // Rows that are not staged must be told apart by their keys alone, and stay as they are whatever else happens.
    const TableTraits& traits = table_->traits;
    const LoadMode mode = target_.target.mode;
    const auto is_basic = [](const TableColumn* column) { return column->type.is_basic(); };
    if (key_.empty() || mode == LoadMode::replace_partitions || traits.sharding != Sharding::none || traits.opaque ||
        traits.has_heirs || effects_.cascades_to_itself || !std::ranges::all_of(key_, is_basic))
        return;
    std::vector<StoredRows::Field> fields;
    for (const TableColumn* column : key_) fields.push_back({.column = column});
    for (const TableColumn& column : stage_->columns) {
        if (column.generated || std::ranges::find(key_, &column) != key_.end()) continue;
        const std::optional<std::size_t> binding = mapping.binding_of(column.name);
        if (!binding && (mode == LoadMode::sync || draws_from_sequence(column))) continue;
        const bool is_binary = binding && mapping.schema[mapping.bindings[*binding].field].binary;
        fields.push_back({.column = &column, .as_text = !is_sent_back_alike(column.type) && !is_binary});
    }
    sink_->attempt().phase("reading the table");
    writer_.pause();
    if (!stored_.emplace(std::move(fields), key_.size()).read(*sink_, *connection_, *table_, target_.target))
        stored_.reset();
    sink_->attempt().phase({});
}

void InPlaceRefresh::note_columns(const Converted& rows) {
    for (const TableColumn& column : stage_->columns) {
        const std::optional<std::size_t> binding = rows.mapping->binding_of(column.name);
        std::size_t absent = binding ? 0 : rows.batch.size();
        if (binding) give_default(column);
        if (binding && rows.columns[*binding].layout().absent != nullptr) {
            for (std::size_t row = 0; row < rows.batch.size(); ++row)
                absent += rows.columns[*binding].is_absent(row) ? 1U : 0U;
        }
        if (absent > 0) left_out_.insert(&column);
        if (absent < rows.batch.size()) mentioned_.insert(&column);
    }
}

Converted InPlaceRefresh::numbered(Converted rows, Column numbers) {
    auto& [from, to] = numbered_mapping_;
    if (from != rows.mapping) {
        Mapping mapping = *(from = rows.mapping);
        mapping.bindings.push_back({.field = 0, .column = &number_column()});
        to = std::make_shared<const Mapping>(std::move(mapping));
    }
    rows.mapping = to;
    rows.cells.emplace_back(choose_encoder(Kind::int64, number_column().type)(numbers, {}));
    rows.columns.push_back(std::move(numbers));
    return rows;
}

void InPlaceRefresh::write(const Batch& batch) {
    const std::size_t step = std::max<std::size_t>(refresh_part_cells / batch.columns().size(), 1);
    for (std::size_t first = 0; first < batch.size(); first += step)
        write_part(batch.slice(first, std::min(step, batch.size() - first)));
}

void InPlaceRefresh::write_part(const Batch& batch) {
    Converted rows = writer_.convert(batch);
    if (!std::exchange(has_begun_, true)) begin(*rows.mapping);
    note_columns(rows);
    const std::size_t bytes = rows.bytes;
    if (stored_) {
        const std::vector<std::uint32_t> differing = stored_->differing(rows);
        if (differing.empty()) return;
        if (differing.size() < batch.size()) rows = writer_.convert(batch.take(differing));
    }
    unsettled_.push_back(rows.batch);
    Column numbers = origins_.add(rows);
    writer_.write(numbered(std::move(rows), std::move(numbers)));
    if ((unsettled_bytes_ += bytes) >= most_unsettled_bytes) flush();
}

void InPlaceRefresh::flush() {
    writer_.finish();
    if (!rejected_.empty() && keeps_rejected(target_.target, effects_)) keep_stored_versions();
    rejected_.clear();
    unsettled_.clear();
    unsettled_bytes_ = 0;
}

/// Stages just the keys of the rejected rows. A key that is itself bad can be no stored row's.
void InPlaceRefresh::keep_stored_versions() {
    const SlotContext silent{.reject = [](const Reject&) {}, .skip = [](std::uint64_t) {}};
    TableWriter writer(*sink_, *connection_, silent, session_, target_, stage_);
    for (const Batch& batch : unsettled_) {
        std::vector<std::uint32_t> bad;
        ColumnBuilder numbers(Kind::int64);
        for (std::uint32_t row = 0; row < batch.size(); ++row) {
            if (!rejected_.contains({batch.provenance().input, batch.line(row)})) continue;
            bad.push_back(row);
            numbers.append(std::int64_t{-1});
        }
        if (bad.empty()) continue;
        const Converted rows = writer.convert(batch.take(bad));
        Mapping mapping = *rows.mapping;
        mapping.bindings.clear();
        Converted keys{
            .mapping = {}, .batch = rows.batch, .columns = {}, .cells = {}, .refused = {}, .bytes = rows.bytes};
        for (const TableColumn* column : key_) {
            const std::size_t binding = rows.mapping->binding_of(column->name).value();
            mapping.bindings.push_back(rows.mapping->bindings[binding]);
            keys.columns.push_back(rows.columns[binding]);
            keys.cells.push_back(rows.cells[binding]);
        }
        keys.mapping = std::make_shared<const Mapping>(std::move(mapping));
        writer.write(numbered(std::move(keys), numbers.finish()));
    }
    writer.finish();
}

StagedRows InPlaceRefresh::staged_rows() {
    StagedRows rows{.table = table_.get(), .stage = refresh_stage, .is_numbered = true};
    std::vector<std::string> key;
    for (const TableColumn* column : key_) {
        rows.key.push_back(table_->find(column->name));
        key.push_back(quote_name(column->name));
    }
    for (const TableColumn& column : stage_->columns) {
        const bool is_reset =
            target_.target.mode != LoadMode::sync && !key_.empty() && !column.generated && !draws_from_sequence(column);
        if (!mentioned_.contains(&column) && !is_reset) continue;
        rows.columns.push_back(table_->find(column.name));
        if (draws_from_sequence(column) && left_out_.contains(&column))
            rows.left_to_sequence.insert(rows.columns.back());
    }
    std::vector<std::string> names;
    for (const TableColumn* column : key_) names.push_back(column->name);
    rows.has_distinct_keys = stored_ && stored_->has_distinct_keys() && is_bytewise(*table_, names);
    const bool keeps_given_keys =
        rows.has_distinct_keys && keeps_rejected(target_.target, effects_) && late_columns().empty();
    // These statistics need only tell the planner how many rows there are.
    connection_->defer("SET LOCAL default_statistics_target = 10");
    if (stored_ && (stored_->identical() > 0 || keeps_given_keys)) {
        rows.unmatched = unmatched_keys;
        connection_->defer(
            fmt::format("CREATE TEMP TABLE headrace_unmatched ON COMMIT DROP AS SELECT {} FROM {} WITH NO DATA",
                        fmt::join(key, ", "), refresh_stage));
        stored_->copy_keys(*connection_, unmatched_keys,
                           keeps_given_keys ? StoredRows::Keys::not_given : StoredRows::Keys::not_repeated);
        connection_->defer(fmt::format("ANALYZE {}", unmatched_keys));
    }
    key.emplace_back(row_number_column);
    connection_->execute(fmt::format("ANALYZE {} ({})", refresh_stage, fmt::join(key, ", ")));
    connection_->defer("SET LOCAL default_statistics_target TO DEFAULT");
    return rows;
}

/// Rows were passed over as identical before it was known that the input has these columns too, and so lack them.
std::vector<const TableColumn*> InPlaceRefresh::late_columns() const {
    std::vector<const TableColumn*> late;
    for (const TableColumn* column : mentioned_) {
        if (!stored_->compares(column) && !draws_from_sequence(*column)) late.push_back(table_->find(column->name));
    }
    return late;
}

std::uint64_t InPlaceRefresh::reset_late_columns(const StagedRows& rows) {
    const std::vector<const TableColumn*> late = late_columns();
    if (late.empty()) return 0;
    return connection_->execute_binary(ReconcileSql(rows).reset_unstaged(late, sync_condition(target_.target)), {});
}

void InPlaceRefresh::reject_staged(std::uint64_t number, const ServerError& error) {
    Reject reject = origins_.reject(number);
    reject.column = fmt::format("{}", fmt::join(constraint_columns(error, *table_), ", "));
    reject.error = error.reason();
    reject.sqlstate = error.sqlstate;
    if (error.sqlstate == "23505" && !error.constraint.empty() && effects_.is_noticed && !key_.empty())
        reject.remedy = "If two rows trade their values, the constraint must be DEFERRABLE.";
    context_->reject(std::move(reject));
}

void InPlaceRefresh::apply() {
    flush();
    sink_->check_min_rows();
    const bool deletes = unread_rows_ == 0 || !keeps_rejected(target_.target, effects_);
    if (const Log& log = connection_->endpoint().log; log && !deletes) {
        log(LogLevel::warning,
            fmt::format("no row is deleted, because {} of the input could not be read, so a stored row "
                        "that seems to be missing from the input may in fact be in it",
                        unread_rows_ == 1 ? "a row" : fmt::format("{} rows", unread_rows_)));
    }
    sink_->attempt().phase("writing the differences");
    const Reconciliation task{
        .rows = staged_rows(),
        .target = &target_.target,
        .effects = effects_,
        .numbers = origins_.size(),
        .deletes = deletes,
        .rejects_allowed = sink_->attempt().rejects_allowed,
        .reject = [this](std::uint64_t number, const ServerError& error) { reject_staged(number, error); }};
    const std::uint64_t identical = stored_ ? stored_->identical() : 0;
    const std::uint64_t reset = identical > 0 ? reset_late_columns(task.rows) : 0;
    stored_.reset();
    Reconciled done = reconcile(*connection_, task);
    done.counts += {.updated = reset, .unchanged = identical - std::min(identical, reset)};
    // A trigger that seems to drop a row may have put it into an heir.
    if (!table_->traits.has_heirs && !table_->traits.opaque) sink_->good_rows() -= done.skipped;
    sink_->check_min_rows();
    if (sink_->options().check_counts) sink_->options().check_counts(done.counts);
    context_->count(done.counts);
    context_->skip(done.skipped);
    advance_before_commit(*sink_, *connection_, *table_);
}

}  // namespace headrace::pg
