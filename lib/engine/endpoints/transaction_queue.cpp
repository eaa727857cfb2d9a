#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <utility>

#include "headrace/transaction.hpp"

namespace headrace {
namespace {

/// One mutex guards all of it, and is never held while a transaction's functions run.
class BlockingQueue final : public TransactionQueue {
public:
    Transaction::Result submit(Transaction transaction) override {
        const auto result = std::make_shared<std::promise<Transaction::Result>>();
        std::future<Transaction::Result> ended = result->get_future();
        transaction.on_end = [this, result, hear = std::move(transaction.on_end)](const Transaction::Result& end) {
            if (hear) hear(end);
            note_end();
            result->set_value(end);
        };
        std::unique_lock lock(mutex_);
        if (!refusal_) {
            waiting_.push_back(std::move(transaction));
            changed_.notify_all();
            lock.unlock();
        } else {
            const Error why = *refusal_;
            ++running_;
            lock.unlock();
            transaction.on_end({.outcome = Outcome::not_committed, .error = why});
        }
        return ended.get();
    }

    void finish() override {
        const std::scoped_lock lock(mutex_);
        if (!refusal_) refusal_ = Error(ErrorCode::usage, "the queue has been finished");
        changed_.notify_all();
    }

    std::optional<Transaction> next(const std::stop_token& stop) override {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, stop, [&] {
            return waiting_.empty() ? refusal_.has_value() : !settings_.paused && running_ < settings_.slots;
        });
        if (stop.stop_requested() || waiting_.empty()) return std::nullopt;
        Transaction transaction = std::move(waiting_.front());
        waiting_.pop_front();
        ++running_;
        changed_.notify_all();
        return transaction;
    }

    void apply_settings(const JobSettings& settings) override {
        const std::scoped_lock lock(mutex_);
        settings_ = settings;
        changed_.notify_all();
    }

    void close(
        const std::optional<Error>& error) noexcept override {  // NOLINT(bugprone-exception-escape): only out of memory
        std::unique_lock lock(mutex_);
        const Error why = error.value_or(Error(ErrorCode::usage, "the run has ended"));
        refusal_ = why;
        const std::deque<Transaction> left = std::exchange(waiting_, {});
        running_ += left.size();
        lock.unlock();
        for (const Transaction& transaction : left)
            transaction.on_end({.outcome = Outcome::not_committed, .error = why});
    }

private:
    void note_end() {
        const std::scoped_lock lock(mutex_);
        --running_;
        changed_.notify_all();
    }

    std::mutex mutex_;
    std::condition_variable_any changed_;
    std::deque<Transaction> waiting_;
    std::size_t running_ = 0;  ///< Those that have left the queue, and have not ended.
    JobSettings settings_;
    std::optional<Error> refusal_;  ///< Set once it takes no more.
};

}  // namespace

std::shared_ptr<TransactionQueue> transaction_queue() {
    return std::make_shared<BlockingQueue>();
}

}  // namespace headrace
