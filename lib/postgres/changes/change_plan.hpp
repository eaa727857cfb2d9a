#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "postgres/changes/change_keys.hpp"

namespace headrace::pg {

/// What one or more changes of one row come to.
struct Step {
    static constexpr std::uint32_t none = ~std::uint32_t{0};

    const Change* change = nullptr;  ///< The last of them, which has the key.
    /// For each column the change that gives it, or null. Without this, `change` gives all there is.
    std::vector<const Change*>* sources = nullptr;
    Operation operation = Operation::insert;
    bool moves = false;
    std::uint32_t changes = 1;
    std::uint32_t wave = 0;
    std::uint32_t previous = none;  ///< The step before it on the same key.

    [[nodiscard]] ChangeTable& table() const { return change->table(); }
    [[nodiscard]] const Change* source(std::size_t column) const {
        if (sources != nullptr) return (*sources)[column];
        return change->gives(column) ? change : nullptr;
    }
    /// NULL if no change gives it.
    [[nodiscard]] Cell cell(std::size_t column) const {
        const Change* from = source(column);
        return from != nullptr ? from->cell(column) : Cell();
    }
};

using Steps = std::span<const Step* const>;

/// Turns changes into few groups of steps, which have the same effect if they all pass.
///
/// A key stands once in a wave, so that wave's steps can go in any order. Changes are folded into one step only where
/// that can hide no refusal of a value. A change that others could see the order of keeps its place among all.
class ChangePlan {
public:
    ChangePlan(std::span<const Change> changes, const KeyNumbers& keys, bool utf8_server);

    /// In order. Each has steps of one table, and of one kind: truncate, remove, moving, insert, or the others.
    [[nodiscard]] const std::vector<std::vector<const Step*>>& groups() const { return groups_; }

private:
    void add(const Change& change, std::uint32_t before, std::uint32_t after);
    [[nodiscard]] std::uint32_t wave_in_order(const Step& step, std::uint32_t earliest);
    bool fold(std::uint32_t& last, const Change& later);
    [[nodiscard]] bool is_certain(const Step& step) const;
    void merge(Step& step, const Change& later);
    void group();

    bool utf8_server_;
    std::vector<Step> steps_;
    std::deque<std::vector<const Change*>> sources_;
    std::vector<std::uint32_t> last_step_;  ///< By key.
    std::uint32_t waves_ = 0;
    std::uint32_t open_wave_ = 0;  ///< Those before it end with a change that keeps its place.
    std::vector<std::vector<const Step*>> groups_;
};

}  // namespace headrace::pg
