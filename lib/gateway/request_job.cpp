#include "gateway/request_job.hpp"

#include <limits>

#include "base/strings.hpp"
#include "gateway/request_transaction.hpp"
#include "gateway/table_ddl.hpp"

namespace headrace {

/// Lets the graph draw on a job's queue. The job's handle keeps it alive, perhaps for longer than the queue. The
/// mutex keeps the handle's calls apart from detach().
class RequestSource final : public TransactionSource {
public:
    explicit RequestSource(RequestJob& job) : job_(&job) {}

    [[nodiscard]] std::string name() const override { return "requests"; }

    std::optional<Transaction> next(const std::stop_token& stop) override {
        const std::optional<TableQueue::Opening> opening = job_->queue().open(stop);
        return opening ? std::optional(make_request_transaction(*job_, *opening)) : std::nullopt;
    }

    void apply_settings(const JobSettings& settings) override {
        const std::scoped_lock lock(mutex_);
        if (!last_) job_->queue().apply_settings(settings);
    }

    void describe(JobStatus& status) const override {
        const std::scoped_lock lock(mutex_);
        if (!last_) return job_->queue().describe(status);
        status.rows_received = last_->rows_received;
        status.bytes_loaded = last_->bytes_loaded;
    }

    /// Keeps the queue's last figures, and never touches it again. No run may be under way.
    void detach() {
        const std::scoped_lock lock(mutex_);
        job_->queue().describe(last_.emplace());
    }

private:
    RequestJob* job_;
    mutable std::mutex mutex_;
    std::optional<JobStatus> last_;
};

RequestJob::RequestJob(GatewayContext& context, GatewayTable options, const std::string& label, std::string sql_name,
                       std::size_t number)
    : context_(&context),
      options_(std::move(options)),
      sql_name_(std::move(sql_name)),
      label_(printable(label, 300)),
      number_(number),
      queue_(context, options_),
      source_(std::make_shared<RequestSource>(*this)),
      graph_({.log = context.options.log}) {
    PostgresOptions postgres = context.options.postgres;
    postgres.target = without_ddl(options_.target);
    postgres.target.table = label;
    sink_ = pg::sink_for_lent_connections(std::move(postgres), sql_name_, context.cluster);
    Stream rows = graph_.from_transactions(source_);
    for (const OperatorFactory& factory : options_.operators) rows = rows.then(factory);
    // A commit in doubt is looked into for as long as the server is away. Bad rows are counted by request.
    job_ = rows.to(sink_, {.parallel = context.options.slots,
                           .retry_count = std::numeric_limits<unsigned>::max(),
                           .max_errors = std::numeric_limits<std::uint64_t>::max(),
                           .commit_interval = context.options.interval});
}

void RequestJob::stop() {
    run_.reset();
    source_->detach();
}

void RequestJob::push(PendingPtr pending) {
    {
        const std::scoped_lock lock(running_);
        pushed_ = Clock::now();
        has_had_requests_ = true;
        ++pushing_;
        if (!run_ && !context_->stop.stop_requested()) {
            run_ = graph_.start();
            ++context_->running_tables;
        }
    }
    // A request that is turned away is answered at once, and its sender may push the next.
    queue_.push(std::move(pending));
    --pushing_;
}

void RequestJob::rest_if_idle_since(Clock::time_point then) {
    const std::scoped_lock lock(running_);
    if (!run_ || pushed_ > then || pushing_ > 0 || open_transactions_ > 0 || !queue_.is_idle()) return;
    run_.reset();
    --context_->running_tables;
}

std::uint64_t RequestJob::next_sequence(std::size_t slot) {
    const std::scoped_lock lock(mutex_);
    return ++sequences_[slot];
}

void RequestJob::end() {
    if (const std::scoped_lock lock(running_); run_) run_->cancel();
    queue_.refuse(closing_receipt());
}

}  // namespace headrace
