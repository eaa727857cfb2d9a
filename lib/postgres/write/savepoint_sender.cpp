#include <utility>

#include "postgres/write/bad_row_search.hpp"
#include "postgres/write/sender.hpp"

namespace headrace::pg {
namespace {

/// While errors are rare, a chunk streams to the server as it grows, and is kept in case it is refused.
class SavepointSender final : public RowSender {
public:
    SavepointSender(Statement& statement, const SlotContext& context, Connection& connection, std::size_t chunk_bytes)
        : search_(statement, context, connection), chunk_bytes_(chunk_bytes) {}

    void add(const Piece& piece) override {
        if (chunk_.size() + piece.size() > search_.limit()) pause();
        const bool starts_chunk = chunk_.size() == 0;
        chunk_.add(piece);
        if (piece.size() > search_.limit()) return search_.load(std::exchange(chunk_, {}), 0);
        if (starts_chunk) search_.begin();
        if (const std::optional<Refusal> refusal = search_.send(piece, chunk_, 0)) {
            recover(*refusal);
        } else if (chunk_.bytes() >= chunk_bytes_) {
            pause();
        }
    }

    void pause() override {
        if (chunk_.size() == 0) return;
        if (const std::optional<Refusal> refusal = search_.end(chunk_, 0, chunk_.size())) recover(*refusal);
        chunk_ = {};
    }

private:
    void recover(const Refusal& refusal) {
        const RowList rows = std::exchange(chunk_, {});
        search_.load(rows, search_.recover(rows, 0, rows.size(), refusal));
    }

    BadRowSearch search_;
    std::size_t chunk_bytes_;
    RowList chunk_;
};

}  // namespace

std::unique_ptr<RowSender> savepoint_sender(Statement& statement, const SlotContext& context, Connection& connection,
                                            std::size_t chunk_bytes) {
    return std::make_unique<SavepointSender>(statement, context, connection, chunk_bytes);
}

}  // namespace headrace::pg
