#include "hudi/table/log_merge.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "formats/avro/avro_columns.hpp"
#include "hudi/faults.hpp"
#include "hudi/format/deletes.hpp"
#include "hudi/format/ordering.hpp"
#include "hudi/table/parquet_rows.hpp"

namespace headrace::hudi {
namespace {

constexpr std::size_t batch_rows = 4096;

bool delete_beats(const std::string& deletion, const std::string& row) {
    return deletion.empty() || row.empty() || deletion[0] != row[0] || row <= deletion;
}

std::string key_text(const Column& column, std::size_t row, const std::string& unit) {
    if (column.is_null(row)) return "__null__";
    if (!unit.empty()) return std::to_string(column.values<std::int64_t>()[row] / (unit == "millis" ? 1000 : 1));
    auto text = column.value(row).as<std::string>();
    return text.empty() ? "__empty__" : text;
}

}  // namespace

LogMerge::LogMerge(const LogOrder& logs, const Projection& wanted, std::string partition)
    : merging_(wanted.config().merging()),
      projection_(wanted.with(wanted.config().has_meta_fields ? std::vector<std::string>{meta::record_key}
                                                              : wanted.config().key_fields)),
      partition_(std::move(partition)) {
    if (merging_ != Merging::by_commit_time) projection_ = projection_.with(wanted.config().ordering_fields);
    stored_names_ = projection_.names();
    stored_names_.insert(stored_names_.end(), {meta::operation, meta::is_deleted});
    for (const LogOrder::Entry& entry : logs.blocks()) in_file(entry.path, [&] { add_block(entry.block, entry.path); });
}

void LogMerge::add_block(const LogBlock& block, const std::string& path) {
    if (block.type == LogBlock::deletes) return add_deletes(block.content);
    if (block.type == LogBlock::parquet) {
        ParquetRows rows(block.content, path, stored_names_);
        projection_.check_units(path, [&](const std::string& field) { return rows.time_unit(field); });
        while (const std::optional<Batch> batch = rows.next()) add_rows(*batch, block.partial);
        return;
    }
    if (block.type == LogBlock::hfile) throw Damaged("it holds HFile blocks, which are not supported");
    if (block.type != LogBlock::avro) throw Damaged(fmt::format("blocks of the type {} are not supported", block.type));

    const AvroType::Pointer record = parse_avro_schema(block.schema);
    projection_.check_units(path, [&](const std::string& field) {
        return record->field(field) != nullptr ? time_unit_of(*record->field(field)->type) : "";
    });
    AvroColumns columns(*record, stored_names_);
    std::uint64_t line = 1;
    const auto flush = [&] {
        const Batch batch = columns.finish();
        if (batch.schema().empty()) throw Damaged("a block has none of the table's columns");
        add_rows(batch.with_provenance({.input = path, .first_line = std::exchange(line, line + batch.size())}),
                 block.partial);
    };
    each_avro_record(block, [&](std::string_view datum) {
        columns.append(datum);
        if (columns.size() == batch_rows) flush();
    });
    if (columns.size() > 0) flush();
}

void LogMerge::add_deletes(std::string_view content) {
    const Config& config = projection_.config();
    const AvroType::Member* field =
        config.ordering_fields.size() == 1 ? projection_.table().field_at(config.ordering_fields[0]) : nullptr;
    const bool in_millis = field != nullptr && time_unit_of(*field->type) == "millis";
    // Some releases write the name before a lone key field too.
    const bool may_have_name = !config.has_meta_fields && config.key_fields.size() == 1 &&
                               (config.value("table.keygenerator.class").find("Complex") != std::string::npos ||
                                config.value("table.keygenerator.type").starts_with("COMPLEX"));
    for (Delete& entry : read_deletes(content)) {
        std::int64_t micros = 0;
        if (in_millis && entry.plain_long && !__builtin_mul_overflow(*entry.plain_long, 1000, &micros))
            entry.ordering = ordering_of(micros);
        if (may_have_name && entry.key.starts_with(config.key_fields[0] + ':'))
            entry.key.erase(0, config.key_fields[0].size() + 1);
        add(entry.key, {.ordering = std::move(entry.ordering), .is_delete = true});
    }
}

void LogMerge::add_rows(const Batch& stored, bool is_partial) {
    std::vector<bool>& given = given_.emplace_back();
    if (is_partial) {
        const Config& config = projection_.config();
        std::vector<std::string> needed = config.has_meta_fields ? std::vector<std::string>() : config.key_fields;
        if (merging_ != Merging::by_commit_time)
            needed.insert(needed.end(), config.ordering_fields.begin(), config.ordering_fields.end());
        for (const std::string& path : needed) {
            const std::string name = projection_.table().column_of(path);
            if (projection_.table().has(name) && column_named(stored, name) == nullptr)
                throw Damaged(fmt::format("its partial updates lack the field {:?}, which merging needs", path));
        }
        for (const std::string& name : projection_.names()) given.push_back(column_named(stored, name) != nullptr);
    }
    const Batch& rows = batches_.emplace_back(projection_.conform(stored, partition_));
    const Column keys = keys_of(rows);
    std::vector<std::string> orderings(rows.size());
    if (merging_ != Merging::by_commit_time) orderings = projection_.orderings(rows);
    const Column* operations = column_named(stored, meta::operation);
    const Column* marks = column_named(stored, meta::is_deleted);
    for (std::uint32_t row = 0; row < rows.size(); ++row) {
        const Value operation = operations != nullptr ? operations->value(row) : Value();
        if (operation == "-U") continue;
        const bool is_delete = operation == "D" || operation == "-D" || (marks != nullptr && marks->value(row) == true);
        std::string& ordering = orderings[row];
        if (is_delete && (ordering == null_ordering || ordering == ordering_of(std::int32_t{0}) ||
                          ordering == ordering_of(std::int64_t{0})))
            ordering.clear();
        add(keys.text(row), {.ordering = std::move(ordering),
                             .is_delete = is_delete,
                             .place = {static_cast<std::uint32_t>(batches_.size() - 1), row}});
    }
}

void LogMerge::add(std::string_view key, Survivor later) {
    const auto known = survivors_.find(key);
    if (known == survivors_.end()) return void(survivors_.emplace(key, std::move(later)));
    Survivor& earlier = known->second;
    bool wins = merging_ == Merging::by_commit_time;
    if (!later.is_delete) {
        // From Hudi 1, a delete with an event time also holds against an older record that comes after it.
        const bool revives =
            earlier.is_delete && (projection_.config().version < first_of_hudi_1 || earlier.ordering.empty() ||
                                  earlier.ordering[0] != later.ordering[0]);
        wins = wins || revives || later.ordering >= earlier.ordering;
    } else if (!earlier.is_delete || !earlier.ordering.empty()) {
        wins = wins || delete_beats(later.ordering, earlier.ordering);
    }
    if (wins) std::swap(earlier, later);
    fill_in(earlier, later);
}

bool LogMerge::is_incomplete(const Survivor& log) const {
    return !log.is_delete && is_partial(log.beneath.empty() ? log.place : log.beneath.back());
}

void LogMerge::fill_in(Survivor& winner, const Survivor& loser) const {
    if (loser.is_delete || !is_incomplete(winner)) return;
    winner.beneath.push_back(loser.place);
    // A row that is updated again and again must not gather a record for each time.
    for (const Place& place : loser.beneath) {
        const auto hides_it = [&](const Place& above) { return given_[above.batch] == given_[place.batch]; };
        if (!hides_it(winner.place) && std::ranges::none_of(winner.beneath, hides_it)) winner.beneath.push_back(place);
    }
}

Batch LogMerge::overlaid(const Batch& rows, const std::vector<const Survivor*>& logs) const {
    std::vector<Column> columns = rows.columns();
    for (std::size_t index = 0; index < columns.size(); ++index) {
        const auto gives_it = [&](const Place& place) { return !is_partial(place) || given_[place.batch][index]; };
        const auto giver_in = [&](const Survivor* log) -> const Place* {
            if (log == nullptr || gives_it(log->place)) return log != nullptr ? &log->place : nullptr;
            const auto found = std::ranges::find_if(log->beneath, gives_it);
            return found != log->beneath.end() ? &*found : nullptr;
        };
        if (std::ranges::none_of(logs, giver_in)) continue;
        ColumnBuilder values(columns[index].type());
        for (std::size_t row = 0; row < rows.size(); ++row) {
            const Place* giver = giver_in(logs[row]);
            values.append(giver != nullptr ? batches_[giver->batch].column(index).value(giver->row)
                                           : columns[index].value(row));
        }
        columns[index] = values.finish();
    }
    return rows.with_columns(rows.schema(), std::move(columns));
}

Column LogMerge::keys_of(const Batch& rows) const {
    const Config& config = projection_.config();
    if (config.has_meta_fields) {
        const Column& keys = *column_named(rows, meta::record_key);
        for (std::size_t row = 0; row < rows.size(); ++row) {
            if (keys.is_null(row)) refuse(rows.provenance().input + " has a row with no _hoodie_record_key");
        }
        return keys;
    }
    if (config.key_fields.empty()) refuse("logs cannot be merged: the table has neither key fields nor meta fields");
    std::vector<std::string> texts(rows.size());
    for (const std::string& path : config.key_fields) {
        const Column values = projection_.values_at(rows, path);
        const std::string unit = time_unit_of(*projection_.table().field_at(path)->type);
        const std::string label =
            config.key_fields.size() == 1 ? "" : (&path == config.key_fields.data() ? "" : ",") + path + ':';
        for (std::size_t row = 0; row < rows.size(); ++row) texts[row] += label + key_text(values, row, unit);
    }
    ColumnBuilder keys(Kind::text);
    for (const std::string& text : texts) keys.append_text(text);
    return keys.finish();
}

Batch LogMerge::set_against(const Batch& base) {
    const Column keys = keys_of(base);
    std::vector<std::string> orderings;
    std::vector<std::uint32_t> kept;
    std::vector<const Survivor*> changes;
    for (std::uint32_t row = 0; row < base.size(); ++row) {
        const auto found = survivors_.find(keys.text(row));
        bool is_beaten = found != survivors_.end();
        if (is_beaten && merging_ == Merging::by_event_time) {
            if (orderings.empty()) orderings = projection_.orderings(base);
            const Survivor& log = found->second;
            is_beaten = log.is_delete ? delete_beats(log.ordering, orderings[row]) : log.ordering >= orderings[row];
        }
        const bool is_changed = is_beaten && is_incomplete(found->second);
        if (found != survivors_.end())
            (is_beaten && !is_changed ? found->second.beat_a_base_row : found->second.lost_to_a_base_row) = true;
        if (is_beaten && !is_changed) continue;
        kept.push_back(row);
        if (!is_changed) continue;
        changes.resize(kept.size());
        changes.back() = &found->second;
    }
    Batch rows = kept.size() == base.size() ? base : base.take(kept);
    if (changes.empty()) return rows;
    changes.resize(kept.size());
    return overlaid(rows, changes);
}

std::vector<Batch> LogMerge::winners() {
    std::vector<std::vector<const Survivor*>> by_batch(batches_.size());
    for (const auto& [key, log] : survivors_) {
        if (!log.is_delete && (log.beat_a_base_row || !log.lost_to_a_base_row))
            by_batch[log.place.batch].push_back(&log);
    }
    std::vector<Batch> batches;
    for (std::size_t i = 0; i < batches_.size(); ++i) {
        std::ranges::sort(by_batch[i], {}, [](const Survivor* log) { return log->place.row; });
        std::vector<std::uint32_t> rows;
        for (const Survivor* log : by_batch[i]) rows.push_back(log->place.row);
        batches.push_back(given_[i].empty() ? batches_[i].take(rows) : overlaid(batches_[i].take(rows), by_batch[i]));
    }
    return batches;
}

}  // namespace headrace::hudi
