#include "postgres/load/shaper.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/strings.hpp"
#include "data/values/json.hpp"
#include "postgres/encode/nested_bytes.hpp"
#include "postgres/target/shaping.hpp"

namespace headrace::pg {
namespace {

/// A key that a row does not have is absent, as it is at the top of a JSON object.
Column nested_values(const Batch& batch, const Field& field, std::map<std::uint32_t, Reject>& refused) {
    const NestedKey key = nested_key(batch.schema(), field.name).value();
    const Column& parents = batch.column(key.field);
    ColumnBuilder values(field.type);
    JsonFinder finder;
    for (std::uint32_t row = 0; row < parents.size(); ++row) {
        try {
            const std::optional<std::string_view> value =
                parents.is_null(row) ? std::nullopt : finder.find(parents.text(row), key.steps);
            if (value ? *value == "null" : parents.is_null(row) && !parents.is_absent(row)) {
                values.append_null();
            } else if (value && field.type.kind == Kind::bytes) {
                values.append_text(bytes_of_json(*value));
            } else if (value) {
                values.append_text(field.type.kind == Kind::json ? std::string(*value) : json_unquote(*value));
            } else {
                values.append_absent();
            }
        } catch (const BadValue& bad) {
            refused.try_emplace(row, batch.reject(row, bad.what(), batch.schema()[key.field].name));
            values.append_null();
        }
    }
    return values.finish();
}

Column absent_values(std::size_t rows) {
    ColumnBuilder one(Kind::text);
    one.append_absent();
    return one.finish().take(std::vector<std::uint32_t>(rows));
}

Column input_names(const Batch& batch) {
    ColumnBuilder one(Kind::text);
    one.append_text(batch.provenance().input);
    return one.finish().take(std::vector<std::uint32_t>(batch.size()));
}

}  // namespace

Shaper::Shaper(SinkState& sink, Connection& connection, const Mapping& mapping, const TargetState& target,
               std::function<void()> pause)
    : sink_(&sink),
      schema_(mapping.schema),
      operand_schema_({schema_.fields().begin(), schema_.fields().end() - std::ssize(target.target.set)},
                      schema_.match()),
      pause_(std::move(pause)) {
    if (target.target.set.empty() && target.target.where.empty()) return;
    for (const auto& [name, sql] : target.target.set) {
        const TableColumn* column = mapping.table->find(name);
        const auto own = std::ranges::find(mapping.replaced, column, &Binding::column);
        if (!names_in_sql(sql).contains(column->name)) continue;
        own_fields_[name] =
            own != mapping.replaced.end() ? std::optional(own->field) : operand_schema_.find(column->name);
    }
    pause_();
    expressions_.emplace(sink, connection, mapping, target);
}

Shaper::Shaped Shaper::shape(const Batch& batch, const Reading& reading) {
    std::map<std::uint32_t, Reject> refused;
    std::vector<Column> columns = batch.columns();
    for (const Field& field : std::span(operand_schema_.fields()).subspan(columns.size())) {
        const Column& values = columns.emplace_back(
            field.origin == Field::Origin::nested ? nested_values(batch, field, refused) : input_names(batch));
        if (!has_shaped_ && std::ranges::all_of(std::views::iota(std::size_t{0}, values.size()),
                                                [&](std::size_t row) { return values.is_absent(row); })) {
            const std::string warning =
                fmt::format("`rename` names the key {}, which the first rows do not have", in_quotes(field.name));
            sink_->warn_once(warning, warning);
        }
    }
    has_shaped_ = true;
    Shaped shaped{.batch = batch.with_columns(operand_schema_, std::move(columns))};
    if (!refused.empty()) {
        std::vector<std::uint32_t> good;
        for (std::uint32_t row = 0; row < batch.size(); ++row) {
            if (!refused.contains(row)) good.push_back(row);
        }
        shaped.batch = shaped.batch.take(good);
        for (auto& [row, reject] : refused) shaped.rejects.push_back(std::move(reject));
    }
    if (!expressions_) return shaped;

    if (expressions_->needs_server()) pause_();
    Expressions::Result result = expressions_->evaluate(shaped.batch, reading);
    for (auto& [row, reject] : result.refused) shaped.rejects.push_back(std::move(reject));
    shaped.skipped = shaped.batch.size() - result.kept.size() - result.refused.size();
    if (result.kept.size() < shaped.batch.size()) shaped.batch = shaped.batch.take(result.kept);
    columns = shaped.batch.columns();
    for (const Field& field : std::span(schema_.fields()).subspan(columns.size())) {
        const Column& values = result.values.at(field.name);
        const auto own = own_fields_.find(field.name);
        if (own == own_fields_.end()) {
            columns.push_back(values);
        } else {
            columns.push_back(
                values.absent_as_in(own->second ? shaped.batch.column(*own->second) : absent_values(values.size())));
        }
    }
    shaped.batch = shaped.batch.with_columns(schema_, std::move(columns));
    return shaped;
}

}  // namespace headrace::pg
