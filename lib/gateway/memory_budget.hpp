#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include "base/waiting.hpp"

namespace headrace {

class MemoryBudget;

/// Its size is read and changed by whoever holds the request, and never while it waits in the budget's line.
class Reservation {
public:
    explicit Reservation(std::shared_ptr<MemoryBudget> budget) : budget_(std::move(budget)) {}
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation();

    [[nodiscard]] std::size_t size() const { return size_; }
    /// A request has one from the moment that it is first heard of.
    [[nodiscard]] Clock::time_point since() const { return since_; }

private:
    friend class MemoryBudget;
    std::shared_ptr<MemoryBudget> budget_;
    std::size_t size_ = 0;
    Clock::time_point since_ = Clock::now();
};

/// Bounds the memory that requests take. Any thread may use it.
///
/// Large requests wait in line, and leave an eighth for small ones, which pass them.
class MemoryBudget : public std::enable_shared_from_this<MemoryBudget> {
public:
    /// What a request costs apart from its body.
    static constexpr std::size_t overhead = 1024;
    static constexpr std::size_t small = std::size_t{64} << 10;

    explicit MemoryBudget(std::size_t limit) : limit_(limit) {}

    [[nodiscard]] std::shared_ptr<Reservation> empty_reservation() {
        return std::make_shared<Reservation>(shared_from_this());
    }
    /// Makes the room at least that large, if that can be done at once.
    [[nodiscard]] bool try_grow(Reservation& reservation, std::size_t size);
    /// The same, but waits. `then` hears whether it worked, on any thread.
    void grow(const std::shared_ptr<Reservation>& reservation, std::size_t size, std::function<void(bool)> then);
    /// Shrinks a room, or accounts for memory that has been taken already.
    void resize(Reservation& reservation, std::size_t size);

    /// Gives up on those who wait in a line that does not move.
    void expire(Clock::time_point now);
    /// From now on, nobody waits.
    void close();

    [[nodiscard]] std::size_t limit() const { return limit_; }
    [[nodiscard]] std::size_t held() const;
    [[nodiscard]] bool contended() const;

private:
    struct Waiter {
        std::shared_ptr<Reservation> reservation;
        std::size_t size = 0;
        std::function<void(bool)> then;
        Clock::time_point since;
    };

    [[nodiscard]] bool fits(std::size_t more) const;
    [[nodiscard]] bool take(Reservation& reservation, std::size_t size);
    /// Lets go of the lock.
    void serve(std::unique_lock<std::mutex>& lock);

    std::size_t limit_;
    mutable std::mutex mutex_;
    std::size_t held_ = 0;
    std::size_t held_by_waiters_ = 0;
    std::deque<Waiter> line_;
    Clock::time_point moved_;
    bool closed_ = false;
};

}  // namespace headrace
