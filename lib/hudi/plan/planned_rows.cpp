// Reads the rows that a plan has marked.

#include <array>
#include <utility>

#include "hudi/faults.hpp"
#include "hudi/plan/reader_state.hpp"
#include "hudi/table/slice_reader.hpp"

namespace headrace::hudi {
namespace {

/// Goes through the parts once for each step, and gives their rows the target's names. One lane uses it.
class PlannedRows {
public:
    PlannedRows(const Plan& plan, Reading reading, std::string table, bool plain_inserts, SentRows& counts)
        : differences_(plan.differences),
          mapping_(plan.reached.mapping),
          reading_(std::move(reading)),
          table_(std::move(table)),
          plain_inserts_(plain_inserts),
          counts_(&counts) {}

    [[nodiscard]] std::optional<Chunk> next(const std::stop_token& stop);

private:
    [[nodiscard]] Schema schema_of(bool key_only) const;
    [[nodiscard]] bool open_next_part();
    [[nodiscard]] Batch marked_rows(const Batch& batch);
    [[nodiscard]] Batch for_target(const Batch& batch) const;

    std::shared_ptr<const Differences> differences_;
    Mapping mapping_;
    Reading reading_;
    std::string table_;
    bool plain_inserts_;
    SentRows* counts_;

    std::size_t next_ = 0;  ///< Counts the parts once for each step.
    Step step_ = Step::remove;
    const Part* part_ = nullptr;
    Schema schema_;
    std::optional<SliceReader> reader_;
    std::uint64_t rows_read_ = 0;
};

Schema PlannedRows::schema_of(bool key_only) const {
    std::vector<Field> fields;
    for (const Feed& feed : mapping_) {
        if (feed.in_key || !key_only) fields.push_back({feed.target, reading_.schema->type_of(feed.source)});
    }
    return Schema(std::move(fields), Match::by_name);
}

bool PlannedRows::open_next_part() {
    const std::vector<Part>& parts = differences_->parts;
    while (next_ < steps.size() * parts.size()) {
        step_ = steps.at(next_ / parts.size());
        part_ = &parts[next_++ % parts.size()];
        if (part_->rows ? part_->marks.at(static_cast<std::size_t>(step_)).empty() : step_ != Step::insert) continue;
        schema_ = schema_of(step_ == Step::remove);
        reader_.emplace(
            reading_.table->storage(), part_->slice, *part_->snapshot,
            Projection(reading_.table->config(), *reading_.schema, source_columns(mapping_, step_ == Step::remove)));
        rows_read_ = 0;
        return true;
    }
    return false;
}

Batch PlannedRows::marked_rows(const Batch& batch) {
    const std::uint64_t first = std::exchange(rows_read_, rows_read_ + batch.size());
    if (!part_->rows) return batch;
    const std::vector<bool>& marks = part_->marks.at(static_cast<std::size_t>(step_));
    std::vector<std::uint32_t> rows;
    for (std::uint32_t row = 0; row < batch.size() && first + row < marks.size(); ++row) {
        if (marks[first + row]) rows.push_back(row);
    }
    return rows.size() == batch.size() ? batch : batch.take(rows);
}

Batch PlannedRows::for_target(const Batch& batch) const {
    std::vector<Column> columns;
    for (const std::string& name : source_columns(mapping_, step_ == Step::remove))
        columns.push_back(*column_named(batch, name));
    Batch rows = batch.with_columns(schema_, std::move(columns)).with_target(table_);
    if (step_ == Step::insert && plain_inserts_) return rows;
    constexpr std::array operations{Operation::remove, Operation::update, Operation::insert};
    return rows.with_changes({.operations = std::vector(rows.size(), operations.at(static_cast<std::size_t>(step_)))});
}

std::optional<Chunk> PlannedRows::next(const std::stop_token& stop) {
    while (reader_ || open_next_part()) {
        if (stop.stop_requested()) return std::nullopt;
        const std::optional<Batch> batch = reader_->next();
        if (!batch) {
            if (part_->rows && *part_->rows != rows_read_)
                throw ConcurrentChange("a file group changed while it was read");
            reader_.reset();
        } else if (const Batch rows = marked_rows(*batch); rows.size() > 0) {
            (step_ == Step::remove ? counts_->deleted : counts_->written) += rows.size();
            return for_target(rows);
        }
    }
    return std::nullopt;
}

}  // namespace

Split TableReader::rows(const Plan& plan, std::string target, bool plain_inserts, SentRows& counts) {
    const auto rows = std::make_shared<PlannedRows>(plan, state_->reading(plan.reached.mapping), std::move(target),
                                                    plain_inserts, counts);
    return [rows](const std::stop_token& stop) { return rows->next(stop); };
}

}  // namespace headrace::hudi
