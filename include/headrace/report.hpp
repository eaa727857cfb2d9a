#pragma once

#include <chrono>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace headrace {

/// Something about an input that no option said, and that was worked out from a sample of it.
struct Decision {
    std::string input{};   ///< Empty for a decision about a column.
    std::string column{};  ///< Empty for a decision about a whole input.
    std::string option{};  ///< The option that would overrule it, such as "delimiter".
    std::string value{};   ///< As that option would take it.

    auto operator<=>(const Decision&) const = default;
};

/// What rows did to a destination that may have had them already.
struct RowCounts {
    std::uint64_t inserted = 0;
    std::uint64_t updated = 0;
    std::uint64_t unchanged = 0;
    std::uint64_t deleted = 0;  ///< Rows of the destination, not of the input.

    RowCounts& operator+=(const RowCounts& more) {
        inserted += more.inserted;
        updated += more.updated;
        unchanged += more.unchanged;
        deleted += more.deleted;
        return *this;
    }
};

/// A file that a load of new files has not loaded, although it is new or has changed.
struct FileProblem {
    std::string file{};
    bool has_changed = false;  ///< An earlier version of it is in the table.
    std::string error{};
};

/// What has become of the rows so far. A graph's report adds up those of its jobs.
struct Report {
    std::uint64_t rows_loaded = 0;       ///< Committed.
    std::uint64_t rows_rejected = 0;     ///< Set aside, each with its origin and reason.
    std::uint64_t rows_skipped = 0;      ///< Left out on purpose, by a filter, a trigger or a rule.
    std::uint64_t rows_uncommitted = 0;  ///< In an open transaction or, once a run has failed, rolled back.
    std::uint64_t rows_unknown = 0;      ///< In a commit whose result could not be learned.

    std::uint64_t bytes_read = 0;   ///< Of the inputs as they are stored. Graphs only.
    std::uint64_t bytes_total = 0;  ///< 0 when a source cannot tell. Graphs only.
    double seconds = 0;             ///< Graphs only.

    std::uint64_t commits = 0;
    unsigned retries = 0;
    std::size_t slots = 0;        ///< How many take rows.
    bool resumed = false;         ///< An earlier run of the label had committed rows; they are not counted here.
    bool already_loaded = false;  ///< ... and had left nothing to do.

    // Graphs only. The lists are filled in when the run ends, and each keeps its first 1,000 entries.
    std::uint64_t lines_skipped = 0;  ///< Lines of a file that are no rows, such as titles, comments and empty rows.
    std::vector<std::string> warnings{};
    std::vector<Decision> decisions{};

    // These three add up to `rows_loaded`, except that changes and transactions count in none of them.
    std::uint64_t rows_inserted = 0;
    std::uint64_t rows_updated = 0;
    std::uint64_t rows_unchanged = 0;
    std::uint64_t rows_deleted = 0;  ///< Stored rows that a replace or a sync has removed.
    /// What a sink is doing besides taking rows, such as "building indexes". Empty if nothing.
    std::string phase{};

    // For a load of new files.
    std::uint64_t files_loaded = 0;
    std::uint64_t files_known = 0;    ///< They were loaded before, or are empty.
    std::uint64_t files_waiting = 0;  ///< They are still being written.
    std::vector<FileProblem> file_problems{};

    std::uint64_t rows_rejected_earlier = 0;  ///< By earlier runs of a label that was not complete.
};

/// Where the time of one transaction went.
struct Timing {
    std::chrono::nanoseconds queue{};   ///< Its oldest request waited for a slot. Gateways only.
    std::chrono::nanoseconds begin{};   ///< Getting a connection, and locking and checking the table.
    std::chrono::nanoseconds encode{};  ///< The client converted rows.
    std::chrono::nanoseconds copy{};    ///< The destination took them.
    std::chrono::nanoseconds commit{};
};

}  // namespace headrace
