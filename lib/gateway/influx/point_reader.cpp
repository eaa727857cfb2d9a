#include "gateway/influx/point_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <ranges>

#include "base/strings.hpp"
#include "gateway/table_job.hpp"
#include "postgres/target/key.hpp"

namespace headrace {
namespace {

using Status = Receipt::Status;

constexpr std::size_t no_column = std::string::npos;
constexpr std::size_t batch_cells = 32'768;
constexpr std::size_t most_plans = 16;

std::int64_t microseconds_of(std::int64_t nanoseconds) {
    return std::chrono::floor<std::chrono::microseconds>(std::chrono::nanoseconds(nanoseconds)).count();
}

/// The index of a batch whose text columns are views into a request's body. All of it lies in one buffer.
class PointColumns {
public:
    PointColumns(std::shared_ptr<Buffer> buffer, std::size_t columns, std::size_t rows)
        : buffer_(std::move(buffer)), columns_(columns), stride_(rows + 1), bitmap_bytes_((rows / 8) + 1) {
        const std::size_t bytes =
            (2 * stride_ * (sizeof(std::int64_t) + (columns * sizeof(std::uint32_t)))) + (2 * columns * bitmap_bytes_);
        times_ = static_cast<std::int64_t*>(std::memset(buffer_->room(bytes), 0, bytes));
    }

    /// Column 0 of the text holds the raw lines, since the time is no text.
    void set(std::size_t column, std::size_t row, std::uint32_t start, std::uint32_t end) {
        starts(column)[row] = start;
        starts(column)[stride_ + row] = end;
        bitmap(column)[row / 8] |= static_cast<std::uint8_t>(1U << (row % 8));
    }

    void set_row(std::size_t row, std::int64_t time, std::uint64_t line) {
        times_[row] = time;
        times_[stride_ + row] = static_cast<std::int64_t>(line);
    }

    [[nodiscard]] Batch finish(const Schema& schema, std::string_view text, std::size_t rows) const {
        const auto text_column = [&](std::size_t column) {
            const std::uint8_t* given = bitmap(column);
            std::uint8_t* absent = bitmap(columns_ + column);
            // The raw lines are there for every row.
            const bool is_full = std::equal(given, given + bitmap_bytes_, bitmap(0));
            for (std::size_t i = 0; i < bitmap_bytes_ && !is_full; ++i) absent[i] = bitmap(0)[i] ^ given[i];
            return Column(Kind::text, rows,
                          {.validity = is_full ? nullptr : given,
                           .absent = is_full ? nullptr : absent,
                           .values = text.data(),
                           .starts = starts(column),
                           .ends = starts(column) + stride_,
                           .readable_bytes = text.size() + Buffer::padding,
                           .owner = buffer_});
        };
        std::vector<Column> columns{Column(schema[0].type, rows, {.values = times_, .owner = buffer_})};
        for (std::size_t column = 1; column < columns_; ++column) columns.push_back(text_column(column));
        return {schema,
                std::move(columns),
                {.input = request_name,
                 .lines = Column(Kind::int64, rows, {.values = times_ + stride_, .owner = buffer_}),
                 .raw = text_column(0)}};
    }

private:
    [[nodiscard]] std::uint32_t* starts(std::size_t column) const {
        return reinterpret_cast<std::uint32_t*>(times_ + (2 * stride_)) + (2 * column * stride_);
    }
    [[nodiscard]] std::uint8_t* bitmap(std::size_t number) const {
        return reinterpret_cast<std::uint8_t*>(starts(columns_)) + (number * bitmap_bytes_);
    }

