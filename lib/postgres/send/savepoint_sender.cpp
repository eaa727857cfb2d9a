#include <algorithm>
#include <limits>
#include <utility>

#include "postgres/send/bad_row_search.hpp"
#include "postgres/send/sender.hpp"

namespace headrace::pg {
namespace {

/// For fewer rows, a search costs about as much as a question.
constexpr std::size_t fewest_prechecked_rows = 32;

/// While errors are rare, a chunk streams to the server as it grows, and is kept in case it is refused. While its keys
/// are checked beforehand, it waits until it is full.
class SavepointSender final : public RowSender {
public:
    SavepointSender(Statement& statement, const SlotContext& context, Connection& connection, std::size_t chunk_bytes,
                    std::unique_ptr<KeyPrecheck> keys)
        : search_(statement, context, connection),
          context_(&context),
          chunk_bytes_(chunk_bytes),
          keys_(std::move(keys)) {}

    void add(const Piece& piece) override {
        if (!is_waiting_ && chunk_.size() + piece.size() > search_.limit()) pause();
        const bool starts_chunk = chunk_.size() == 0;
        if (starts_chunk) is_waiting_ = prechecks();
        chunk_.add(piece);
        if (!is_waiting_) {
            if (piece.size() > search_.limit()) return search_.load(std::exchange(chunk_, {}), 0);
            if (starts_chunk) search_.begin();
            if (const std::optional<Refusal> refusal = search_.send(piece, chunk_, 0)) return recover(*refusal);
        }
        if (chunk_.bytes() >= chunk_bytes_) pause();
    }

    void pause() override {
        if (chunk_.size() == 0) return;
        if (is_waiting_) return load_prechecked(std::exchange(chunk_, {}));
        if (const std::optional<Refusal> refusal = search_.end(chunk_, 0, chunk_.size())) recover(*refusal);
        chunk_ = {};
    }

private:
    bool prechecks() {
        if (keys_ && search_.has_met_bad_key()) keys_->wake();
        return keys_ && keys_->is_awake();
    }

    void recover(const Refusal& refusal) {
        const RowList rows = std::exchange(chunk_, {});
        if (prechecks() && rows.size() >= fewest_prechecked_rows) return load_prechecked(rows);
        search_.load(rows, search_.recover(rows, 0, rows.size(), refusal));
    }

    void load_prechecked(const RowList& rows) {
        for (std::size_t first = 0; first < rows.size();) {
            RowList some;
            const std::size_t last = std::min(first + most_prechecked_rows_, rows.size());
            rows.each(first, last, [&](const Piece& piece) { some.add(piece); });
            if (some.size() < fewest_prechecked_rows) {
                search_.load(some, 0);
            } else if (!settle(some)) {
                most_prechecked_rows_ = some.size() / 2;
                continue;
            }
            if (some.size() == most_prechecked_rows_) most_prechecked_rows_ += most_prechecked_rows_ / 2;
            first = last;
        }
    }

    /// Returns false, and has settled no row, if it must be given fewer.
    bool settle(const RowList& rows) {
        KeyPrecheck::Verdict verdict = keys_->check(rows);
        if (verdict.repeated.size() == 0) {
            search_.load(verdict.passed, 0);
        } else if (search_.attempt(verdict.passed, 0, verdict.passed.size())) {
            // A row that repeats the refused one's key may be good, and must then keep its place among the others.
            return false;
        }
        for (Reject& reject : verdict.rejects) context_->reject(std::move(reject));
        if (verdict.repeated.size() == 0) return true;
        // Their keys are stored by now, and the server spells them for the messages.
        KeyPrecheck::Verdict of_repeated = keys_->check(verdict.repeated);
        for (Reject& reject : of_repeated.rejects) context_->reject(std::move(reject));
        search_.load(of_repeated.passed, 0);
        search_.load(of_repeated.repeated, 0);
        return true;
    }

    BadRowSearch search_;
    const SlotContext* context_;
    std::size_t chunk_bytes_;
    std::unique_ptr<KeyPrecheck> keys_;
    std::size_t most_prechecked_rows_ = std::numeric_limits<std::uint32_t>::max();
    RowList chunk_;
    bool is_waiting_ = false;  ///< None of the chunk has been sent.
};

}  // namespace

std::unique_ptr<RowSender> savepoint_sender(Statement& statement, const SlotContext& context, Connection& connection,
                                            std::size_t chunk_bytes, std::unique_ptr<KeyPrecheck> keys) {
    return std::make_unique<SavepointSender>(statement, context, connection, chunk_bytes, std::move(keys));
}

}  // namespace headrace::pg
