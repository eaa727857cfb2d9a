#pragma once

// One line of a reject file. Users keep these, so their form must not change.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "headrace/error.hpp"

namespace headrace {

/// The values of the key `state`. They are equally long, so that one can be written over another.
namespace reject_state {
inline constexpr std::string_view pending = "pending";  ///< The rows around it are not known to have committed.
inline constexpr std::string_view missing = "missing";  ///< They have, and the table lacks this one.
inline constexpr std::string_view expired = "expired";  ///< They were rolled back, or have been replaced since.
}  // namespace reject_state

/// What a line says of the run that wrote it. An empty member is left out.
struct RejectOrigin {
    std::string version{};  ///< Of the input, if that is a local file.
    std::string table{};
    std::string label{};
    std::string run{};
    std::string state{};
};

/// Where a line is in its file.
struct RejectPlace {
    std::uint64_t start = 0;
    std::size_t size = 0;
    // Where the values of these keys begin in the line. Both are 0 if either is absent.
    std::size_t run = 0;
    std::size_t state = 0;
};

struct RejectLine {
    RejectOrigin origin;
    RejectPlace place;
    std::uint64_t mark = 0;
    std::uint64_t row = 0;           ///< Equal for the same row of the same input, table and label, read the same way.
    std::uint64_t labelled_row = 0;  ///< The same, from just the keys that release 0.1 wrote.
};

/// Tells a row from the others of its run.
[[nodiscard]] std::uint64_t reject_mark(std::string_view input, std::uint64_t line);
/// The time now, always in equally many characters.
[[nodiscard]] std::string new_run_name();
[[nodiscard]] std::string reject_line(const Reject& reject, const RejectOrigin& origin);
[[nodiscard]] RejectPlace place_of(std::string_view line, std::uint64_t start);
[[nodiscard]] std::optional<RejectLine> parse_reject_line(std::string_view line, std::uint64_t start = 0);

}  // namespace headrace
