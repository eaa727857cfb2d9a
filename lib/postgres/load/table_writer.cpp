#include "postgres/load/table_writer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "data/batch/cells.hpp"
#include "postgres/client/citus_settings.hpp"
#include "postgres/load/planning.hpp"
#include "postgres/mpp/pull_statement.hpp"
#include "postgres/target/key.hpp"
#include "postgres/target/shaping.hpp"
#include "postgres/write/copy_statement.hpp"
#include "postgres/write/insert_statement.hpp"
#include "postgres/write/text_rows_last.hpp"

namespace headrace::pg {
namespace {

constexpr std::size_t copy_chunk_bytes = std::size_t{4} << 20;
/// Rows must be kept until their statement has passed, so with rejects allowed even this one has to end.
constexpr std::size_t unbroken_chunk_bytes = std::size_t{32} << 20;
/// An INSERT blocks its lane, so it must be short enough for the queue before it to bridge.
constexpr std::size_t insert_chunk_bytes = std::size_t{768} << 10;
/// On a cluster each statement starts processes on every segment, and an upsert may read the whole table.
constexpr std::size_t cluster_chunk_bytes = std::size_t{16} << 20;
constexpr std::size_t prechecked_bytes = std::size_t{2} << 20;
constexpr std::size_t part_cells = 131'072;
constexpr std::size_t most_converters = 8;
constexpr int first_with_lz4 = 140000;

/// Whether the server is likely to compress some value, which it does in a row of about 2,000 bytes.
bool has_long_text(const Converted& rows) {
    constexpr std::uint32_t long_bytes = 1000;
    if (rows.bytes < rows.batch.size() * (long_bytes / 4)) return false;
    for (std::size_t i = 0; i < rows.columns.size(); ++i) {
        const Column& column = rows.columns[i];
        if (!holds_bytes(column.type()) || (rows.cells[i] && rows.cells[i]->width > 0)) continue;
        const std::uint32_t* starts = column.layout().starts;
        const std::uint32_t* ends = column.layout().ends;
        std::uint32_t found = 0;
        for (std::size_t row = 0; row < column.size(); ++row)
            found |= std::uint32_t{ends[row] - starts[row] > long_bytes};
        if (found != 0) return true;
    }
    return false;
}

}  // namespace

TableWriter::TableWriter(SinkState& sink, Connection& connection, const SlotContext& context, Session session,
                         TargetState target, std::shared_ptr<const Table> table)
    : sink_(&sink),
      connection_(&connection),
      context_(&context),
      session_(std::move(session)),
      target_(std::move(target)),
      table_(std::move(table)),
      added_(sink.drift().added_to(target_.sql_name)),
      is_shaped_(shapes(target_.target) && !sink.options().changes),
      inserting_(table_->traits.needs_insert || upserts(target_.target)),
      reading_{.day_month = day_month(sink.options().date_order), .zone = [this]() -> const ZoneTable& {
                   if (!zone_) {
                       zone_ = sink_->zone(session_.zone, [this]() -> Connection& {
                           sender_->pause();
                           return *connection_;
                       });
                   }
                   return *zone_;
               }} {
    const TableTraits& traits = table_->traits;
    if (traits.is_beside_citus) share_settings_with_workers(connection);
    const bool rejects_allowed = sink.attempt().rejects_allowed;
    const bool refers_to_itself = !traits.self_references.empty();
    // Triggers and foreign keys that look at the end of a statement must see what they would after one COPY.
    unbroken_ = !inserting_ && (refers_to_itself || traits.has_after_triggers);
    std::size_t chunk_bytes = unbroken_ ? unbroken_chunk_bytes : copy_chunk_bytes;
    const std::shared_ptr<SegmentListener> listener = sink.cluster().listener(connection);
    const auto carrier = [&](bool may_pull, bool logs_errors) -> std::unique_ptr<Statement> {
        if (listener && may_pull) return std::make_unique<PullStatement>(connection, listener, context, logs_errors);
        using enum CopyStatement::Order;
        const bool may_regroup = sink.attempt().regroups && traits.sharding == Sharding::none &&
                                 !order_matters(sink, *table_, target_.target);
        if (may_regroup && !unbroken_) return text_rows_last(std::make_unique<CopyStatement>(connection, any));
        return std::make_unique<CopyStatement>(connection, unbroken_ ? unbroken : kept);
    };
    const InsertStatement::Setup setup{.target = &target_.target,
                                       .context = &context,
                                       .utf8_server = session_.utf8,
                                       .looks_up = !sink.attempt().independent && !sink.options().changes};
    if (connection.is_mpp() && upserts(target_.target)) {
        statement_ = std::make_unique<InsertStatement>(connection, setup, carrier(true, false));
        chunk_bytes = cluster_chunk_bytes;
    } else if (inserting_) {
        statement_ = std::make_unique<InsertStatement>(connection, setup);
        chunk_bytes = insert_chunk_bytes;
    } else {
        // Rows that a trigger drops could not be told from rows that were lost on the way.
        pulling_ = listener && !traits.has_triggers && !refers_to_itself;
        statement_ = carrier(pulling_, rejects_allowed);
        if (pulling_) chunk_bytes = cluster_chunk_bytes;
    }

    const bool must_find_rows = inserting_ || rejects_allowed;
    if (refers_to_itself && must_find_rows) {
        sender_ = parents_first_sender(*statement_, context, connection);
    } else if (must_find_rows || (traits.has_late_checks && !unbroken_)) {
        sender_ = savepoint_sender(*statement_, context, connection, chunk_bytes, key_precheck());
    } else {
        sender_ = streaming_sender(*statement_, context, unbroken_);
    }
    if (must_find_rows) precheck_.emplace(connection, [this] { sender_->pause(); });
}

std::unique_ptr<KeyPrecheck> TableWriter::key_precheck() const {
    if (!sink_->attempt().rejects_allowed || sink_->options().changes || !session_.utf8 ||
        !stores_rows_as_sent(*connection_, *table_))
        return {};
    // A missing parent shows only when its whole chunk has been stored, and the server's own check costs far more.
    const bool starts_awake = table_->traits.has_foreign_keys && !sink_->attempt().independent;
    return std::make_unique<KeyPrecheck>(*connection_,
                                         KeyPrecheck::Setup{.table = table_.get(),
                                                            .target = &target_.target,
                                                            .checks_at_once = sink_->target_names().size() == 1,
                                                            .starts_awake = starts_awake});
}

TableWriter::Plan& TableWriter::plan_for(const Schema& schema) {
    const auto known = std::ranges::find_if(
        plans_, [&](const Plan& plan) { return plan.given == schema || plan.converter.mapping().schema == schema; });
    if (known != plans_.end()) return *known;
    if (plans_.size() == most_converters) plans_.erase(plans_.begin());
    plans_.push_back({.given = schema,
                      .converter = Converter(sink_->map(schema, table_, target_), target_.target, sink_->options(),
                                             !unbroken_ && !pulling_)});
    const Converter& made = plans_.back().converter;
    std::string_view way = inserting_ ? "INSERT" : (made.encodes_all() ? "binary COPY" : "text COPY");
    if (pulling_) way = "segment pull";
    if (made.passes_through()) way = "binary COPY of the source's own bytes";
    if (made.passes_through() && (inserting_ || !made.encodes_all()))
        throw Error(ErrorCode::transient, "the table changed after the load was planned");
    connection_->endpoint().trace(1,
                                  fmt::format("stream {}: {} into {} ({})", context_->index + 1, way, table_->sql_name,
                                              column_names(made.mapping(), all_columns(made.mapping()))));
    return plans_.back();
}

bool TableWriter::has_drifted(const Batch& batch) {
    if (target_.target.new_fields != NewFields::add) return false;
    const Mapping& mapping = converter_for(batch.schema()).mapping();
    const bool has_fields = sink_->drift().note_fields(mapping, target_.sql_name, target_.target);
    // The types of a new table are guesses, which are widened by other rules.
    return (!target_.guessed_types &&
            sink_->drift().note_values(batch, mapping, target_.sql_name, target_.target, sink_->options())) ||
           has_fields;
}

Batch TableWriter::shaped(const Batch& batch, const std::function<void()>& on_reject) {
    if (!is_shaped_ || batch.size() == 0) return batch;
    Plan& plan = plan_for(batch.schema());
    try {
        if (!plan.shaper)
            plan.shaper =
                std::make_unique<Shaper>(*sink_, *connection_, plan.converter.mapping(), target_, [this] { pause(); });
    } catch (const Error& error) {
        if (error.code() != ErrorCode::input) throw;
        Failure failure = error.failure();
        failure.message.insert(0, batch.provenance().input + ": ");
        throw Error(std::move(failure));
    }
    Shaper::Shaped rows = plan.shaper->shape(batch, reading_);
    for (Reject& reject : rows.rejects) {
        if (on_reject) on_reject();
        context_->reject(std::move(reject));
    }
    sink_->good_rows() -= rows.skipped;
    context_->skip(rows.skipped);
    return std::move(rows.batch);
}

Batch TableWriter::examine(const Batch& batch) {
    std::map<std::uint32_t, Reject> refused =
        sink_->widening().examine(batch, converter_for(batch.schema()).mapping(), target_.sql_name, target_.target,
                                  sink_->options(), target_.guessed_types ? nullptr : &added_);
    if (refused.empty()) return batch;
    std::vector<std::uint32_t> good;
    for (std::uint32_t row = 0; row < batch.size(); ++row) {
        if (!refused.contains(row)) good.push_back(row);
    }
    for (auto& [row, reject] : refused) context_->reject(std::move(reject));
    return batch.take(good);
}

Converted TableWriter::convert(const Batch& batch) {
    return converter_for(batch.schema()).convert(batch, reading_, false);
}

void TableWriter::write(const Batch& batch) {
    if (batch.size() == 0) return;
    // A large batch is converted a part at a time, so that the work stays in the cache.
    const std::size_t step = std::max<std::size_t>(part_cells / batch.columns().size(), 1);
    if (batch.size() <= step) return write_part(batch);
    for (std::size_t first = 0; first < batch.size(); first += step / 4 + 1)
        write_part(batch.slice(first, std::min(step / 4 + 1, batch.size() - first)));
}

void TableWriter::write_part(const Batch& batch) {
    const Clock::time_point started = Clock::now();
    Converted converted = converter_for(batch.schema()).convert(batch, reading_, !inserting_);
    context_->encoded(Clock::now() - started);
    write(std::move(converted));
}

void TableWriter::write(Converted converted) {
    if (held_.empty() && !(precheck_ && precheck_->wants(converted))) return send(std::move(converted));
    for (const std::optional<Cells>& cells : converted.cells)
        held_bytes_ += cells ? cells->unsure.size() * sizeof(Reject) : 0;
    held_bytes_ += held_.emplace_back(std::move(converted)).bytes;
    if (held_bytes_ >= prechecked_bytes) precheck_held();
}

void TableWriter::precheck_held() {
    if (held_.empty()) return;
    std::vector<Converted> batches = std::exchange(held_, {});
    held_bytes_ = 0;
    precheck_->apply(batches);
    for (Converted& converted : batches) send(std::move(converted));
}

void TableWriter::pause() {
    precheck_held();
    sender_->pause();
}

void TableWriter::finish() {
    precheck_held();
    sender_->finish();
}

/// The server's usual method takes several times as long as all else that it does with a long value. A column's own
/// setting comes first, and so does a default that someone has chosen.
void TableWriter::prefer_fast_compression() {
    has_long_rows_ = true;
    // Asking ends the statement.
    if (connection_->server_version() < first_with_lz4 || table_->traits.sharding != Sharding::none ||
        (unbroken_ && has_sent_))
        return;
    sender_->pause();
    connection_->defer(R"(
        SELECT pg_catalog.set_config(name, 'lz4', true) FROM pg_catalog.pg_settings
        WHERE name = 'default_toast_compression' AND source = 'default' AND 'lz4' = ANY(enumvals))");
}

void TableWriter::send(Converted converted) {
    if (!has_long_rows_ && has_long_text(converted)) prefer_fast_compression();
    has_sent_ = true;
    const std::size_t size = converted.batch.size();
    std::map<std::uint32_t, Reject> refused = std::exchange(converted.refused, {});
    const Piece whole{.rows = std::make_shared<const Converted>(std::move(converted)), .begin = 0, .end = size};
    std::size_t next = 0;
    for (auto& [row, reject] : refused) {
        if (row > next) sender_->add(whole.part(next, row));
        next = row + 1;
        // This will end the load, and an earlier bad row should be the one to do that.
        if (!sink_->attempt().rejects_allowed && !unbroken_) sender_->pause();
        context_->reject(std::move(reject));
    }
    if (next < whole.size()) sender_->add(whole.part(next, whole.size()));
}

}  // namespace headrace::pg
