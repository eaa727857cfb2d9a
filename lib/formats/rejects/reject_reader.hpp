#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "headrace/error.hpp"
#include "io/byte_stream.hpp"

namespace headrace {

/// Rows of a reject file that have the same input, header and reading. One with an `error` cannot be loaded as it is.
struct RejectGroup {
    std::uint64_t first_line = 0;  ///< In the reject file.
    std::vector<Reject> rows{};
};

/// Takes a reject file apart. Rows are written in the order in which they are found, but the later of two with one key
/// must win as it would have, so each run's rows are put back into the order of their inputs, 32 MiB at a time.
/// The same bytes always give the same groups.
class RejectReader {
public:
    RejectReader(const Input& input, std::size_t max_row_bytes, const std::stop_token& stop);

    /// Nothing at the end. Throws if a line is not a rejected row.
    [[nodiscard]] std::optional<RejectGroup> next(const std::stop_token& stop);

private:
    struct Entry {
        Reject row;
        std::string run;
        std::uint64_t line = 0;  ///< In the reject file.
        std::size_t rank = 0;    ///< Of its run and input, by their first rows.
    };

    void read_window(const std::stop_token& stop);
    [[nodiscard]] std::string_view peek_line(const std::stop_token& stop);
    [[nodiscard]] std::optional<Entry> read_entry(const std::stop_token& stop);
    [[noreturn]] void refuse(std::string_view why, std::string remedy) const;

    std::string name_;
    std::size_t max_row_bytes_;
    std::unique_ptr<Lookahead> input_;
    std::uint64_t line_ = 0;
    std::size_t bytes_ = 0;  ///< Of the window.
    std::deque<Entry> window_;
};

}  // namespace headrace
