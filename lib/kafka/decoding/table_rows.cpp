#include "kafka/decoding/table_rows.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "kafka/decoding/new_columns.hpp"

namespace headrace::kafka {
namespace {

constexpr Json null_value{.name = {}, .raw = "null", .text = "null", .nodes = 1, .type = Json::Type::null};

std::vector<headrace::Column> finish_all(std::vector<ColumnBuilder>& builders) {
    std::vector<headrace::Column> columns;
    for (ColumnBuilder& builder : builders) columns.push_back(builder.finish());
    return columns;
}

bool is_zero_value(const Json& value) {
    static const std::set<std::string_view> fillers{
        "null", "", "0", "0.0", "false", "AA==", "[]", "{}", "00:00:00Z", "00000000-0000-0000-0000-000000000000"};
    return fillers.contains(value.is(Json::Type::string) ? value.text : value.raw) ||
           value.text.starts_with("1970-01-01T00:00:00");
}

}  // namespace

TableRows::TableRows(std::shared_ptr<const Table> table, const Settings& settings, ValueFormatter& formatter)
    : table_(std::move(table)),
      settings_(&settings),
      formatter_(&formatter),
      new_(table_->columns().size()),
      old_(new_.size()) {
    for (std::size_t i = 0; i < new_.size(); ++i) columns_.emplace_back(Kind::text);
    for (std::size_t i = 0; i < table_->key().size(); ++i) old_key_.emplace_back(Kind::text);
}

bool TableRows::is_key(std::size_t column) const {
    return std::ranges::find(table_->key(), column) != table_->key().end();
}

void TableRows::locate(const Image& image, std::vector<Value>& values, std::vector<Member>& members, bool strict) {
    std::ranges::fill(values, Value());
    if (image.row == nullptr) return;
    std::size_t position = 0;
    for (const Json& json : *image.row) {
        if (position == members.size()) members.push_back({.name = {}, .found = {Table::no_column}});
        Member& member = members[position++];
        if (!std::ranges::equal(member.name, json.name))
            member = {.name = std::string(json.name), .found = table_->match(json.name)};
        const auto [column, closeness] = member.found;
        const Json* left_over = column == Table::no_column ? &json : nullptr;
        if (column < values.size()) {
            Value& value = values[column];
            const bool has_rival = value.json != nullptr && value.json->name != json.name;
            if (strict && has_rival && value.closeness == closeness) {
                throw BadMessage(
                    {error_class::mismatch,
                     fmt::format("{} and {} both mean this column", shown(value.json->name), shown(json.name)),
                     table_->name(), table_->columns()[column].name});
            }
            if (has_rival) left_over = value.closeness > closeness ? &json : value.json;
            if (left_over != &json) value = {.json = &json, .encodings = image.encodings, .closeness = closeness};
        }
        if (strict && left_over != nullptr) meet_unknown(*left_over, image.encodings, column != Table::no_column);
    }
}

void TableRows::meet_unknown(const Json& field, const Encodings* encodings, bool has_rival) const {
    if (settings_->new_fields == NewFields::ignore || is_metadata(field.name, *settings_)) return;
    if (settings_->new_fields == NewFields::add && !has_rival) {
        if (needs_column(field, encodings, *settings_)) throw TableTooNarrow();
        return;
    }
    throw BadMessage({error_class::mismatch, "the table has no such column; add it, or use the setting new_fields",
                      table_->name(), shown(field.name)});
}

bool TableRows::has_key(const std::vector<Value>& values) const {
    return std::ranges::all_of(table_->key(), [&](std::size_t column) {
        const Json* json = values[column].json;
        return json != nullptr && (settings_->null_keys || !json->is(Json::Type::null)) &&
               !formatter_->is_placeholder(*json);
    });
}

/// For a column that PostgreSQL's log does not have, Debezium puts its default or its type's zero into `before`.
/// Without an envelope, the target's default is the best guide to the source's.
bool TableRows::looks_like_filler(const Json& value, const Encodings* encodings) const {
    if (is_zero_value(value)) return true;
    if (encodings != nullptr) {
        const Encoding* field = encodings->find(value.name);
        return field != nullptr && field->default_json == value.raw;
    }
    const std::size_t column = table_->find(value.name);
    if (column >= table_->columns().size()) return false;
    const std::string& sql = table_->columns()[column].default_sql;
    return sql == value.raw ||
           sql.starts_with(fmt::format("'{}'::", value.is(Json::Type::string) ? value.text : value.raw));
}

/// By default PostgreSQL logs only the source's key, and a wider or another key would get fillers from such an image.
void TableRows::drop_fillers(const Event& event, const Origin& origin) {
    const auto is_doubtful = [&](std::size_t column) {
        const Json* json = old_[column].json;
        return json != nullptr && !json->is(Json::Type::null) && looks_like_filler(*json, event.before.encodings);
    };
    if ((!event.connector.empty() && event.connector != "postgresql") ||
        std::ranges::none_of(table_->key(), is_doubtful))
        return;
    const Json* source_key = origin.key().row;
    if (source_key == nullptr) return;
    for (const Json& value : *event.before.row) {
        if (source_key->find(value.name) == nullptr && !looks_like_filler(value, event.before.encodings)) return;
    }
    for (const std::size_t column : table_->key()) {
        if (!is_doubtful(column) || source_key->find(old_[column].json->name) != nullptr) continue;
        if (event.operation == Operation::remove) {
            throw BadMessage({error_class::missing_key,
                              "the delete has only the source's key, which lacks this column of the target's key; give "
                              "the source table REPLICA IDENTITY FULL, or use "
                              "the setting key",
                              table_->name(), table_->columns()[column].name});
        }
        old_[column] = {};
    }
}

void TableRows::find_keys(const Event& event, const Origin& origin) {
    locate(event.before, old_, old_members_, false);
    if (!event.before_is_sparse) drop_fillers(event, origin);
    if (!event.before_is_sparse && !has_key(old_)) {
        const std::vector<Value> before = old_;
        locate(origin.key(), old_, key_members_, false);
        // A NULL in `before` is still worth naming, if nothing else gives the key.
        if (!has_key(old_))
            old_ = event.operation == Operation::remove && !has_key(new_) ? before : std::vector<Value>(old_.size());
    }
    for (const std::size_t column : table_->key()) {
        Value& now = new_[column];
        Value& earlier = old_[column];
        const bool unknown = now.json == nullptr || formatter_->is_placeholder(*now.json);
        if (earlier.json != nullptr && (unknown || event.operation == Operation::remove)) now = earlier;
        if (earlier.json != nullptr && earlier.json->raw == now.json->raw) earlier = {};
    }
}

void TableRows::check_key(Operation operation) const {
    const bool needs_key = operation != Operation::insert;
    if (needs_key && table_->key().empty()) {
        throw BadMessage({error_class::missing_key,
                          "the table has no primary key, so it takes only inserts; add one, or use the setting key",
                          table_->name()});
    }
    for (const std::size_t column : table_->key()) {
        const auto refuse = [&](std::string_view error_class, const char* reason) {
            throw BadMessage({error_class, reason, table_->name(), table_->columns()[column].name});
        };
        if (new_[column].json == nullptr && needs_key)
            refuse(error_class::missing_key, "the message does not give the key");
        for (const Json* json : {new_[column].json, needs_key ? old_[column].json : nullptr}) {
            if (json != nullptr && json->is(Json::Type::null) && !settings_->null_keys)
                refuse(error_class::invalid_key, "the key is null");
        }
    }
}

/// Also takes out of `new_` what is not to be stored.
Operation TableRows::operation_for(const Event& event) {
    const bool is_whole = event.operation == Operation::insert || event.operation == Operation::update;
    bool partial = false;
    for (std::size_t column = 0; column < new_.size(); ++column) {
        Value& value = new_[column];
        if (value.json == nullptr) {
            if (settings_->absent_is_null && is_whole && !is_key(column)) value.json = &null_value;
            partial |= value.json == nullptr && event.may_be_partial && event.operation == Operation::update;
        } else if (formatter_->is_placeholder(*value.json)) {
            value = {};
            partial = true;
        } else if ((event.operation == Operation::remove || event.operation == Operation::move) && !is_key(column)) {
            value = {};
        }
    }
    return partial && is_whole ? Operation::patch : event.operation;
}

void TableRows::append(ColumnBuilder& builder, std::size_t column, const Value& value) {
    if (value.json == nullptr) return builder.append_absent();
    const Column& about = table_->columns()[column];
    const Encoding* encoding = &about.encoding;
    if (value.encodings != nullptr && !about.encoding_is_set) {
        // Debezium may send binary as a string, in base64 or hex.
        if (const Encoding* said = value.encodings->find(value.json->name);
            said != nullptr && said->is_stated &&
            (said->kind != Encoding::Kind::plain || about.family != Column::Family::bytes))
            encoding = said;
    }
    try {
        const std::optional<std::string_view> text = ValueFormatter::is_verbatim(*value.json, about, *encoding)
                                                         ? value.json->text
                                                         : formatter_->spell(*value.json, about, *encoding);
        if (!text) return builder.append_null();
        if (settings_->new_fields == NewFields::add && !about.list) check_width(*table_, about, *encoding, *text);
        builder.append_text(*text);
    } catch (const BadValue& bad) {
        throw BadMessage({is_key(column) ? error_class::invalid_key : error_class::insertion, bad.what(),
                          table_->name(), about.name});
    }
}

void TableRows::add_keyless(const Event& event, const Origin& origin) {
    locate(event.before, old_, old_members_, false);
    add_row(Operation::remove, old_, origin);
    if (event.operation == Operation::remove) return;
    locate(event.after, new_, new_members_, true);
    for (std::size_t column = 0; column < new_.size(); ++column) {
        if (new_[column].json == nullptr || formatter_->is_placeholder(*new_[column].json)) new_[column] = old_[column];
    }
    add_row(Operation::insert, new_, origin);
}

void TableRows::add(const Event& event, const Origin& origin) {
    formatter_->set_connector(event.connector);
    if (table_->key().empty() && settings_->is_debezium()) {
        if (event.may_be_update) {
            throw BadMessage({error_class::missing_key,
                              "the table has no primary key, and the message could be an update; add one, or have the "
                              "connector add the field op, or use the format json to append every row",
                              table_->name()});
        }
        const bool finds_row = event.operation == Operation::update || event.operation == Operation::remove;
        if (finds_row && event.before.row != nullptr && origin.key().row == nullptr) return add_keyless(event, origin);
    }
    const bool truncates = event.operation == Operation::truncate;
    const bool finds_row = event.operation != Operation::insert && !truncates;
    const bool stores = event.operation != Operation::remove && event.operation != Operation::move;
    locate(truncates ? Image() : event.after, new_, new_members_, stores);
    if (event.operation == Operation::move && !has_key(new_)) {
        // The table's key is wider than the message's, so where the row goes is not known.
        Event removal = event;
        removal.operation = Operation::remove;
        removal.after = {};
        return add(removal, origin);
    }
    if (finds_row) {
        find_keys(event, origin);
    } else {
        for (const std::size_t column : table_->key()) old_[column] = {};
    }
    const Operation operation = truncates ? event.operation : operation_for(event);
    if (!truncates && (settings_->on_conflict || !settings_->has_plain_rows())) check_key(operation);

    add_row(operation, new_, origin);
}

void TableRows::add_row(Operation operation, const std::vector<Value>& values, const Origin& origin) {
    for (std::size_t column = 0; column < values.size(); ++column) append(columns_[column], column, values[column]);
    for (std::size_t part = 0; part < old_key_.size(); ++part) {
        const std::size_t column = table_->key()[part];
        append(old_key_[part], column, old_[column]);
        has_old_keys_ |= old_[column].json != nullptr;
    }
    operations_.push_back(operation);
    order_.push_back((*origin.next_order)++);
    lines_.push_back(origin.line);
}

void TableRows::forget_from(std::int64_t line) {
    const auto kept = static_cast<std::size_t>(std::ranges::lower_bound(lines_, line) - lines_.begin());
    for (ColumnBuilder& builder : columns_) builder.truncate(kept);
    for (ColumnBuilder& builder : old_key_) builder.truncate(kept);
    operations_.resize(kept);
    order_.resize(kept);
    lines_.resize(kept);
}

Batch TableRows::finish(const std::string& input) {
    const auto numbers = std::make_shared<std::vector<std::int64_t>>(std::exchange(lines_, {}));
    const headrace::Column lines(Kind::int64, numbers->size(), {.values = numbers->data(), .owner = numbers});
    Changes changes{.operations = std::exchange(operations_, {}), .order = std::exchange(order_, {})};
    std::vector<headrace::Column> old_key = finish_all(old_key_);
    if (std::exchange(has_old_keys_, false)) changes.old_key.emplace(table_->key_schema(), std::move(old_key));
    const Batch rows(table_->schema(), finish_all(columns_), {.input = input, .lines = lines});
    const bool has_deletes = std::ranges::find(changes.operations, Operation::remove) != changes.operations.end();
    return settings_->has_plain_rows() && !has_deletes ? rows : rows.with_changes(std::move(changes));
}

}  // namespace headrace::kafka
