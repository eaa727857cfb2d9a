#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "headrace/batch.hpp"

namespace headrace {

/// An index of pandas that counts in equal steps. pandas stores no column for it, only its ends in the metadata.
struct RangeIndex {
    std::string name;
    std::int64_t start = 0;
    std::int64_t step = 1;
    std::uint64_t size = 0;

    /// Reads the value of the metadata's key `pandas`. Gives nothing unless there is such an index, with a name that
    /// none of the `stored` fields has.
    [[nodiscard]] static std::optional<RangeIndex> from_metadata(std::string_view json, const Schema& stored);

    /// The schema with the index as its first field, which is where pandas' reset_index() puts it.
    [[nodiscard]] Schema added_to(const Schema& stored) const;
    /// The same for rows, of which the first is number `first_row`, from 0.
    [[nodiscard]] Batch added_to(const Batch& stored, std::uint64_t first_row) const;

    /// For an input with more or fewer rows than the index has. Metadata outlasts a filter or a slice, and nothing
    /// then says which rows are left.
    [[noreturn]] void refuse_other_size(std::string_view input) const;
};

}  // namespace headrace
