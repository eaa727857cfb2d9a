#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "base/hash.hpp"
#include "base/require.hpp"
#include "base/strings.hpp"
#include "headrace/hudi.hpp"
#include "headrace/log_text.hpp"
#include "hudi/faults.hpp"
#include "hudi/plan/reader_state.hpp"
#include "hudi/table/slice_reader.hpp"

namespace headrace::hudi {

/// The timeline is listed once, so a retry reads the same commit again. Splits run side by side, and only read what
/// open() has prepared.
class HudiSource final : public Source {
public:
    explicit HudiSource(HudiOptions options) : options_(std::move(options)) {
        require(!options_.location.empty(), "a Hudi source needs a `location`");
        for (const std::string& instant : {options_.after, options_.until}) {
            if (!instant.empty()) check_instant(instant);
        }
        require(options_.until.empty() || options_.after <= options_.until, "`after` is later than `until`");
    }

    [[nodiscard]] std::string name() const override { return printable(without_secrets(options_.location), 300); }
    [[nodiscard]] Schema schema() const override { return schema_; }

    SourceInfo open(const SourceContext& context) override {
        if (!is_prepared_) as_input_error([&] { prepare(context.stop); });
        is_prepared_ = true;
        next_split_ = 0;
        const Snapshot& snapshot = table_->state_->snapshot;
        // The commits that have been archived since, and the table's place, change nothing about its rows.
        std::string content = fmt::format("{} {} {}", options_.after, snapshot.newest(), fmt::join(columns_, ","));
        for (const Part& part : plan_ ? plan_->differences->parts : parts_) {
            content += ' ' + (part.slice.base ? part.slice.base->name : "");
            for (const DataFile& log : part.slice.logs)
                content += fmt::format("+{}:{}", log.name, fmt::join(log.written_by, ","));
        }
        return {.replayable = true,
                .fingerprint = fmt::format("hudi {:016x}", hash_bytes(content)),
                .max_splits = std::max<std::size_t>(parts_.size(), 1),
                .repeats_chunks = true,
                .rereads = true};
    }

    Split next_split(std::stop_token /*stop*/) override {
        const std::size_t number = next_split_++;
        if (number >= (plan_ ? 1 : parts_.size())) return {};
        // The same rows always come in the same batches, and the jobs drop those that they have.
        return [this, number, rows = plan_ ? table_->rows(*plan_, {}, false, counts_) : rows_of(parts_[number]),
                batches = std::uint64_t{0}, line = std::uint64_t{1}](const std::stop_token& stop) mutable {
            std::optional<Chunk> chunk = as_input_error([&] { return rows(stop); });
            if (!chunk) return chunk;
            Batch& batch = chunk->batches.at(0);
            batch =
                batch.with_provenance({.input = plan_ ? name() : input_name(parts_[number].slice), .first_line = line});
            line += batch.size();
            chunk->checkpoint = {.split = std::to_string(number), .offset = ++batches};
            return chunk;
        };
    }

private:
    template <class Read>
    static std::invoke_result_t<Read> as_input_error(Read read) {
        try {
            return read();
        } catch (const ConcurrentChange& change) {
            refuse(change.what(), "The table was cleaned while it was read. Run it again.");
        }
    }

    [[nodiscard]] static std::string input_name(const Slice& slice) {
        return path_in(slice.partition, slice.base ? slice.base->name : slice.logs.front().name);
    }

    void prepare(const std::stop_token& stop) {
        table_ = std::make_unique<TableReader>(options_.location, options_.until, stop);
        const TableFacts facts = table_->facts();
        if (facts.columns.empty() && table_->instant().empty()) return;
        columns_ = options_.columns;
        for (const TableFacts::Column& column : facts.columns) {
            if (options_.columns.empty() && !column.is_meta) columns_.push_back(column.name);
        }
        parts_ = table_->state_->all_parts();
        if (!options_.after.empty()) plan_changes(facts);
        const TableSchema& table = *table_->state_->reading({}).schema;
        std::vector<Field> fields;
        for (const std::string& column : columns_) fields.push_back({column, table.type_of(column)});
        schema_ = Schema(std::move(fields), Match::by_name);
    }

    /// The partition is part of the key, since Hudi lets one key stand in several.
    void plan_changes(const TableFacts& facts) {
        const std::vector<std::string> key = key_with_partition(facts, std::exchange(parts_, {}), true);
        for (const std::string& column : key) {
            if (std::ranges::count(columns_, column) == 0) columns_.push_back(column);
        }
        PlanRequest request{.after = options_.after};
        for (const std::string& column : columns_)
            request.mapping.emplace_back(column, column, std::ranges::count(key, column) > 0);
        plan_ = table_->plan(request);
        if (plan_ && !plan_->why_full.empty())
            refuse(fmt::format("the changes since {} cannot be determined: {}", options_.after, plan_->why_full),
                   "Read the whole table, without `after`.");
        if (!plan_ || key == facts.key) return;
        Mapping narrow;
        for (const std::string& column : facts.key) narrow.emplace_back(column, column, true);
        Differences differences = *plan_->differences;
        resend_survivors(differences, table_->state_->reading(narrow));
        plan_->differences = std::make_shared<const Differences>(std::move(differences));
    }

    [[nodiscard]] Split rows_of(const Part& part) {
        return [this, &part, reading = table_->state_->reading({}),
                reader = std::shared_ptr<SliceReader>()](const std::stop_token& stop) mutable -> std::optional<Chunk> {
            // Making the reader merges the slice's logs, which is the lane's work.
            if (!reader) {
                reader = std::make_shared<SliceReader>(reading.table->storage(), part.slice, *part.snapshot,
                                                       Projection(reading.table->config(), *reading.schema, columns_));
            }
            while (const std::optional<Batch> batch = stop.stop_requested() ? std::nullopt : reader->next()) {
                if (batch->size() == 0) continue;
                std::vector<Column> columns;
                for (const std::string& column : columns_) columns.push_back(*column_named(*batch, column));
                return batch->with_columns(schema_, std::move(columns));
            }
            return std::nullopt;
        };
    }

    HudiOptions options_;
    bool is_prepared_ = false;
    std::unique_ptr<TableReader> table_;
    std::vector<std::string> columns_;
    Schema schema_;
    std::vector<Part> parts_;   ///< For the whole table.
    std::optional<Plan> plan_;  ///< For its changes.
    SentRows counts_;
    std::size_t next_split_ = 0;
};

}  // namespace headrace::hudi

std::shared_ptr<headrace::Source> headrace::read_hudi(HudiOptions options) {
    return std::make_shared<hudi::HudiSource>(std::move(options));
}
