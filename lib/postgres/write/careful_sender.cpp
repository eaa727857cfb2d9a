#include <utility>

#include "postgres/write/sender.hpp"
#include "postgres/write/sieve.hpp"

namespace headrace::pg {
namespace {

/// While errors are rare, a chunk streams to the server as it grows, and is kept in case it is refused.
class CarefulSender final : public RowSender {
public:
    CarefulSender(Statement& statement, const SlotContext& context, Connection& connection, std::size_t chunk_bytes)
        : sieve_(statement, context, connection), chunk_bytes_(chunk_bytes) {}

    void add(const Piece& piece) override {
        if (chunk_.size() + piece.size() > sieve_.limit()) pause();
        const bool starts_chunk = chunk_.size() == 0;
        chunk_.add(piece);
        if (piece.size() > sieve_.limit()) return sieve_.load(std::exchange(chunk_, {}), 0);
        if (starts_chunk) sieve_.begin();
        if (const std::optional<Refusal> refusal = sieve_.send(piece, chunk_, 0)) {
            recover(*refusal);
        } else if (chunk_.bytes() >= chunk_bytes_) {
            pause();
        }
    }

    void pause() override {
        if (chunk_.size() == 0) return;
        if (const std::optional<Refusal> refusal = sieve_.end(chunk_, 0, chunk_.size())) recover(*refusal);
        chunk_ = {};
    }

private:
    void recover(const Refusal& refusal) {
        const RowList rows = std::exchange(chunk_, {});
        sieve_.load(rows, sieve_.recover(rows, 0, rows.size(), refusal));
    }

    Sieve sieve_;
    std::size_t chunk_bytes_;
    RowList chunk_;
};

}  // namespace

std::unique_ptr<RowSender> careful_sender(Statement& statement, const SlotContext& context, Connection& connection,
                                          std::size_t chunk_bytes) {
    return std::make_unique<CarefulSender>(statement, context, connection, chunk_bytes);
}

}  // namespace headrace::pg
