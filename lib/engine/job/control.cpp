#include "engine/job/control.hpp"

#include "base/waiting.hpp"

namespace headrace {
namespace {

constexpr std::chrono::seconds grace_period{2};

bool outranks(const Error& newer, const Error& older) {
    if (newer.code() == ErrorCode::in_doubt) return true;
    const std::optional<Reject>& a = newer.failure().reject;
    const std::optional<Reject>& b = older.failure().reject;
    return a && b && a->input == b->input && a->line < b->line;
}

}  // namespace

std::optional<Error> Control::error() const {
    const std::scoped_lock lock(mutex_);
    return error_;
}

void Control::fail(const Error& error) {
    bool stop_writing = false;
    {
        const std::scoped_lock lock(mutex_);
        const bool first = !error_;
        if (first || outranks(error, *error_)) error_ = error;
        if (first && !committing_ && error.failure().reject) {
            grace_ = std::jthread([this](const std::stop_token& over) {
                if (sleep_for(grace_period, over)) writing_.request_stop();
            });
        } else {
            stop_writing = first && !committing_;
        }
    }
    reading_.request_stop();
    if (stop_writing) writing_.request_stop();
}

void Control::cancel() {
    {
        const std::scoped_lock lock(mutex_);
        if (committing_) return;
        // Once every row is in, a cancellation only stops what the sinks do as they close.
        if (!error_ && !has_committed_) error_ = Error(ErrorCode::cancelled, "the run was cancelled");
    }
    reading_.request_stop();
    writing_.request_stop();
}

bool Control::begin_commit() {
    const std::scoped_lock lock(mutex_);
    committing_ = !error_;
    return committing_;
}

void Control::end_commit() {
    const std::scoped_lock lock(mutex_);
    committing_ = false;
    has_committed_ = true;
}

}  // namespace headrace
