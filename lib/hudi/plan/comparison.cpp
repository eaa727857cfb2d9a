#include "hudi/plan/comparison.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "hudi/faults.hpp"
#include "hudi/plan/key_index.hpp"
#include "hudi/table/slice_reader.hpp"

namespace headrace::hudi {
namespace {

using Side = Part::Side;

constexpr std::size_t most_contested = 10'000;

std::string_view cell_bytes(const Column& column, std::size_t row) {
    const auto fixed = [&](std::size_t width) {
        return std::string_view(static_cast<const char*>(column.layout().values) + (row * width), width);
    };
    switch (column.type().kind) {
        case Kind::boolean: return column.boolean(row) ? "t" : "f";
        case Kind::int16: return fixed(2);
        case Kind::int32:
        case Kind::float32:
        case Kind::date: return fixed(4);
        case Kind::decimal:
        case Kind::uuid:
        case Kind::interval: return fixed(16);
        case Kind::text:
        case Kind::bytes:
        case Kind::json: return column.text(row);
        default: return fixed(8);
    }
}

/// Equal values, and only those, give equal bytes. The hashes of keys are stored, so this must never change.
void append_cell(std::string& out, const Column& column, std::size_t row) {
    const auto put_size = [&](std::size_t size) {
        for (; size >= 0x80; size >>= 7) out += static_cast<char>(size | 0x80);
        out += static_cast<char>(size);
    };
    if (column.is_null(row)) return put_size(0);
    if (!column.type().list) {
        const std::string_view bytes = cell_bytes(column, row);
        put_size(bytes.size() + 1);
        return void(out += bytes);
    }
    const Column items = column.list(row);
    put_size(items.size() + 1);
    for (std::size_t i = 0; i < items.size(); ++i) append_cell(out, items, i);
}

/// Reads slices, and adds each row's key, rank and digest to an index. Its strings are only scratch space.
class Counter {
public:
    Counter(const Reading& reading, const Comparison& how)
        : reading_(&reading),
          key_(source_columns(*reading.mapping, true)),
          values_(source_columns(*reading.mapping, false)) {
        if (how.rewrites_count) values_.emplace_back(meta::commit_time);
    }

    void count(Part& part, std::uint32_t number, bool with_values, KeyIndex& index) {
        const Config& config = reading_->table->config();
        const Projection wanted = Projection(config, *reading_->schema, with_values ? values_ : key_)
                                      .with(config.ordering_fields)
                                      .with({meta::commit_time});
        SliceReader reader(reading_->table->storage(), part.slice, *part.snapshot, wanted);
        part.rows = 0;
        while (const std::optional<Batch> batch = reader.next()) {
            if (reading_->stop.stop_requested()) throw Error(ErrorCode::cancelled, "the run was cancelled");
            if (!std::in_range<std::uint32_t>(*part.rows + batch->size()))
                refuse("a file group has more than 4 billion rows");
            add(*batch, wanted.orderings(*batch), part, number, with_values, index);
        }
    }

private:
    void add(const Batch& batch, std::vector<std::string> ranks, Part& part, std::uint32_t number, bool with_values,
             KeyIndex& index) {
        const auto columns_of = [&](const std::vector<std::string>& names) {
            std::vector<const Column*> columns;
            for (const std::string& name : names) columns.push_back(column_named(batch, name));
            return columns;
        };
        const std::vector<const Column*> keys = columns_of(key_);
        const std::vector<const Column*> values = columns_of(with_values ? values_ : std::vector<std::string>());
        const Column& commits = *column_named(batch, meta::commit_time);
        const std::string& file_time = part.slice.base ? part.slice.base->instant : part.slice.logs.back().instant;
        for (std::size_t row = 0; row < batch.size(); ++row) {
            key_bytes_.clear();
            value_bytes_.clear();
            for (const Column* column : keys) append_cell(key_bytes_, *column, row);
            for (const Column* column : values) append_cell(value_bytes_, *column, row);
            rank_.assign(ranks[row]).append(commits.is_null(row) ? file_time : commits.text(row));
            index.add({.key_hash = XXH3_64bits(key_bytes_.data(), key_bytes_.size()),
                       .digest = XXH3_64bits(value_bytes_.data(), value_bytes_.size()),
                       .part = number,
                       .row = static_cast<std::uint32_t>((*part.rows)++),
                       .key = key_bytes_,
                       .rank = rank_});
        }
    }

