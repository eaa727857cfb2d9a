#pragma once

// One line of a reject file. Users keep these, so their form must not change.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/error.hpp"

namespace headrace {

/// The values of the key `state`. They are equally long, so that one can be written over another.
namespace reject_state {
inline constexpr std::string_view pending = "pending";  ///< A transaction that decides about it has not ended.
inline constexpr std::string_view missing = "missing";  ///< The rows around it have committed, and the table lacks it.
inline constexpr std::string_view expired = "expired";  ///< They were rolled back or replaced, or the row has moved.
inline constexpr std::string_view unknown = "unknown";  ///< They may have been deleted, or loaded again.
inline constexpr std::string_view checked = "checked";  ///< The user says that the table lacks it.
inline constexpr std::string_view applied = "applied";  ///< It has been loaded from this file.

[[nodiscard]] inline bool awaits_loading(std::string_view state) {
    return state == missing || state == checked;
}
[[nodiscard]] inline bool is_closed(std::string_view state) {
    return state == expired || state == applied;
}
}  // namespace reject_state

/// What a line says of the run that wrote it. An empty member is left out.
struct RejectOrigin {
    std::string version{};  ///< Of the input, if that is a local file.
    std::string table{};
    std::string storage{};               ///< TableStorage::stamp() of that table.
    std::vector<std::string> options{};  ///< RejectTarget::options.
    std::string label{};
    std::string run{};
    std::string state{};
};

struct RejectLine {
    Reject row;  ///< Without what was wrong with it. Its `line` is 0 if the line does not say where it is from.
    std::string raw_hex;
    RejectOrigin origin;

    /// Equal for the same row of the same input and label. It takes just the keys that release 0.1 wrote.
    [[nodiscard]] std::uint64_t labelled_hash() const;
    /// Equal if the row was also read the same way, and for the same table.
    [[nodiscard]] std::uint64_t hash() const;
    /// Like hash(), but it takes the input's version in place of the row's text, which someone may have edited.
    [[nodiscard]] std::uint64_t version_hash() const;
    /// Like hash(), but equal only within a run.
    [[nodiscard]] std::uint64_t run_hash() const;
};

/// The keys of a line that are changed in place. Finding them takes no parsing, so a large file is passed over quickly.
class LineStatus {
public:
    /// Nothing if the line has no run or no state.
    [[nodiscard]] static std::optional<LineStatus> of(std::span<char> line);

    [[nodiscard]] std::string_view text() const { return {line_.data(), line_.size()}; }
    [[nodiscard]] std::string_view run() const { return {run_.data(), run_.size()}; }
    [[nodiscard]] std::string_view state() const { return {state_.data(), state_.size()}; }
    [[nodiscard]] bool has_changed() const { return has_changed_; }

    void set_run(std::string_view run) { set(run_, run); }
    void set_state(std::string_view state) { set(state_, state); }
    void set_storage(std::string_view stamp) { set(storage_, stamp); }

private:
    /// Does nothing if the value has another length.
    void set(std::span<char> place, std::string_view value);

    std::span<char> line_;
    std::span<char> run_;
    std::span<char> state_;
    std::span<char> storage_;
    bool has_changed_ = false;
};

/// Tells a row from the others of its run.
[[nodiscard]] std::uint64_t reject_mark(std::string_view input, std::uint64_t line);
/// The time now, always in equally many characters.
[[nodiscard]] std::string new_run_name();
[[nodiscard]] std::string reject_line(const Reject& reject, const RejectOrigin& origin);
/// Nothing if it is no JSON object with the key `raw`.
[[nodiscard]] std::optional<RejectLine> parse_reject_line(std::string_view line);

}  // namespace headrace
