#include "postgres/write/converter.hpp"

#include <algorithm>

#include "data/batch/cells.hpp"
#include "postgres/encode/column_format.hpp"
#include "postgres/target/key.hpp"

namespace headrace::pg {

namespace {

/// The bindings of an upsert's key in which a NULL would equal no other.
std::vector<std::size_t> nullable_keys(const Mapping& mapping, const Target& target) {
    const Table& table = *mapping.table;
    // An expression may well make a key of a NULL.
    const ConflictIndex* arbiter = index_on(table, target.upsert_key);
    const auto is_key = [&](const std::string& name) {
        return std::ranges::any_of(arbiter != nullptr ? arbiter->columns : target.upsert_key,
                                   [&](const auto& key) { return table.find(key) == table.find(name); });
    };
    const auto equates_nulls = [&](const ConflictIndex& index) {
        return index.nulls_are_equal && std::ranges::all_of(index.columns, is_key);
    };
    std::vector<std::size_t> keys;
    // A trigger may fill the key in.
    if (table.traits.has_before_triggers || std::ranges::any_of(table.traits.conflict_indexes, equates_nulls))
        return keys;
    for (std::size_t i = 0; i < mapping.bindings.size(); ++i) {
        const TableColumn& column = *mapping.bindings[i].column;
        if (!column.not_null && is_key(column.name)) keys.push_back(i);
    }
    return keys;
}

}  // namespace

Reject Converted::reject(std::size_t row, std::string reason, std::optional<std::size_t> binding) const {
    Reject reject = batch.reject(row, std::move(reason));
    if (batch.schema()[0].binary) reject.raw.clear();
    if (!binding) return reject;
    const Binding& bound = mapping->bindings[*binding];
    reject.column = bound.column->name;
    const Column& column = batch.column(bound.field);
    if (!column.is_null(row) && !batch.schema()[bound.field].binary)
        reject.value = as_text_for(column.slice(row, 1), bound.column->type).text(0);
    return reject;
}

std::string Cell::text() const {
    const ColumnType& to = rows->mapping->bindings[binding].column->type;
    if (!to.is_vector() && !to.is_spatial()) return cell_text(column(), row);
    return std::string(as_text_for(column().slice(row, 1), to).text(0));
}

bool Piece::is_sure(std::size_t binding) const {
    const std::optional<Cells>& cells = rows->cells[binding];
    if (!cells) return false;
    const auto unsure = std::ranges::lower_bound(cells->unsure, begin);
    return unsure == cells->unsure.end() || *unsure >= end;
}

ColumnRewrite rewrite_for(const Mapping& mapping, const Binding& binding, const Target& target,
                          const PostgresOptions& options) {
    const Field& field = mapping.schema[binding.field];
    return choose_rewrite(field, binding.column->type,
                          value_format_of(field, mapping.schema.match(), binding.column->name, target, options),
                          options);
}

Converter::Converter(Mapping mapping, const Target& target, const PostgresOptions& options, bool binary)
    : mapping_(std::make_shared<const Mapping>(std::move(mapping))) {
    for (const Binding& binding : mapping_->bindings) {
        if (const Field& field = mapping_->schema[binding.field]; field.binary) {
            rewrites_.emplace_back();
            const Encoder as_it_is = [](const Column& column, const Reading&) { return bytes_as_cells(column); };
            encoders_.push_back(binary && field.declared == binding.column->type_name ? as_it_is : Encoder());
            continue;
        }
        const ColumnRewrite& rewrite = rewrites_.emplace_back(rewrite_for(*mapping_, binding, target, options));
        encoders_.push_back(binary ? choose_encoder(rewrite.output, binding.column->type) : Encoder());
    }
    if (!options.changes && upserts(target)) nullable_keys_ = nullable_keys(*mapping_, target);
}

bool Converter::encodes_all() const {
    return std::ranges::all_of(encoders_, [](const Encoder& encoder) { return static_cast<bool>(encoder); });
}

bool Converter::passes_through() const {
    return std::ranges::any_of(mapping_->schema.fields(), &Field::binary);
}

void Converter::refuse_null_keys(Converted& converted, std::size_t key) const {
    const Column& column = converted.columns[key];
    const bool has_default = mapping_->bindings[key].column->has_default;
    for (std::uint32_t row = 0; row < column.size(); ++row) {
        if (!column.is_null(row) || (has_default && column.is_absent(row))) continue;
        Reject reject = converted.reject(row, "the key is NULL, so loading the row again would duplicate it", key);
        reject.remedy = "Give the row a key, or make the unique index NULLS NOT DISTINCT.";
        converted.refused.try_emplace(row, std::move(reject));
    }
}

Converted Converter::convert(const Batch& batch, const Reading& reading, bool all_or_none) const {
    Converted converted{.mapping = mapping_,
                        .batch = batch,
                        .columns = {},
                        .cells = {},
                        .refused = {},
                        .bytes = approximate_bytes(batch)};
    converted.columns.reserve(rewrites_.size());
    converted.cells.resize(rewrites_.size());
    const bool encode = !all_or_none || encodes_all();
    std::vector<std::pair<std::size_t, ClientReject>> all_refusals;
    for (std::size_t i = 0; i < rewrites_.size(); ++i) {
        std::vector<ClientReject> refusals;
        const Column& given = batch.column(mapping_->bindings[i].field);
        const ColumnRewrite& rewrite = rewrites_[i];
        const bool restates = rewrite.apply && !rewrite.minds_only_unsure;
        Column& column = converted.columns.emplace_back(restates ? rewrite.apply(given, refusals) : given);
        std::optional<Cells>& cells = converted.cells[i];
        if (encode && encoders_[i]) cells = encoders_[i](column, reading);
        if (rewrite.minds_only_unsure && !(cells && cells->unsure.empty())) {
            column = rewrite.apply(given, refusals);
            if (cells && column.layout().values != given.layout().values) cells = encoders_[i](column, reading);
        }
        for (ClientReject& refusal : refusals) all_refusals.emplace_back(i, std::move(refusal));
    }
    // A reject quotes the whole row, so it waits for the last column.
    for (auto& [binding, refusal] : all_refusals) {
        Reject reject = converted.reject(refusal.row, std::move(refusal.reason), binding);
        reject.remedy = std::move(refusal.remedy);
        converted.refused.try_emplace(refusal.row, std::move(reject));
    }
    for (const std::size_t key : nullable_keys_) refuse_null_keys(converted, key);
    return converted;
}

}  // namespace headrace::pg