    const Reading* reading_;
    std::vector<std::string> key_;
    std::vector<std::string> values_;
    std::string key_bytes_;
    std::string value_bytes_;
    std::string rank_;
};

void judge(std::span<const RowDigest> rows, Differences& plan) {
    const auto side = [&](const RowDigest& row) { return plan.parts[row.part].side; };
    const auto mark = [&](const RowDigest& row, Step step) {
        Part& part = plan.parts[row.part];
        std::vector<bool>& marks = part.marks.at(static_cast<std::size_t>(step));
        marks.resize(*part.rows);
        marks[row.row] = true;
    };
    const RowDigest* before = nullptr;
    const RowDigest* after = nullptr;
    for (const RowDigest& row : rows) {
        if (side(row) != Side::after) before = &row;
        if (side(row) == Side::before) continue;
        const RowDigest* loser = std::exchange(after, &row);
        if (loser == nullptr) continue;
        ++plan.dropped;
        plan.drops_between_partitions |=
            plan.parts[loser->part].slice.partition != plan.parts[row.part].slice.partition;
        if (plan.contested) plan.contested->insert(row.key_hash);
        if (plan.contested && plan.contested->size() > most_contested) plan.contested.reset();
    }
    if (after == nullptr) return mark(rows.back(), Step::remove);
    if (before == nullptr) return mark(*after, Step::insert);
    const bool have_digests = side(*before) != Side::both && side(*after) != Side::both;
    if (before != after && (!have_digests || before->digest != after->digest)) mark(*after, Step::update);
}

}  // namespace

std::optional<Differences> compare(std::vector<Part> parts, const Reading& reading, const Comparison& how) {
    Differences plan{.parts = std::move(parts)};
    const bool has_before = std::ranges::find(plan.parts, Side::before, &Part::side) != plan.parts.end();
    KeyIndex index;
    Counter counter(reading, how);
    for (std::uint32_t i = 0; i < plan.parts.size(); ++i)
        counter.count(plan.parts[i], i, has_before && plan.parts[i].side != Side::both, index);
    bool reaches_outside = false;
    index.each_key([&](std::span<const RowDigest> rows) {
        reaches_outside |= how.contested_outside != nullptr && how.contested_outside->contains(rows[0].key_hash);
        judge(rows, plan);
    });
    return reaches_outside ? std::nullopt : std::optional(std::move(plan));
}

void resend_survivors(Differences& differences, const Reading& reading) {
    std::vector<Part>& parts = differences.parts;
    const auto marks_of = [](Part& part, Step step) -> std::vector<bool>& {
        return part.marks.at(static_cast<std::size_t>(step));
    };
    if (std::ranges::all_of(parts, [&](Part& part) { return marks_of(part, Step::remove).empty(); })) return;
    KeyIndex index;
    Counter counter(reading, {});
    for (std::uint32_t i = 0; i < parts.size(); ++i) counter.count(parts[i], i, false, index);
    index.each_key([&](std::span<const RowDigest> rows) {
        const auto is_marked = [&](const RowDigest& row, Step step) {
            const std::vector<bool>& marks = marks_of(parts[row.part], step);
            return !marks.empty() && marks[row.row];
        };
        const RowDigest* survivor = nullptr;
        bool is_removed = false;
        for (const RowDigest& row : rows) {
            is_removed |= is_marked(row, Step::remove);
            if (parts[row.part].side != Side::before) survivor = &row;
        }
        if (!is_removed || survivor == nullptr || is_marked(*survivor, Step::insert)) return;
        Part& part = parts[survivor->part];
        marks_of(part, Step::update).resize(part.rows.value_or(0));
        marks_of(part, Step::update)[survivor->row] = true;
    });
}

}  // namespace headrace::hudi
