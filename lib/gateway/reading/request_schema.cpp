#include "gateway/reading/request_schema.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/strings.hpp"
#include "formats/csv/sample.hpp"
#include "formats/text/text_input.hpp"
#include "postgres/encode/epochs.hpp"
#include "postgres/target/mapping.hpp"

namespace headrace {
namespace {

using Status = Receipt::Status;

constexpr const char* default_marker = "DEFAULT-7c1f6e0a-93d4-4b58-a2e7-5d0c8b3f91e6";
constexpr std::size_t sample_bytes = 4096;
constexpr std::string_view usual_delimiters = ",;\t|";

/// The value of a default that is a number, a truth value, or a string with a cast; otherwise nothing.
std::string constant_of(const std::string& sql) {
    if (sql == "true" || sql == "false" || sql.find_first_not_of("0123456789.") == std::string::npos) return sql;
    const std::size_t end = sql.rfind("'::");
    if (!sql.starts_with('\'') || end == std::string::npos) return {};
    std::string value;
    for (std::size_t at = 1; at < end; ++at) {
        if (sql[at] == '\'' && sql[++at] != '\'') return {};
        value += sql[at];
    }
    return value;
}

/// Whether one of the first rows has that many fields.
bool has_width(std::string_view rows, const Dialect& dialect, std::size_t width) {
    Sample sample(rows.substr(0, sample_bytes), dialect);
    if (sample.records.empty()) sample = Sample(rows, dialect);
    return sample.count_of_width(width) > 0;
}

DelimitedLayout layout_like_copy(const FileOptions& file, const Dialect& dialect, const Schema& schema) {
    DelimitedLayout layout = layout_of(file, dialect);
    layout.schema = schema;
    layout.like_copy = true;
    return layout;
}

Column with_defaults(const Column& column, std::string_view expression) {
    const auto asks_for_default = [&](std::size_t row) {
        return column.text(row) == expression && !column.is_null(row);
    };
    std::size_t first = 0;
    while (first < column.size() && !asks_for_default(first)) ++first;
    if (first == column.size()) return column;
    ColumnBuilder out(Kind::text);
    for (std::size_t row = 0; row < column.size(); ++row) {
        if (asks_for_default(row)) {
            out.append_absent();
        } else if (column.is_null(row)) {
            out.append_null();
        } else {
            out.append_text(column.text(row));
        }
    }
    return out.finish();
}

}  // namespace

std::string default_field(const pg::TableColumn& column) {
    if (column.generated) return {};
    if (column.identity) return "DEFAULT";
    std::string constant = constant_of(column.default_sql);
    if (!constant.empty() || column.default_sql.empty()) return constant;
    // Where the expression's own text would be a value, a sender may mean just that.
    const pg::ColumnType& type = column.type;
    const bool takes_any_text = type.is(pg::Codec::text) || type.is(pg::Codec::bytea) || type.is(pg::Codec::label) ||
                                (!type.array && !type.is_basic() && (type.category == 'S' || type.category == 'U'));
    return takes_any_text ? default_marker : column.default_sql;
}

RowFormat::RowFormat(const std::vector<const pg::TableColumn*>& columns, const Schema& schema, const Dialect& dialect,
                     const GatewayTable& options)
    : dialect_(dialect), parser_(request_name, layout_like_copy(options.file, dialect, schema), {}), restated_(schema) {
    for (std::size_t field = 0; field < columns.size(); ++field) {
        const std::string text = default_field(*columns[field]);
        if (text != constant_of(columns[field]->default_sql) && !text.empty()) default_expressions_[field] = text;
    }
    const pg::ColumnType& first = columns.front()->type;
    if (options.mxgate.first_field_time != TimeFormat::raw && (first.is_timestamp() || first.is(pg::Codec::date))) {
        first_field_ = pg::from_epoch(pg::epoch_digits_of(options.mxgate.first_field_time));
        std::vector<Field> fields = schema.fields();
        fields.front().type = first_field_.output;
        restated_ = Schema(std::move(fields));
    }
}

Chunk RowFormat::parse(const Range& range) const {
    RangeCursor cursor;
    Chunk chunk = parser_.parse(range, cursor);
    if (first_field_.apply || !default_expressions_.empty()) {
        for (Batch& batch : chunk.batches) restate(batch, chunk.rejects);
    }
    return chunk;
}

void RowFormat::restate(Batch& batch, std::vector<Reject>& rejects) const {
    std::vector<Column> columns = batch.columns();
    for (const auto& [field, expression] : default_expressions_)
        columns[field] = with_defaults(columns[field], expression);
    std::vector<pg::ClientReject> refusals;
    if (first_field_.apply) columns.front() = first_field_.apply(columns.front(), refusals);
    std::vector<std::uint32_t> good;
    auto refusal = refusals.begin();
    for (std::uint32_t row = 0; row < batch.size() && !refusals.empty(); ++row) {
        if (refusal == refusals.end() || refusal->row != row) {
            good.push_back(row);
            continue;
        }
        rejects.push_back(batch.reject(row, std::move(refusal++->reason), restated_[0].name));
        rejects.back().sqlstate = "22007";
    }
    batch = batch.with_columns(restated_, std::move(columns));
    if (!refusals.empty()) batch = batch.take(good);
}

RequestSchema::RequestSchema(std::shared_ptr<const pg::Table> table, std::shared_ptr<const ColumnOrder> layout,
                             const GatewayTable& options)
    : table_(std::move(table)),
      layout_(std::move(layout)),
      options_(&options),
      expected_(pg::expected_fields(*table_, options.target)) {}

/// Without a delimiter among the options, the format's own gives way to the only other that fits the table.
Dialect RequestSchema::dialect_for(std::string_view rows, std::size_t width) const {
    Dialect usual = dialect_of(options_->file);
    if (options_->file.delimiter || width == 1) return usual;
    std::vector<Dialect> fitting;
    for (const char delimiter : usual_delimiters) {
        Dialect other = usual;
        other.delimiter = delimiter;
        if (other.delimiter != usual.delimiter &&
            rows.substr(0, sample_bytes).find(delimiter) != std::string_view::npos && has_width(rows, other, width)) {
            fitting.push_back(other);
        }
    }
    return fitting.size() == 1 && !has_width(rows, usual, width) ? fitting.front() : usual;
}

const std::shared_ptr<const ColumnOrder>& RequestSchema::layout_for(const Pending& pending) const {
    const std::shared_ptr<const ColumnOrder>& earlier = pending.earlier_layout;
    if (!earlier || earlier->names_in(*layout_) == pending.layout->names_in(*layout_)) return pending.layout;
    const auto fits = [&](const ColumnOrder& layout) {
        return has_width(pending.rows(), dialect_for(pending.rows(), layout.fields.size()), layout.fields.size());
    };
    if (!fits(*earlier)) return pending.layout;
    if (!fits(*pending.layout)) return earlier;
    const auto listed = [](const ColumnOrder& layout) {
        std::vector<std::string> names;
        for (const ColumnOrder::Entry& place : layout.fields) names.push_back(place.name);
        return printable(fmt::format("{}", fmt::join(names, ", ")), 500);
    };
    throw Refused(Status::failed, fmt::format("the table's columns changed from ({}) to ({}) as the request came, and "
                                              "its rows could be meant for either",
                                              listed(*earlier), listed(*pending.layout)));
}

std::shared_ptr<const RowFormat> RequestSchema::format_for(const Pending& pending) const {
    const std::shared_ptr<const ColumnOrder>& layout = layout_for(pending);
    return format_for(layout, dialect_for(pending.rows(), layout->fields.size()));
}

std::shared_ptr<const RowFormat> RequestSchema::format_for(const std::shared_ptr<const ColumnOrder>& layout,
                                                           const Dialect& dialect) const {
    const std::pair key(layout, dialect.delimiter);
    if (const std::scoped_lock lock(mutex_); formats_.contains(key)) return formats_.at(key);

    const std::vector<std::string> names = layout->names_in(*layout_);
    if (names.empty()) throw Refused(Status::no_table, "the table has no column that takes a field");
    if (dialect.delimiter[0] == '\0' && names.size() > 1)
        throw Refused(Status::no_table, "the delimiter is off, but the table has more than one column");
    std::vector<const pg::TableColumn*> columns;
    std::vector<Field> fields;
    for (std::size_t i = 0; i < names.size(); ++i) {
        columns.push_back(names[i].empty() ? nullptr : table_->find(names[i]));
        if (columns.back() == nullptr) {
            throw Refused(Status::failed, fmt::format("the column {} was dropped while the rows waited",
                                                      in_quotes(layout->fields[i].name)));
        }
        fields.push_back({.name = pg::field_for(*table_, *columns.back(), options_->target)});
    }
    const Schema schema(std::move(fields));
    check(schema);
    auto format = std::make_shared<const RowFormat>(columns, schema, dialect, *options_);
    const std::scoped_lock lock(mutex_);
    return formats_.try_emplace(key, std::move(format)).first->second;
}

std::shared_ptr<const pg::Mapping> RequestSchema::check(const Schema& schema) const {
    using enum pg::MappingRules::LeftOver;
    // What operators make of the fields is for the sink to judge.
    if (schema.empty() || !options_->operators.empty()) return nullptr;
    if (const std::scoped_lock lock(mutex_); checked_ && checked_->schema.fields() == schema.fields()) return checked_;
    try {
        const bool ignores = options_->target.new_fields == NewFields::ignore;
        auto mapping = std::make_shared<const pg::Mapping>(
            pg::map_fields(Schema(schema.fields(), Match::by_name), table_, options_->target,
                           {.doubts = pg::Doubts::accepted,
                            .left_over = ignores ? ignored : refused,
                            .takes_only_new_fields = schema.match() == Match::by_name}));
        const std::scoped_lock lock(mutex_);
        return checked_ = std::move(mapping);
    } catch (const Error& error) {
        throw Refused(error.code() == ErrorCode::input ? Status::malformed : Status::failed, error);
    }
}

}  // namespace headrace
