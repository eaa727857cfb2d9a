#include <deque>

#include "postgres/send/sender.hpp"
#include "postgres/write/explain.hpp"

namespace headrace::pg {
namespace {

/// About as far as the server lags behind. A refused row within it can be quoted.
constexpr std::size_t recent_bytes = std::size_t{3} << 20;
/// Bounds what is remembered of older rows.
constexpr std::size_t most_stretches = 100'000;
/// libpq may hide a refusal until the statement ends.
constexpr std::size_t statement_bytes = std::size_t{512} << 20;

/// Sends chunks into an open statement without waiting for the server's verdict, for a load in which any bad row is the
/// end. One slot uses it.
class StreamingSender final : public RowSender {
public:
    StreamingSender(Statement& statement, const SlotContext& context, bool unbroken)
        : statement_(&statement), context_(&context), unbroken_(unbroken) {}

    void add(const Piece& piece) override {
        if ((older_.size() > most_stretches || in_statement_ > statement_bytes) && !unbroken_) pause();
        in_statement_ += piece.bytes();
        while (older_.size() > most_stretches) {
            forgotten_ += older_.front().count;
            older_.pop_front();
        }
        recent_.push_back(piece);
        bytes_ += piece.bytes();
        guarded([&] { statement_->add(piece); });
        while (bytes_ > recent_bytes + statement_->lag_bytes() && recent_.size() > 1) retire();
    }

    void pause() override {
        guarded([&] { context_->skip(statement_->finish()); });
        recent_.clear();
        older_.clear();
        bytes_ = forgotten_ = in_statement_ = 0;
    }

private:
    /// Rows on consecutive lines of one input.
    struct Stretch {
        std::shared_ptr<const std::string> input;
        std::uint64_t first_line;
        std::size_t count;
    };

    void retire() {
        const Piece& piece = recent_.front();
        const Batch& batch = piece.rows->batch;
        if (!input_ || *input_ != batch.provenance().input)
            input_ = std::make_shared<const std::string>(batch.provenance().input);
        const std::size_t step = batch.provenance().lines ? 1 : piece.size();
        for (std::size_t row = piece.begin; row < piece.end; row += step) {
            const bool follows = !older_.empty() && older_.back().input == input_ &&
                                 older_.back().first_line + older_.back().count == batch.line(row);
            if (!follows) older_.push_back({.input = input_, .first_line = batch.line(row), .count = 0});
            older_.back().count += step;
        }
        bytes_ -= piece.bytes();
        recent_.pop_front();
    }

    [[nodiscard]] std::optional<Reject> row_of(const Refusal& refusal) const {
        if (!refusal.index || *refusal.index < forgotten_) return std::nullopt;
        std::size_t index = *refusal.index - forgotten_;
        for (const Stretch& stretch : older_) {
            if (index >= stretch.count) {
                index -= stretch.count;
                continue;
            }
            const auto& bindings = recent_.back().rows->mapping->bindings;
            return Reject{.input = *stretch.input,
                          .line = stretch.first_line + index,
                          .column = refusal.binding && *refusal.binding < bindings.size()
                                        ? bindings[*refusal.binding].column->name
                                        : refusal.column,
                          .error = refusal.reason(),
                          .sqlstate = refusal.sqlstate};
        }
        for (const Piece& piece : recent_) {
            if (index < piece.size()) return explain(refusal, *piece.rows, piece.begin + index);
            index -= piece.size();
        }
        return std::nullopt;
    }

    template <class Call>
    void guarded(Call call) {
        try {
            call();
        } catch (Refusal& refusal) {
            refusal.row = row_of(refusal);
            throw;
        }
    }

    Statement* statement_;
    const SlotContext* context_;
    bool unbroken_;
    std::size_t in_statement_ = 0;
    std::size_t forgotten_ = 0;
    std::deque<Stretch> older_;
    std::deque<Piece> recent_;
    std::size_t bytes_ = 0;
    std::shared_ptr<const std::string> input_;
};

}  // namespace

std::unique_ptr<RowSender> streaming_sender(Statement& statement, const SlotContext& context, bool unbroken) {
    return std::make_unique<StreamingSender>(statement, context, unbroken);
}

}  // namespace headrace::pg
