#pragma once

#include <mutex>
#include <utility>

#include "postgres/client/connection.hpp"

namespace headrace {

/// Lets another thread cut a transaction off. A COMMIT that is under way is left to finish.
class Tether {
public:
    /// Null before the connection is let go of.
    void tie(pg::Connection* connection) {
        const std::scoped_lock lock(mutex_);
        connection_ = connection;
        if (cut_ && connection_ != nullptr) connection_->watchdog().stop();
    }

    /// Returns whether this is the first time.
    bool cut() {
        const std::scoped_lock lock(mutex_);
        if (connection_ != nullptr) connection_->watchdog().stop();
        return !std::exchange(cut_, true);
    }

private:
    std::mutex mutex_;
    pg::Connection* connection_ = nullptr;
    bool cut_ = false;
};

}  // namespace headrace
