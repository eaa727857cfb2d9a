#include "postgres/refresh/row_origins.hpp"

#include <algorithm>
#include <memory>
#include <span>

#include "data/batch/clocks.hpp"
#include "data/batch/csv_record.hpp"
#include "data/values/numbers.hpp"

namespace headrace::pg {
namespace {

constexpr std::size_t most_recent_inputs = 64;

}  // namespace

Column RowOrigins::add(const Converted& rows) {
    const Batch& batch = rows.batch;
    const bool has_records = keeps_records_ && !batch.schema()[0].binary;
    const auto numbers = std::make_shared<std::vector<std::int64_t>>();
    const std::optional<Column>& raw = batch.provenance().raw;
    // A typed row's reading notes its absent values and its offsets, so only those make it differ from its neighbour's.
    const bool readings_differ = has_records && !raw && std::ranges::any_of(batch.columns(), [](const Column& column) {
                                     return column.layout().absent != nullptr || has_own_offsets(column);
                                 });
    std::size_t input = 0;
    for (std::size_t row = 0; row < batch.size(); ++row) {
        numbers->push_back(static_cast<std::int64_t>(size()));
        if (row == 0 || readings_differ) {
            const Reject record = batch.reject(row, {});
            const auto is_like = [&](const Reject& other) {
                return other.input == record.input && other.reading == record.reading && other.header == record.header;
            };
            const auto recent = std::span(inputs_).last(std::min(inputs_.size(), most_recent_inputs));
            const auto known = std::ranges::find_if(recent, is_like);
            input = inputs_.size() - static_cast<std::size_t>(recent.end() - known);
            if (known == recent.end())
                inputs_.push_back({.input = record.input, .header = record.header, .reading = record.reading});
        }
        const std::uint64_t start = records_.size();
        if (has_records) records_.append(raw ? std::string(raw->text(row)) : csv_record(batch, row));
        const Origin origin{.line = batch.line(row),
                            .record_start = start,
                            .record_size = static_cast<std::uint32_t>(records_.size() - start),
                            .input = static_cast<std::uint32_t>(input)};
        origins_.append({reinterpret_cast<const char*>(&origin), sizeof origin});
    }
    return {Kind::int64, batch.size(), {.values = numbers->data(), .owner = numbers}};
}

Reject RowOrigins::reject(std::uint64_t number) const {
    const auto origin = load<Origin>(origins_.read(number * sizeof(Origin), sizeof(Origin)).data());
    Reject reject = inputs_.at(origin.input);
    reject.line = origin.line;
    reject.raw = records_.read(origin.record_start, origin.record_size);
    return reject;
}

}  // namespace headrace::pg
