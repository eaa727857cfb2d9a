#include "postgres/changes/change_writer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"
#include "postgres/write/explain.hpp"

namespace headrace::pg {
namespace {

/// The statements block their lane, so they must be short enough for the queue before it to bridge.
constexpr std::size_t flush_bytes = std::size_t{1} << 20;
/// Rows that refer to each other pass in any order, if they are in one statement.
constexpr std::size_t self_referring_flush_bytes = std::size_t{32} << 20;
constexpr std::size_t most_converters = 8;

bool is_refused_in(const TableRows& rows, std::uint32_t row) {
    return rows.rows() && !rows.rows()->refused.empty() && rows.rows()->refused.contains(row);
}

bool is_hopeless(const Change& change, const ChangeOptions& options) {
    const bool gives_old_row =
        options.remove_whole_rows || change.table().source_identity == Changes::ReplicaIdentity::whole_row;
    const bool is_whole_row = gives_old_row && change.operation == Operation::remove && change.table().key.empty();
    const bool needs_key =
        change.operation != Operation::insert && change.operation != Operation::truncate && !is_whole_row;
    return (needs_key && !change.has_key) || is_refused_in(change.batch->values, change.row) ||
           is_refused_in(change.batch->old_keys, change.row);
}

Reject reject_of(const Change& change) {
    const Converted& rows = *change.batch->values.rows();
    if (is_refused_in(change.batch->values, change.row)) return rows.refused.at(change.row);
    if (is_refused_in(change.batch->old_keys, change.row)) return change.batch->old_keys.rows()->refused.at(change.row);
    return rows.reject(change.row,
                       change.table().key.empty() ? "the table has no key, so it takes only inserts"
                                                  : "the change does not give the whole key",
                       std::nullopt);
}

}  // namespace

ChangeWriter::ChangeWriter(SinkState& sink, Connection& connection, const SlotContext& context, const Session& session,
                           ChangeAttempt::ConflictHistory& conflicts)
    : sink_(&sink),
      connection_(&connection),
      context_(&context),
      session_(session),
      conflicts_(&conflicts),
      reading_{.day_month = day_month(sink.options().date_order), .zone = [this]() -> const ZoneTable& {
                   if (!zone_) zone_ = sink_->zone(session_.zone, [this]() -> Connection& { return *connection_; });
                   return *zone_;
               }} {}

ChangeTable& ChangeWriter::table_for(const Batch& batch) {
    ChangeTable*& known = by_target_[batch.target()];
    if (known != nullptr) return *known;
    ChangeTable table = open_change_table(*sink_, *connection_, batch);
    const std::string name = table.table->sql_name;
    // Two spellings of its name must not make two tables of it, whose changes could pass each other.
    known = &tables_.try_emplace(name, std::move(table)).first->second;
    rank_tables();
    return *known;
}

void ChangeWriter::rank_tables() {
    std::map<std::int64_t, const ChangeTable*> by_oid;
    for (const auto& [name, table] : tables_) by_oid[table.oid] = &table;
    for (bool deeper = true; deeper;) {
        deeper = false;
        for (auto& [name, table] : tables_) {
            for (const std::int64_t oid : table.parents) {
                const auto parent = by_oid.find(oid);
                // The second bound ends a circle of references.
                if (parent == by_oid.end() || parent->second->depth < table.depth || table.depth >= tables_.size())
                    continue;
                table.depth = parent->second->depth + 1;
                deeper = true;
            }
        }
    }
}

TableRows ChangeWriter::convert(std::vector<Converter>& converters, const ChangeTable& table, const Batch& batch) {
    auto known = std::ranges::find(converters, batch.schema(), [](const Converter& c) { return c.mapping().schema; });
    if (known == converters.end()) {
        if (converters.size() == most_converters) converters.erase(converters.begin());
        TargetState target = table.target;
        std::erase_if(target.target.rename, [&](const auto& names) { return !batch.schema().find(names.first); });
        known = converters.emplace(converters.end(), sink_->map(batch.schema(), table.table, target), target.target,
                                   sink_->options(), true);
    }
    return TableRows(known->convert(batch, reading_, false));
}

void ChangeWriter::write(const Batch& batch) {
    const Changes& changes = *batch.changes();
    const bool numbered = !changes.order.empty();
    const bool follows = !numbered || changes.order.front() >= next_order_;
    ChangeTable& table = table_for(batch);
    const bool goes_on =
        !table.table->traits.self_references.empty() && !batches_.empty() && batches_.back().table == &table;
    if (numbered != numbered_ || (follows && held_bytes_ >= (goes_on ? self_referring_flush_bytes : flush_bytes)))
        flush();
    numbered_ = numbered;

    if (table.target.target.on_conflict != OnConflict::replace || !table.target.target.newest_by.empty())
        throw Error(ErrorCode::usage,
                    "changes replace the stored values, so they go with no other `on_conflict`, and no `newest_by`");
    const Clock::time_point started = Clock::now();
    ChangeBatch& held = batches_.emplace_back(&table, convert(table.converters, table, batch));
    if (changes.old_key && !table.key.empty()) {
        held.old_keys = convert(table.key_converters, table, changes.old_key->with_provenance(batch.provenance()));
    }
    hold(held, changes);
    context_->encoded(Clock::now() - started);
}

void ChangeWriter::hold(const ChangeBatch& batch, const Changes& changes) {
    const std::vector<std::size_t>& key = batch.table->key;
    for (std::uint32_t row = 0; row < changes.operations.size(); ++row) {
        const Operation operation = changes.operations[row];
        const auto given_by = [row](const TableRows& rows) {
            return [&rows, row](std::size_t column) { return rows.gives(column, row); };
        };
        // A NULL finds no row in such a column, and the delete would be lost without a word.
        const auto is_blank = [&](std::size_t column) {
            return operation == Operation::remove && batch.table->column(column).not_null &&
                   batch.values.rows()->columns[batch.values.binding(column)].is_null(row);
        };
        const bool has_key = operation != Operation::truncate && !key.empty() &&
                             std::ranges::all_of(key, given_by(batch.values)) && std::ranges::none_of(key, is_blank);
        const bool may_move = has_key && operation != Operation::insert && operation != Operation::remove;
        held_.push_back({.batch = &batch,
                         .order = changes.order.empty() ? next_order_ : changes.order[row],
                         .row = row,
                         .operation = operation,
                         .has_key = has_key,
                         .has_old_key = may_move && std::ranges::any_of(key, given_by(batch.old_keys))});
        next_order_ = std::max(next_order_, held_.back().order + 1);
    }
    held_bytes_ += batch.values.rows()->bytes + (changes.operations.size() * sizeof(Change));
}

void ChangeWriter::flush() {
    if (held_.empty()) return;
    if (!std::exchange(session_changed_, true))
        connection_->defer("SET CONSTRAINTS ALL DEFERRED; " + planner_settings(*connection_, true));
    if (!std::ranges::is_sorted(held_, {}, &Change::order)) std::ranges::stable_sort(held_, {}, &Change::order);
    for (auto first = held_.cbegin(); first != held_.cend();) {
        const auto bad = std::find_if(first, held_.cend(), [&](const Change& change) {
            return is_hopeless(change, sink_->options().changes.value());
        });
        apply_in_stretches({first, bad});
        if (bad == held_.cend()) break;
        context_->reject(reject_of(*bad));
        first = bad + 1;
    }
    held_.clear();
    batches_.clear();
    held_bytes_ = 0;
    next_order_ = 0;
}

void ChangeWriter::finish() {
    flush();
    if (std::exchange(session_changed_, false)) connection_->defer(planner_settings(*connection_, false));
}

/// What a refused try had stored stays in the table as dead rows, so while tries fail, they are kept short.
void ChangeWriter::apply_in_stretches(std::span<const Change> changes) {
    while (!changes.empty()) {
        const std::size_t size = std::min(stretch_, changes.size());
        if (!settle(changes.first(size))) {
            stretch_ = (size / 2) + 1;
        } else if (size == stretch_) {
            stretch_ += (size / 4) + 1;
        }
        changes = changes.subspan(size);
    }
}

bool ChangeWriter::settle(std::span<const Change> changes) {
    const std::optional<Refusal> refusal = attempt(changes);
    if (!refusal) return true;
    if (changes.size() == 1) {
        context_->reject(explain(*refusal, *changes[0].batch->values.rows(), changes[0].row));
    } else {
        settle(changes.first(changes.size() / 2));
        settle(changes.subspan(changes.size() / 2));
    }
    return false;
}

std::optional<Refusal> ChangeWriter::attempt(std::span<const Change> changes) {
    while (true) {
        ChangeAttempt attempt(*connection_, arrays_, *conflicts_, sink_->options().changes->skip_missing_rows);
        connection_->defer("SAVEPOINT headrace");
        try {
            const ChangeAttempt::Result result = attempt.run(changes, session_.utf8);
            connection_->defer("RELEASE headrace");
            context_->skip(result.skipped);
            if (const Log& log = connection_->endpoint().log; log && result.overwritten > 0) {
                log(LogLevel::warning,
                    fmt::format("{} updates changed a row's key to that of another row, which was overwritten",
                                result.overwritten));
            }
            return std::nullopt;
        } catch (const ServerError& error) {
            if (!error.blames_row()) throw;
            connection_->defer("ROLLBACK TO headrace; RELEASE headrace");
            if (!attempt.was_too_hopeful()) return Refusal(error);
        }
    }
}

}  // namespace headrace::pg
