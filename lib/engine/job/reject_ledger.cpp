#include "engine/job/reject_ledger.hpp"

#include <fmt/format.h>

#include "base/strings.hpp"
#include "engine/job/control.hpp"

namespace headrace {
namespace {

constexpr std::size_t held_bytes = std::size_t{1} << 20;

Schema reject_schema() {
    return {{"input"}, {"line", Kind::int64}, {"column"}, {"error"}, {"raw"}};
}

/// A row is often rejected for bytes that the reject sink could not store either.
std::string storable(const std::string& text) {
    return is_storable(text) ? text : printable(text, std::string::npos);
}

/// A retry would not bring back the rejects that this sink has lost, so its failures are final.
template <class Call>
void in_reject_sink(Sink& sink, Call call) {
    try {
        call();
    } catch (...) {
        Failure failure = current_error(sink.name()).failure();
        if (failure.code != ErrorCode::cancelled && failure.code != ErrorCode::node)
            failure.code = ErrorCode::destination;
        throw Error(std::move(failure));
    }
}

/// The rows have committed, so a fault of the reject file must not make the run seem to have failed.
template <class Call>
void after_commit(const Log& log, Call call) {
    try {
        call();
    } catch (const std::exception& error) {
        if (log) log(LogLevel::warning, error.what());
    }
}

}  // namespace

RejectLedger::RejectLedger(const JobOptions& options) : options_(&options), held_(reject_schema()) {}

void RejectLedger::open(const SinkContext& context) {
    const std::scoped_lock lock(mutex_);
    log_ = context.log;
    if (options_->reject_file && !file_) file_.emplace(*options_->reject_file, options_->label);
    if (!options_->reject_sink || std::exchange(opened_, true)) return;
    Sink& sink = *options_->reject_sink;
    in_reject_sink(sink, [&] {
        sink.open(context);
        sink.plan({.schema = reject_schema()});
        slot_ =
            sink.make_slot({.reject = [](Reject row) { throw Error(std::move(row)); }, .skip = [](std::uint64_t) {}});
    });
}

void RejectLedger::set_sink(const SinkInfo& sink) {
    const std::scoped_lock lock(mutex_);
    if (file_ && sink.reject_target) file_->set_target(sink.reject_target);
}

void RejectLedger::tell(std::shared_ptr<RejectRepair> repair) {
    const std::scoped_lock lock(mutex_);
    repairs_.insert(std::move(repair));
}

std::uint64_t RejectLedger::add(Reject reject) {
    const std::uint64_t mark = reject_mark(reject.input, reject.line);
    const std::scoped_lock lock(mutex_);
    if (const auto known = reported_.find(mark); known != reported_.end()) {
        if (--known->second == 0) reported_.erase(known);
        return mark;
    }
    if (count_ >= options_->max_errors) {
        if (count_ > 0) {
            reject.remedy = fmt::format("That is one bad row more than the {} that `max_errors` allows. {}",
                                        options_->max_errors, reject.remedy);
            reject.remedy = trim(reject.remedy);
        }
        throw Error(std::move(reject));
    }
    ++count_;
    if (options_->on_reject) options_->on_reject(reject);
    if (file_) file_->write(reject);
    for (const auto& repair : repairs_) repair->rejected_again(reject, file_ && file_->keeps_states());
    if (slot_) {
        held_.append({storable(reject.input), reject.line, reject.column.empty() ? Value() : storable(reject.column),
                      storable(reject.error), storable(reject.raw)});
        if (held_.bytes() >= held_bytes) in_reject_sink(*options_->reject_sink, [&] { write_held(); });
    }
    return mark;
}

void RejectLedger::found_again(const std::vector<std::uint64_t>& marks) {
    const std::scoped_lock lock(mutex_);
    for (const std::uint64_t mark : marks) ++reported_[mark];
}

void RejectLedger::settle(const std::vector<std::uint64_t>& marks, Outcome outcome) {
    if (!options_->reject_file) return;
    const std::scoped_lock lock(mutex_);
    if (file_) after_commit(log_, [&] { file_->settle(marks, outcome); });
}

void RejectLedger::write_held() {
    if (held_.size() == 0) return;
    if (!std::exchange(in_transaction_, true)) slot_->begin({});
    slot_->write(held_.finish().with_provenance({.input = "rejects", .first_line = 1}));
}

void RejectLedger::commit() {
    const std::scoped_lock lock(mutex_);
    if (!slot_) return;
    in_reject_sink(*options_->reject_sink, [&] {
        write_held();
        if (!in_transaction_) return;
        slot_->prepare();
        slot_->commit();
        in_transaction_ = false;
    });
}

void RejectLedger::before_commit() {
    const std::scoped_lock lock(mutex_);
    if (file_) file_->before_commit();
}

void RejectLedger::close(const std::optional<Error>& error) {
    const std::scoped_lock lock(mutex_);
    if (file_) after_commit(log_, [&] { file_->finish(!error); });
    repairs_.clear();
    file_.reset();
    if (!opened_) return;
    if (slot_ && in_transaction_) slot_->abort();
    slot_.reset();
    in_reject_sink(*options_->reject_sink,
                   [&] { options_->reject_sink->close({.report = {.rows_loaded = count_}, .error = error}); });
}

}  // namespace headrace
