#include "postgres/refresh/row_origins.hpp"

#include <memory>

#include "data/values/numbers.hpp"

namespace headrace::pg {

Column RowOrigins::add(const Converted& rows) {
    const Batch& batch = rows.batch;
    const Reject first = batch.reject(0, {});
    if (inputs_.empty() || inputs_.back().input != first.input || inputs_.back().header != first.header)
        inputs_.push_back({.input = first.input, .header = first.header, .dialect = first.dialect});
    const bool has_records = keeps_records_ && !batch.schema()[0].binary;
    const auto numbers = std::make_shared<std::vector<std::int64_t>>();
    for (std::size_t row = 0; row < batch.size(); ++row) {
        numbers->push_back(static_cast<std::int64_t>(size()));
        const std::uint64_t start = records_.size();
        if (has_records) records_.append(rows.record(row));
        const Origin origin{.line = batch.line(row),
                            .record_start = start,
                            .record_size = static_cast<std::uint32_t>(records_.size() - start),
                            .input = static_cast<std::uint32_t>(inputs_.size() - 1)};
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
