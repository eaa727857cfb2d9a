#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "headrace/error.hpp"
#include "headrace/source.hpp"
#include "io/byte_stream.hpp"
#include "reject_file/reject_repair.hpp"

namespace headrace {

/// Rows of a reject file that have the same input, header and reading. One with an `error` cannot be loaded as it is.
struct RejectGroup {
    std::uint64_t first_line = 0;  ///< In the reject file.
    std::vector<Reject> rows{};
};

/// Takes a reject file apart. Rows are written in the order in which they are found, but the later of two with one key
/// must win as it would have, so each run's rows are put back into the order of their inputs, 32 MiB at a time.
/// Rows that have loaded or expired, or are for another table or other options, are left out.
/// The same bytes always give the same groups.
class RejectReader {
public:
    RejectReader(const Input& input, std::size_t max_row_bytes, const SourceContext& context);

    /// Nothing at the end. Throws if a line is not a rejected row, or if the table may have it already.
    [[nodiscard]] std::optional<RejectGroup> next(const std::stop_token& stop);

private:
    struct Entry {
        Reject row;
        std::string run;
        std::uint64_t line = 0;  ///< In the reject file.
        std::size_t rank = 0;    ///< Of its run and input, by their first rows.
    };

    [[nodiscard]] bool is_wanted(const RejectLine& line);
    [[nodiscard]] bool has_same_options(const RejectOrigin& origin);
    void check_is_missing(const RejectLine& line);
    [[nodiscard]] Reject row_of(const RejectLine& line) const;
    void report_left_out();
    void read_window(const std::stop_token& stop);
    [[nodiscard]] std::string_view peek_line(const std::stop_token& stop);
    [[nodiscard]] std::optional<RejectLine> read_line(const std::stop_token& stop);
    [[noreturn]] void refuse(std::string_view why, std::string remedy) const;

    std::string name_;
    std::size_t max_row_bytes_;
    std::string path_;
    std::shared_ptr<RejectRepair> repair_;
    const std::map<std::string, RejectRepair::Table>* tables_;
    bool commits_in_parts_;
    Log log_;
    std::unique_ptr<Lookahead> input_;
    std::uint64_t line_ = 0;
    std::size_t bytes_ = 0;  ///< Of the window.
    std::deque<Entry> window_;
    std::uint64_t own_rows_ = 0;
    std::uint64_t wanted_rows_ = 0;
    std::uint64_t expired_rows_ = 0;
    std::uint64_t applied_rows_ = 0;
    std::set<std::pair<std::string, std::string>> intact_;  ///< The tables and stamps that have been compared.
    std::map<std::string, std::uint64_t> rows_of_other_tables_;
    std::map<std::string, std::uint64_t> rows_by_lacking_option_;
    /// By a hash of each row, a hash of the first run that has rejected it.
    std::unordered_map<std::uint64_t, std::uint64_t> runs_;
};

}  // namespace headrace
