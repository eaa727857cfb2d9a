#include "hudi/sync/plan_source.hpp"

#include "hudi/faults.hpp"

namespace hudi {

using headrace::Batch;
using headrace::Operation;

PlanSource::PlanSource(const Plan& plan, Reading reading, std::string table, bool strict)
    : plan_(&plan), reading_(std::move(reading)), table_(std::move(table)), strict_(strict) {}

headrace::Schema PlanSource::schema_of(bool key_only) const {
    std::vector<headrace::Field> fields;
    for (const Feed& feed : *reading_.mapping) {
        if (feed.in_key || !key_only) fields.push_back({feed.target, reading_.schema->type_of(feed.source)});
    }
    return headrace::Schema(std::move(fields), headrace::Match::by_name);
}

bool PlanSource::open_next_part() {
    const std::vector<Part>& parts = plan_->parts;
    while (next_ < steps.size() * parts.size()) {
        step_ = steps.at(next_ / parts.size());
        part_ = &parts[next_++ % parts.size()];
        if (part_->rows ? part_->marks.at(static_cast<std::size_t>(step_)).empty() : step_ != Step::insert) continue;
        schema_ = schema_of(step_ == Step::remove);
        reader_.emplace(reading_.table->storage(), part_->slice, *part_->snapshot,
                        Projection(reading_.table->config(), *reading_.schema,
                                   source_columns(*reading_.mapping, step_ == Step::remove)));
        rows_read_ = 0;
        return true;
    }
    return false;
}

Batch PlanSource::marked_rows(const Batch& batch) {
    const std::uint64_t first = std::exchange(rows_read_, rows_read_ + batch.size());
    if (!part_->rows) return batch;
    const std::vector<bool>& marks = part_->marks.at(static_cast<std::size_t>(step_));
    std::vector<std::uint32_t> rows;
    for (std::uint32_t row = 0; row < batch.size() && first + row < marks.size(); ++row) {
        if (marks[first + row]) rows.push_back(row);
    }
    return rows.size() == batch.size() ? batch : batch.take(rows);
}

Batch PlanSource::for_target(const Batch& batch) const {
    std::vector<headrace::Column> columns;
    for (const std::string& name : source_columns(*reading_.mapping, step_ == Step::remove))
        columns.push_back(*column_named(batch, name));
    Batch rows = batch.with_columns(schema_, std::move(columns)).with_target(table_);
    if (step_ == Step::insert && strict_) return rows;
    constexpr std::array operations{Operation::remove, Operation::update, Operation::insert};
    return rows.with_changes({.operations = std::vector(rows.size(), operations.at(static_cast<std::size_t>(step_)))});
}

std::optional<headrace::Chunk> PlanSource::next(std::stop_token stop) {
    while (reader_ || open_next_part()) {
        if (stop.stop_requested()) return std::nullopt;
        const std::optional<Batch> batch = reader_->next();
        if (!batch) {
            if (part_->rows && *part_->rows != rows_read_)
                throw ConcurrentChange("a file group changed while it was read");
            reader_.reset();
        } else if (const Batch rows = marked_rows(*batch); rows.size() > 0) {
            sent_.at(static_cast<std::size_t>(step_)) += rows.size();
            return for_target(rows);
        }
    }
    if (std::exchange(ended_, true)) return std::nullopt;
    headrace::Chunk end;
    end.checkpoint = {.split = "snapshot", .offset = 1};
    return end;
}

}  // namespace hudi
