#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "postgres/write/converter.hpp"

namespace headrace::pg {

/// Pieces, one after the other, with their rows numbered through.
class RowList {
public:
    void add(const Piece& piece) {
        if (!pieces_.empty() && pieces_.back().rows == piece.rows && pieces_.back().end == piece.begin) {
            pieces_.back().end = piece.end;
        } else {
            pieces_.push_back(piece);
            firsts_.push_back(size_);
        }
        size_ += piece.size();
        bytes_ += piece.bytes();
    }

    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] std::size_t bytes() const { return bytes_; }
    [[nodiscard]] const std::vector<Piece>& pieces() const { return pieces_; }

    /// Calls `use` with the pieces that make up rows [begin, end).
    template <class Use>
    void each(std::size_t begin, std::size_t end, Use use) const {
        for (std::size_t i = piece_of(begin); begin < end; ++i) {
            const Piece part = pieces_[i].part(begin - firsts_[i], std::min(end - firsts_[i], pieces_[i].size()));
            begin += part.size();
            use(part);
        }
    }

    /// A piece of one row.
    [[nodiscard]] Piece row(std::size_t index) const {
        const std::size_t i = piece_of(index);
        return pieces_[i].part(index - firsts_[i], index - firsts_[i] + 1);
    }

private:
    [[nodiscard]] std::size_t piece_of(std::size_t index) const {
        return static_cast<std::size_t>(std::ranges::upper_bound(firsts_, index) - firsts_.begin()) - 1;
    }

    std::vector<Piece> pieces_;
    std::vector<std::size_t> firsts_;
    std::size_t size_ = 0;
    std::size_t bytes_ = 0;
};

}  // namespace headrace::pg
