#include "postgres/write/text_rows_last.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "postgres/write/locality_sorter.hpp"

namespace headrace::pg {
namespace {

/// The rows that wait keep their whole batches in memory.
constexpr std::size_t most_overtaking_bytes = std::size_t{8} << 20;
/// The first odd rows are most likely bad. They keep their places, so as to be found before any later bad row, until
/// the server has taken this much.
constexpr std::size_t trial_bytes = std::size_t{1} << 20;
/// Where more than one row in so many is odd, cutting them out costs more than text does.
constexpr std::size_t rows_per_odd_one = 32;

/// The rows with a value that has no binary form, in order. Nothing if there are too many.
std::vector<std::uint32_t> few_odd_rows(const Piece& piece) {
    std::vector<std::uint32_t> rows;
    for (const std::optional<Cells>& cells : piece.rows->cells) {
        if (!cells) return {};
        const auto first = std::ranges::lower_bound(cells->unsure, piece.begin);
        rows.insert(rows.end(), first, std::ranges::lower_bound(cells->unsure, piece.end));
        if (rows.size() > 1 + (piece.size() / rows_per_odd_one)) return {};
    }
    std::ranges::sort(rows);
    rows.erase(std::ranges::unique(rows).begin(), rows.end());
    return rows;
}

class TextRowsLast final : public Statement {
public:
    explicit TextRowsLast(std::unique_ptr<Statement> copy) : copy_(std::move(copy)) {}

    void add(const Piece& piece) override {
        guarded([&] {
            const std::vector<std::uint32_t> odd = few_odd_rows(piece);
            std::size_t next = 0;
            has_met_odd_rows_ = has_met_odd_rows_ || !odd.empty();
            if (!odd.empty() && have_odd_rows_passed_ &&
                !defaults_show_order(*piece.rows->mapping, all_columns(*piece.rows->mapping))) {
                for (const std::uint32_t row : odd) {
                    const std::size_t at = row - piece.begin;
                    send(piece.part(next, at), given_ + next);
                    waiting_.emplace_back(piece.part(at, at + 1), given_ + at);
                    next = at + 1;
                }
            }
            send(piece.part(next, piece.size()), given_ + next);
            given_ += piece.size();
            if (have_odd_rows_passed_ ? !waiting_.empty() : has_met_odd_rows_) overtaking_bytes_ += piece.bytes();
            if (overtaking_bytes_ >= (have_odd_rows_passed_ ? most_overtaking_bytes : trial_bytes)) settle();
        });
    }

    std::uint64_t finish() override {
        guarded([&] { settle(); });
        given_ = 0;
        return std::exchange(dropped_, 0);
    }

    [[nodiscard]] std::size_t lag_bytes() const override { return overtaking_bytes_ + copy_->lag_bytes(); }

private:
    /// From here on, the rows were sent in the order in which they were given.
    struct Run {
        std::size_t sent;
        std::size_t given;
    };

    void send(const Piece& piece, std::size_t given) {
        if (piece.size() == 0) return;
        if (runs_.empty() || runs_.back().given + (sent_ - runs_.back().sent) != given)
            runs_.push_back({.sent = sent_, .given = given});
        sent_ += piece.size();
        copy_->add(piece);
    }

    void settle() {
        for (const auto& [row, given] : waiting_) send(row, given);
        dropped_ += copy_->finish();
        have_odd_rows_passed_ = has_met_odd_rows_;
        forget();
    }

    void forget() {
        waiting_.clear();
        runs_.clear();
        sent_ = overtaking_bytes_ = 0;
    }

    template <class Call>
    void guarded(Call call) {
        try {
            call();
        } catch (Refusal& refusal) {
            if (refusal.index) {
                const Run& run = *std::prev(std::ranges::upper_bound(runs_, *refusal.index, {}, &Run::sent));
                refusal.index = run.given + (*refusal.index - run.sent);
            }
            forget();
            given_ = dropped_ = 0;
            throw;
        }
    }

    std::unique_ptr<Statement> copy_;
    std::vector<std::pair<Piece, std::size_t>> waiting_;  ///< Each row with its index among those given.
    std::vector<Run> runs_;
    std::size_t given_ = 0;  ///< Since finish().
    std::size_t sent_ = 0;   ///< Since that of `copy_`.
    std::size_t overtaking_bytes_ = 0;
    std::uint64_t dropped_ = 0;
    bool has_met_odd_rows_ = false;
    bool have_odd_rows_passed_ = false;
};

}  // namespace

std::unique_ptr<Statement> text_rows_last(std::unique_ptr<Statement> copy) {
    return std::make_unique<TextRowsLast>(std::move(copy));
}

}  // namespace headrace::pg
