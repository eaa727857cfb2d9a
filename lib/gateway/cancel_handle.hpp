#pragma once

#include <mutex>
#include <utility>

#include "postgres/client/connection.hpp"

namespace headrace {

/// Lets another thread cut a transaction off. A COMMIT that is under way is left to finish.
class CancelHandle {
public:
    /// Null before the connection is let go of.
    void attach(pg::Connection* connection) {
        const std::scoped_lock lock(mutex_);
        connection_ = connection;
        if (cancelled_ && connection_ != nullptr) connection_->watchdog().stop();
    }

    /// Returns whether this is the first time.
    bool cancel() {
        const std::scoped_lock lock(mutex_);
        if (connection_ != nullptr) connection_->watchdog().stop();
        return !std::exchange(cancelled_, true);
    }

private:
    std::mutex mutex_;
    pg::Connection* connection_ = nullptr;
    bool cancelled_ = false;
};

}  // namespace headrace
