#include "postgres/load/key_router.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/hash.hpp"
#include "base/strings.hpp"
#include "data/batch/cells.hpp"
#include "data/values/numbers.hpp"
#include "postgres/target/shaping.hpp"
#include "postgres/write/converter.hpp"
#include "postgres/write/key_hash.hpp"

namespace headrace::pg {
namespace {

/// A pooler may have given every connection that it has to the slots.
constexpr std::chrono::seconds answer_limit{10};

/// As the server rounds to a column's precision.
std::int64_t rounded(std::int64_t micros, int digits) {
    if (digits < 0 || digits >= 6) return micros;
    const auto unit = static_cast<std::int64_t>(powers_of_ten[static_cast<std::size_t>(6 - digits)]);
    return (micros + (micros < 0 ? -unit / 2 : unit / 2)) / unit * unit;
}

/// Runs `use` under the settings that the slots have.
template <class Use>
auto in_session(const SinkState& sink, Connection& connection, Use use) {
    sink.begin(connection);
    try {
        auto result = use();
        connection.execute("ROLLBACK");
        return result;
    } catch (const ServerError&) {
        connection.execute("ROLLBACK");
        throw;
    }
}

}  // namespace

KeyRouter::KeyRouter(SinkState& sink, Connection& connection, TargetState target, std::shared_ptr<const Table> table,
                     std::vector<std::string> columns)
    : sink_(&sink), target_(std::move(target)), table_(std::move(table)), columns_(std::move(columns)) {
    if (std::ranges::none_of(columns_,
                             [&](const std::string& name) { return table_->find(name)->type.is(Codec::timestamptz); }))
        return;
    zone_ = in_session(sink, connection, [&] {
        return sink.zone(connection.query("SHOW TimeZone").at(0).text(0), [&]() -> Connection& { return connection; });
    });
}

bool KeyRouter::can_route_by(const ColumnType& type) {
    return has_true_hash(type) || type.is_timestamp() || type.is(Codec::date);
}

std::shared_ptr<const Mapping> KeyRouter::mapping_for(const Schema& schema) {
    const std::scoped_lock lock(mutex_);
    const Schema shaped = shaped_schema(schema, target_.target, table_.get());
    if (!last_ || last_->schema != shaped)
        last_ = std::make_shared<const Mapping>(
            map_fields(shaped, table_, target_.target, {.order = target_.column_order, .doubts = target_.doubts}));
    return last_;
}

void KeyRouter::hash(const Batch& batch, std::span<std::uint64_t> hashes) {
    // Other targets were added during the run, and are known not to mind.
    if (!batch.target().empty() && batch.target() != target_.target.table) return;
    const std::shared_ptr<const Mapping> mapping = mapping_for(batch.schema());
    for (const std::string& name : columns_) {
        const std::optional<std::size_t> binding = mapping->binding_of(name);
        if (!binding || mapping->bindings[*binding].field >= batch.schema().size()) continue;
        const auto [field, column] = mapping->bindings[*binding];
        const ColumnRewrite rewrite =
            rewrite_for(*mapping, mapping->bindings[*binding], target_.target, sink_->options());
        std::vector<ClientReject> ignored;
        const Column values = rewrite.apply ? rewrite.apply(batch.column(field), ignored) : batch.column(field);
        if (has_true_hash(column->type)) {
            hash_key(values, column->type, hashes);
        } else {
            with_errors([&] { hash_times(values, *column, hashes); });
        }
    }
}

void KeyRouter::hash_times(const Column& values, const TableColumn& column, std::span<std::uint64_t> hashes) {
    const Reading reading{.day_month = day_month(sink_->options().date_order),
                          .zone = [this]() -> const ZoneTable& { return *zone_; },
                          .buffers = buffers_};
    const Cells cells = choose_encoder(values.type(), column.type)(values, reading);
    std::vector<std::string> texts;
    for (const std::uint32_t row : cells.unsure) {
        const std::string text = cell_text(values, row);
        texts.push_back(is_storable(text) ? text : "");
    }
    const std::vector<std::int64_t> answers = texts.empty() ? std::vector<std::int64_t>() : ask(texts, column);
    std::size_t answered = 0;
    for (std::size_t row = 0; row < values.size(); ++row) {
        if (values.is_null(row)) continue;
        std::int64_t number = 0;
        if (answered < answers.size() && cells.unsure[answered] == row) {
            number = answers[answered++];
        } else if (column.type.is(Codec::date)) {
            number = static_cast<std::int32_t>(big_endian(load<std::uint32_t>(cells.at(row).data())));
        } else {
            number = rounded(static_cast<std::int64_t>(big_endian(load<std::uint64_t>(cells.at(row).data()))),
                             column.type.modifier);
        }
        hashes[row] = hash_number(static_cast<std::uint64_t>(number), hashes[row]);
    }
}

std::vector<std::int64_t> KeyRouter::ask(std::span<const std::string> texts, const TableColumn& column) {
    const bool date = column.type.is(Codec::date);
    const std::string_view send = date ? "date" : (column.type.is(Codec::timestamp) ? "timestamp" : "timestamptz");
    const std::string sql =
        fmt::format("SELECT ('x' || encode({}_send(text::{}), 'hex'))::{} FROM unnest($1::text[]) text", send,
                    column.type_name, date ? "bit(32)::int" : "bit(64)::bigint");
    std::vector<std::int64_t> numbers;
    try {
        const std::scoped_lock lock(mutex_);
        if (!connection_) connection_ = std::make_unique<Connection>(sink_->attempt().endpoint, answer_limit);
        for (const Record& row :
             in_session(*sink_, *connection_, [&] { return connection_->query(sql, {array_parameter(texts)}); })) {
            numbers.push_back(row.number(0));
        }
    } catch (const ServerError& error) {
        if (!error.blames_row()) throw;
        if (texts.size() == 1) return {0};
        numbers = ask(texts.first(texts.size() / 2), column);
        for (const std::int64_t number : ask(texts.subspan(texts.size() / 2), column)) numbers.push_back(number);
    }
    return numbers;
}

}  // namespace headrace::pg
