#include "gateway/memory_budget.hpp"

#include <algorithm>
#include <vector>

namespace headrace {
namespace {

constexpr std::chrono::seconds longest_standstill{3};
constexpr std::chrono::seconds longest_wait{30};

}  // namespace

Reservation::~Reservation() {  // NOLINT(bugprone-exception-escape): only out of memory
    if (size_ > 0) budget_->resize(*this, 0);
}

bool MemoryBudget::fits(std::size_t more) const {
    return held_ + more <= (more <= small ? limit_ : limit_ - (limit_ / 8));
}

bool MemoryBudget::take(Reservation& reservation, std::size_t size) {
    if (size <= reservation.size_) return true;
    const std::size_t more = size - reservation.size_;
    const bool alone = held_ == reservation.size_ && line_.empty();
    if (!alone && (!fits(more) || (size > small && !line_.empty()))) return false;
    held_ += more;
    reservation.size_ = size;
    return true;
}

bool MemoryBudget::try_grow(Reservation& reservation, std::size_t size) {
    const std::scoped_lock lock(mutex_);
    return take(reservation, size);
}

void MemoryBudget::grow(const std::shared_ptr<Reservation>& reservation, std::size_t size,
                        std::function<void(bool)> then) {
    std::unique_lock lock(mutex_);
    if (const bool taken = take(*reservation, size); taken || closed_) {
        lock.unlock();
        return then(taken);
    }
    held_by_waiters_ += reservation->size_;
    line_.push_back({.reservation = reservation, .size = size, .then = std::move(then), .since = Clock::now()});
    serve(lock);
}

void MemoryBudget::resize(Reservation& reservation, std::size_t size) {
    std::unique_lock lock(mutex_);
    held_ = held_ - reservation.size_ + size;
    reservation.size_ = size;
    serve(lock);
}

void MemoryBudget::serve(std::unique_lock<std::mutex>& lock) {
    std::vector<Waiter> served;
    // When all that is held belongs to waiters, nothing would ever come free.
    while (!line_.empty() &&
           (fits(line_.front().size - line_.front().reservation->size_) || held_ == held_by_waiters_)) {
        const Waiter& waiter = served.emplace_back(std::move(line_.front()));
        line_.pop_front();
        held_by_waiters_ -= waiter.reservation->size_;
        held_ += waiter.size - std::exchange(waiter.reservation->size_, waiter.size);
        moved_ = Clock::now();
    }
    lock.unlock();
    for (const Waiter& waiter : served) waiter.then(true);
}

void MemoryBudget::expire(Clock::time_point now) {
    std::vector<Waiter> refused;
    std::unique_lock lock(mutex_);
    while (!line_.empty()) {
        const Clock::time_point since = line_.front().since;
        if (!closed_ && now - std::max(since, moved_) < longest_standstill && now - since < longest_wait) break;
        held_by_waiters_ -= refused.emplace_back(std::move(line_.front())).reservation->size_;
        line_.pop_front();
    }
    serve(lock);
    for (const Waiter& waiter : refused) waiter.then(false);
}

void MemoryBudget::close() {
    {
        const std::scoped_lock lock(mutex_);
        closed_ = true;
    }
    expire(Clock::now());
}

std::size_t MemoryBudget::held() const {
    const std::scoped_lock lock(mutex_);
    return held_;
}

bool MemoryBudget::contended() const {
    const std::scoped_lock lock(mutex_);
    return !line_.empty();
}

}  // namespace headrace
