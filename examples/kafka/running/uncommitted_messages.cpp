#include "kafka/running/uncommitted_messages.hpp"

#include <algorithm>
#include <utility>

namespace kafka {

void UncommittedMessages::add(std::vector<MessageRun> pieces) {
    const std::scoped_lock lock(mutex_);
    for (MessageRun& piece : pieces) {
        for (const ReadPosition& end : piece.ends()) read_[end.partition] = end.offset;
        waiting_.push_back(std::move(piece));
    }
}

std::optional<UncommittedMessages::Piece> UncommittedMessages::hand_over(std::size_t most) {
    const std::scoped_lock lock(mutex_);
    if (waiting_.empty()) return std::nullopt;
    if (waiting_.front().size() > most) {
        in_flight_.push_back(waiting_.front().cut_front(most));
    } else {
        in_flight_.push_back(std::move(waiting_.front()));
        waiting_.pop_front();
    }
    const MessageRun& run = in_flight_.back();
    for (const ReadPosition& end : run.ends()) handed_[end.partition] = end.offset;
    return Piece{run, std::exchange(next_line_, next_line_ + run.size())};
}

void UncommittedMessages::committed() {
    const std::scoped_lock lock(mutex_);
    first_line_ += in_flight_.front().size();
    in_flight_.pop_front();
    changed_.notify_all();
}

void UncommittedMessages::rewind(std::span<const Position> positions) {
    const std::scoped_lock lock(mutex_);
    for (const Position& position : positions) handed_[position.place.partition] = position.place.offset;
    const auto is_ahead = [&](const ReadPosition& end) { return end.offset > handed_.at(end.partition); };
    for (; !in_flight_.empty(); in_flight_.pop_back()) {
        if (std::ranges::any_of(in_flight_.back().ends(), is_ahead)) waiting_.push_front(std::move(in_flight_.back()));
    }
    next_line_ = first_line_;
}

std::deque<MessageRun> UncommittedMessages::take_waiting() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(waiting_, {});
}

std::uint64_t UncommittedMessages::first_line() const {
    const std::scoped_lock lock(mutex_);
    return first_line_;
}

bool UncommittedMessages::has_waiting() const {
    const std::scoped_lock lock(mutex_);
    return !waiting_.empty();
}

std::size_t UncommittedMessages::pieces_in_flight() const {
    const std::scoped_lock lock(mutex_);
    return in_flight_.size();
}

std::deque<MessageRun> UncommittedMessages::in_flight() const {
    const std::scoped_lock lock(mutex_);
    return in_flight_;
}

bool UncommittedMessages::wait_until_committed(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    return changed_.wait(lock, stop, [&] { return in_flight_.empty(); });
}

void UncommittedMessages::measure(Gauge& gauge) const {
    const std::scoped_lock lock(mutex_);
    if (const auto read = read_.find(gauge.partition); read != read_.end()) gauge.next_to_read = read->second;
    if (const auto handed = handed_.find(gauge.partition); handed != handed_.end())
        gauge.next_to_apply = handed->second;
}

}  // namespace kafka