    std::shared_ptr<Buffer> buffer_;
    std::size_t columns_;
    std::size_t stride_;
    std::size_t bitmap_bytes_;
    std::int64_t* times_;
};

}  // namespace

PointReader::PointReader(PointJob& job, detail::LentConnection& lent, std::vector<RequestResult>& requests)
    : RequestRows(requests, job.context().options.max_errors), job_(&job), lent_(&lent) {
    lent.find_table = [this](const std::string& sql_name) {
        const Destination& destination = destinations_.at(sql_name);
        Target target = without_ddl(destination.job->options().target);
        target.table = sql_name;
        return detail::LentConnection::LockedTable{
            .target = {.target = std::move(target), .sql_name = sql_name, .doubts = pg::Doubts::accepted},
            .table = destination.table};
    };
}

void PointReader::open() {
    for (RequestResult& request : requests()) {
        if (request.settled) continue;
        begin(request);
        next_line() += request.pending->points->lines;
        for (const PointRequest::Part& part : request.pending->points->parts) {
            const Share share{.request = &request, .part = &part};
            if (!part.refusal.empty()) {
                shares_.push_back(share);
                continue;
            }
            Destination& destination = destinations_[part.table->sql_name()];
            destination.job = part.table;
            destination.shares.push_back(share);
        }
    }
    lock_tables();
    bool must_start_over = false;
    for (auto& [sql_name, destination] : destinations_) {
        for (Share& share : destination.shares) {
            try {
                plan(destination, share);
                share.request->has_drifted = has_drifted(destination, share) || share.request->has_drifted;
            } catch (const Refused& refused) {
                share.request->settled = refused.receipt;
            }
            must_start_over = must_start_over || share.request->has_drifted || share.request->settled;
            shares_.push_back(std::move(share));
        }
    }
    if (must_start_over) start_over("a table must be altered, or a request was refused");
}

void PointReader::lock_tables() {
    if (destinations_.empty()) return;
    pg::Connection& connection = *lent_->connection;
    std::vector<std::string> names;
    for (const auto& [sql_name, destination] : destinations_) {
        pg::lock_table(connection, names.emplace_back(sql_name), pg::upserts(destination.job->options().target));
    }
    static const std::string sql = [] {
        std::string stamp(pg::table_stamp_sql);
        for (std::size_t at = 0; (at = stamp.find("$1", at)) != std::string::npos;) stamp.replace(at, 2, "name");
        return fmt::format("SELECT name, {} FROM pg_catalog.unnest($1::text[]) name", stamp);
    }();
    for (const Record& row : connection.query_often(sql, pg::array_parameter(names))) {
        Destination& destination = destinations_.at(row.text(0));
        destination.table = destination.job->recent_table().get(
            connection, row.text(0), pg::upserts(destination.job->options().target), row.text(1));
        job_->note_table(*destination.table);
    }
}

void PointReader::plan(Destination& destination, Share& share) {
    // Only a column of whole numbers can keep the nanoseconds.
    const pg::TableColumn* time = destination.table->find("time");
    const bool keeps_nanoseconds = time != nullptr && time->type.is(pg::Codec::int8);
    const Schema schema = share.part->schema(keeps_nanoseconds ? Kind::int64 : Kind::timestamptz, share.fields);
    const auto recent = destination.plans | std::views::reverse | std::views::take(most_plans);
    if (const auto known = std::ranges::find(recent, schema, &Plan::schema); known != recent.end()) {
        share.plan = &*known;
        return;
    }
    Plan& plan = destination.plans.emplace_back(Plan{.schema = schema});
    share.plan = &plan;
    Target target = destination.job->options().target;
    if (target.new_fields != NewFields::add) target.new_fields = NewFields::ignore;
    try {
        plan.mapping =
            pg::map_fields(schema, destination.table, target,
                           {.doubts = pg::Doubts::accepted, .wants_exact_names = target.new_fields == NewFields::add});
    } catch (const Error& error) {
        if (error.code() != ErrorCode::input) throw Refused(Status::failed, error);
        plan.refusal = fmt::format("{}: {}", destination.job->label(), error.failure().message);
        return;
    }
    if (!plan.mapping->added.empty() && destination.table->columns.size() + plan.mapping->added.size() > most_columns)
        plan.refusal = fmt::format("{} would have more than {} columns", destination.job->label(), most_columns);
    const std::vector<std::size_t>& ignored = plan.mapping->ignored;
    const NewFields policy = destination.job->options().target.new_fields;
    const bool refuses = policy != NewFields::ignore && policy != NewFields::add;
    if (refuses && !ignored.empty() && ignored.front() == 0)
        plan.refusal = fmt::format("{} has no column \"time\"", destination.job->label());
    std::vector<Field> taken;
    for (std::size_t field = 0; field < schema.size(); ++field) {
        const bool is_refused = refuses && std::ranges::binary_search(ignored, field);
        plan.columns.push_back(is_refused ? no_column : taken.size());
        if (!is_refused) taken.push_back(schema[field]);
    }
    plan.taken = Schema(std::move(taken), Match::by_name);
}

bool PointReader::has_drifted(const Destination& destination, const Share& share) const {
    const Target& target = destination.job->options().target;
    if (target.new_fields != NewFields::add || !share.plan->refusal.empty()) return false;
    const pg::Mapping& mapping = *share.plan->mapping;
    // Most values are of the very kind that their column was made for, and need not be looked at.
    const auto always_fits = [&](const pg::Binding& binding) {
        const pg::ColumnType& type = binding.column->type;
        const Field& field = mapping.schema[binding.field];
        return type.modifier < 0 && type.as_type() == field.looks_like.value_or(field.type);
    };
    if (mapping.added.empty() && std::ranges::all_of(mapping.bindings, always_fits)) return false;
    bool has_any = false;
    for (std::size_t first = 0; first < share.part->measurement.points.size();) {
        const Chunk chunk = read_points(share, first);
        for (const Batch& batch : chunk.batches) {
            has_any = note_drift(*share.request->pending, batch, mapping, target, job_->context().options.postgres) ||
                      has_any;
        }
    }
    return has_any;
}

Chunk PointReader::read_points(const Share& share, std::size_t& first) const {
    const influx::Measurement& measurement = share.part->measurement;
    const std::string_view text = share.request->pending->rows();
    const std::string& refusal = share.plan != nullptr ? share.plan->refusal : share.part->refusal;
    const std::size_t width = refusal.empty() ? share.plan->taken.size() : 1;
    const std::span points =
        std::span(measurement.points)
            .subspan(first)
            .first(std::min(measurement.points.size() - first, std::min<std::size_t>(batch_cells / width, 8192)));
    const influx::Measurement::Cell* cell =
        measurement.cells.data() + (first > 0 ? measurement.points[first - 1].cells_end : 0);
    first += points.size();

    Chunk chunk;
    const std::uint64_t lines_before = share.request->first_line - 1;
    const auto reject = [&](const influx::Measurement::Point& point, std::string why, std::string column) {
        chunk.rejects.push_back({.input = request_name,
                                 .line = lines_before + point.line,
                                 .column = std::move(column),
                                 .error = std::move(why),
                                 .raw = std::string(text.substr(point.start, point.end - point.start)),
                                 .sqlstate = refusal.empty() ? "42703" : "42000"});
    };
    if (!refusal.empty()) {
        for (const influx::Measurement::Point& point : points) reject(point, refusal, {});
        return chunk;
    }
    std::vector<std::size_t> column_of;
    for (const std::size_t field : share.fields) column_of.push_back(share.plan->columns[field]);
    const bool lacks_columns = width < share.plan->schema.size();
    const bool keeps_nanoseconds = share.plan->taken[0].type.kind == Kind::int64;
    PointColumns columns(indexes_.take(), width, points.size());
    std::size_t row = 0;
    for (const influx::Measurement::Point& point : points) {
        const std::span cells(cell, measurement.cells.data() + point.cells_end);
        cell += cells.size();
        const auto has_no_column = [&](const auto& each) { return column_of[each.key] == no_column; };
        if (const auto stray = lacks_columns ? std::ranges::find_if(cells, has_no_column) : cells.end();
            stray != cells.end()) {
            const std::string& name = measurement.keys[stray->key].name;
            reject(point, fmt::format("{} has no column {}", share.part->table->label(), in_quotes(name)), name);
            continue;
        }
        for (const influx::Measurement::Cell& each : cells) columns.set(column_of[each.key], row, each.start, each.end);
        columns.set(0, row, point.start, point.end);
        columns.set_row(row++, keeps_nanoseconds ? point.nanoseconds : microseconds_of(point.nanoseconds),
                        lines_before + point.line);
    }
    if (row == 0) return chunk;
    Batch& batch = chunk.batches.emplace_back(
        columns.finish(share.plan->taken, text, row).with_target(share.part->table->sql_name()));
    // Only a tag or a string can be such a value.
    const auto is_text_for_other = [&](const pg::Binding& binding) {
        return share.plan->schema[binding.field].looks_like == Type(Kind::text) &&
               !binding.column->type.is(pg::Codec::text);
    };
    if (const auto& mapping = share.plan->mapping; mapping && std::ranges::any_of(mapping->bindings, is_text_for_other))
        reject_misfits(batch, *mapping, share.part->table->options().target, chunk.rejects);
    return chunk;
}

std::optional<Chunk> PointReader::read() {
    while (unparsed_ < requests().size()) {
        const RequestResult& request = requests()[unparsed_++];
        if (request.settled || request.pending->points->rejects.empty()) continue;
        Chunk chunk;
        chunk.rejects = request.pending->points->rejects;
        for (Reject& reject : chunk.rejects) {
            reject.input = request_name;
            reject.line += request.first_line - 1;
        }
        return chunk;
    }
    if (at_ == shares_.size()) return std::nullopt;
    Chunk chunk = read_points(shares_[at_], point_);
    if (point_ == shares_[at_].part->measurement.points.size()) {
        ++at_;
        point_ = 0;
    }
    return chunk;
}

}  // namespace headrace
