#include "headrace/writer.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <set>

#include "base/waiting.hpp"

namespace headrace {
namespace {

constexpr std::size_t batch_bytes = std::size_t{1} << 20;
constexpr std::chrono::milliseconds linger{50};

}  // namespace

/// Stands between the threads that write and the lane that reads. One mutex guards it, and a full queue blocks the
/// writers.
class Writer::Queue final : public Source {
public:
    Queue(Schema schema, WriterOptions options) : schema_(std::move(schema)), options_(options), rows_(schema_) {
        if (schema_.empty() || options.batch_rows == 0 || options.queued_batches == 0) {
            throw Error(ErrorCode::usage, "a Writer needs a schema, and room for at least one row");
        }
    }

    [[nodiscard]] std::string name() const override { return "writer"; }
    [[nodiscard]] Schema schema() const override { return schema_; }

    Split next_split(std::stop_token stop) override {
        std::unique_lock lock(mutex_);
        while (ready_.empty()) {
            if (abandoned_) throw Error(ErrorCode::cancelled, "the Writer was destroyed before it was closed");
            if (closed_ || stop.stop_requested()) return {};
            const auto has_news = [&] { return !ready_.empty() || closed_; };
            if (rows_.size() == 0) {
                changed_.wait(lock, stop, [&] { return has_news() || rows_.size() > 0; });
            } else if (!changed_.wait_for(lock, stop, linger, has_news)) {
                hand_on();
            }
        }
        Chunk chunk = std::move(ready_.front());
        ready_.pop_front();
        changed_.notify_all();
        return split_of([chunk = std::move(chunk)] { return chunk; });
    }

    void close() noexcept override {
        const std::scoped_lock lock(mutex_);
        run_ended_ = true;
        ready_.clear();
        changed_.notify_all();
    }

    void write(std::span<const Value> row) {
        std::unique_lock lock = wait_for_room();
        rows_.append(row);
        if (rows_.size() == 1) changed_.notify_all();
        if (rows_.size() >= options_.batch_rows || rows_.bytes() >= batch_bytes) hand_on();
    }

    void write(const Batch& batch) {
        for (std::size_t first = 0; first < batch.size(); first += options_.batch_rows) {
            std::unique_lock lock = wait_for_room();
            hand_on();
            push(batch.slice(first, std::min(options_.batch_rows, batch.size() - first)));
        }
    }

    void flush() {
        std::unique_lock lock = wait_for_room();
        hand_on();
        const std::uint64_t end = next_line_;
        const auto settled = [&] { return unsettled_.empty() || *unsettled_.begin() >= end; };
        if (!settled()) ready_.emplace_back().commit = true;
        changed_.notify_all();
        changed_.wait(lock, [&] { return settled() || run_ended_; });
        if (!settled()) throw_ended();
    }

    void end(bool whole) {
        const std::scoped_lock lock(mutex_);
        if (closed_) return;
        if (whole && !run_ended_) hand_on();
        closed_ = true;
        abandoned_ = !whole;
        changed_.notify_all();
    }

private:
    [[noreturn]] static void throw_ended() {
        throw Error(ErrorCode::cancelled, "the Writer's run has ended", "Run::wait() gives the reason.");
    }

    [[nodiscard]] std::unique_lock<std::mutex> wait_for_room() {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] { return ready_.size() < options_.queued_batches || run_ended_ || closed_; });
        if (closed_) throw Error(ErrorCode::usage, "the Writer is closed");
        if (run_ended_) throw_ended();
        return lock;
    }

    void hand_on() {
        if (rows_.size() > 0) push(rows_.finish());
    }

    void push(const Batch& batch) {
        const std::uint64_t line = std::exchange(next_line_, next_line_ + batch.size());
        const bool numbered = !batch.provenance().input.empty();
        Chunk& chunk =
            ready_.emplace_back(numbered ? batch : batch.with_provenance({.input = name(), .first_line = line}));
        unsettled_.insert(line);
        // Rows that are never committed fail the run, and that wakes flush().
        chunk.on_outcome = [this, line](Outcome outcome) {
            const std::scoped_lock lock(mutex_);
            if (outcome == Outcome::committed) unsettled_.erase(line);
            changed_.notify_all();
        };
        changed_.notify_all();
    }

    Schema schema_;
    WriterOptions options_;
    std::mutex mutex_;
    std::condition_variable_any changed_;
    BatchBuilder rows_;
    std::deque<Chunk> ready_;
    std::set<std::uint64_t> unsettled_;  ///< The first line of each batch that is not committed yet.
    std::uint64_t next_line_ = 1;
    bool closed_ = false;
    bool abandoned_ = false;
    bool run_ended_ = false;
};

Writer::Writer(Schema schema, WriterOptions options)
    : queue_(std::make_shared<Queue>(std::move(schema), options)), source_(resending(queue_, options.resend)) {}

Writer::~Writer() {  // NOLINT(bugprone-exception-escape): abandoning builds no batch
    queue_->end(false);
}

std::shared_ptr<Source> Writer::source() const {
    return source_;
}

void Writer::write(std::span<const Value> row) {
    queue_->write(row);
}

void Writer::write(const Batch& batch) {
    queue_->write(batch);
}

void Writer::flush() {
    queue_->flush();
}

void Writer::close() {
    queue_->end(true);
}

}  // namespace headrace
