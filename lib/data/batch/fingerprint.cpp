#include "data/batch/fingerprint.hpp"

#include <fmt/format.h>

#include <vector>

#include "base/hash.hpp"
#include "data/batch/cells.hpp"

namespace headrace {
namespace {

std::uint64_t hash_value(const Column& column, std::size_t row, std::uint64_t seed) {
    const Type type = column.type();
    if (type.list) {
        const Column items = column.list(row);
        for (std::size_t i = 0; i < items.size(); ++i)
            seed = hash_number(items.is_null(i) ? 0 : hash_value(items, i, 1), seed);
        return hash_number(items.size(), seed);
    }
    if (holds_bytes(type)) return hash_bytes(column.text(row), seed);
    if (type.kind == Kind::boolean) return hash_number(column.boolean(row) ? 1 : 0, seed);
    const std::size_t width = fixed_width(type);
    return hash_bytes({static_cast<const char*>(column.layout().values) + (row * width), width}, seed);
}

}  // namespace

void Fingerprint::add(const Batch& batch) {
    std::vector<std::uint64_t> hashes(batch.size());
    for (std::size_t i = 0; i < batch.columns().size(); ++i) {
        const Column& column = batch.column(i);
        // Neither the type of a NULL nor a field that a row lacks may count: those depend on the row's neighbours.
        const std::uint64_t null = hash_bytes(batch.schema()[i].name);
        const std::uint64_t seed = hash_bytes(column.type().name(), null);
        for (std::size_t row = 0; row < batch.size(); ++row) {
            if (!column.is_absent(row)) hashes[row] += column.is_null(row) ? null : hash_value(column, row, seed);
        }
    }
    for (std::size_t row = 0; row < batch.size(); ++row) sum_ += hash_number(hashes[row], batch.line(row));
    rows_ += batch.size();
}

void Fingerprint::add(const Reject& reject) {
    sum_ += hash_number(1, reject.line);
    ++rows_;
}

std::string Fingerprint::text() const {
    return fmt::format("rows:{}:{:016x}", rows_, sum_);
}

}  // namespace headrace
