#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include <headrace/kafka/message_run.hpp>
#include "kafka/store/membership.hpp"

namespace kafka {

/// The messages that have been read and not committed. They are kept, so that a search for a bad one fetches nothing
/// again. Any thread may use it.
class UncommittedMessages {
public:
    /// Messages that the graph is given. Their lines count all that have been committed before them.
    struct Piece {
        MessageRun run;
        std::uint64_t first_line = 0;
    };

    void add(std::vector<MessageRun> pieces);
    /// The next piece that the graph has not had, cut to at most so many messages.
    [[nodiscard]] std::optional<Piece> hand_over(std::size_t most);
    /// Of the oldest piece that was handed over.
    void committed();
    /// Forgets what lies before the positions, and takes back the rest.
    void rewind(std::span<const Position> positions);

    /// Gives up those that the graph has not had.
    [[nodiscard]] std::deque<MessageRun> take_waiting();

    /// Of the first message that is not committed.
    [[nodiscard]] std::uint64_t first_line() const;
    [[nodiscard]] bool has_waiting() const;
    [[nodiscard]] std::size_t pieces_in_flight() const;
    [[nodiscard]] std::deque<MessageRun> in_flight() const;
    /// Returns false if stopped first.
    bool wait_until_committed(const std::stop_token& stop);
    /// Fills in how far the partition has been read, and handed over.
    void measure(Gauge& gauge) const;

private:
    mutable std::mutex mutex_;
    std::condition_variable_any changed_;
    std::deque<MessageRun> in_flight_;
    std::deque<MessageRun> waiting_;
    std::uint64_t first_line_ = 1;
    std::uint64_t next_line_ = 1;
    Offsets read_;
    Offsets handed_;
};

}  // namespace kafka
