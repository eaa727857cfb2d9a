#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "headrace/error.hpp"
#include "io/byte_stream.hpp"

namespace headrace {

/// Neighbours in a reject file that have the same input, header and reading.
struct RejectGroup {
    std::uint64_t first_line = 0;  ///< In the reject file.
    std::vector<Reject> rows{};
};

/// Takes a reject file apart. The same bytes always give the same groups.
class RejectReader {
public:
    RejectReader(const Input& input, std::size_t max_row_bytes, const std::stop_token& stop);

    /// Nothing at the end. Throws if a line is not a rejected row.
    [[nodiscard]] std::optional<RejectGroup> next(const std::stop_token& stop);

private:
    [[nodiscard]] std::string_view peek_line(const std::stop_token& stop);
    [[nodiscard]] std::optional<Reject> read_row(const std::stop_token& stop);
    [[noreturn]] void refuse(std::string_view why, std::string remedy) const;

    std::string name_;
    std::size_t max_row_bytes_;
    std::unique_ptr<Lookahead> input_;
    std::uint64_t line_ = 0;
    std::size_t bytes_ = 0;  ///< Read since the last group.
    std::optional<Reject> ahead_;
};

}  // namespace headrace
