#include "gateway/reading/request_rows.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/strings.hpp"
#include "gateway/reading/body.hpp"

namespace headrace {
namespace {

constexpr std::size_t longest_reason = 300;
/// With more bad rows than this, requests of some size go on in transactions of their own.
constexpr std::uint64_t most_shared_rejects = 10'000;
constexpr const char* start_over_state = "HR000";

/// A record may take several lines. The rejects are in order.
void number_by_record(std::vector<Reject>& rejects, std::string_view rows, const Dialect& dialect) {
    if (rows.find(dialect.syntax == Syntax::csv ? '"' : '\\') == std::string_view::npos) return;
    std::uint64_t line = 1;
    std::uint64_t record = 1;
    for (Reject& reject : rejects) {
        for (std::size_t end = 0; line < reject.line && (end = scan_records(rows, 256, dialect).first.first) > 0;
             ++record) {
            line += count_lines(rows.substr(0, end));
            rows.remove_prefix(end);
        }
        reject.line = record;
    }
}

}  // namespace

std::vector<RequestResult> results_for(const std::vector<PendingPtr>& taken) {
    std::vector<RequestResult> requests;
    requests.reserve(taken.size());
    for (const PendingPtr& pending : taken) requests.push_back({.pending = pending});
    return requests;
}

void start_over(std::string_view why) {
    throw Error(Failure{.code = ErrorCode::transient, .message = std::string(why), .sqlstate = start_over_state});
}

bool is_start_over(const Error& error) {
    return error.code() == ErrorCode::transient && error.failure().sqlstate == start_over_state;
}

void RequestRows::begin(RequestResult& request) {
    if (request.first_line > 0) return;
    request.first_line = next_line_;
    begun_.push_back(&request);
}

void RequestRows::refuse(RequestResult& request, const Receipt& receipt) {
    request.settled = receipt;
    if (request.first_line > 0) start_over("a request was refused after some of its rows had been sent");
}

std::optional<Chunk> RequestRows::next() {
    std::optional<Chunk> chunk = read();
    if (chunk) count(*chunk);
    return chunk;
}

std::size_t RequestRows::owner_of(std::uint64_t line) const {
    const auto later = std::ranges::upper_bound(begun_, line, {}, &RequestResult::first_line);
    return later == begun_.begin() ? 0 : static_cast<std::size_t>(later - begun_.begin()) - 1;
}

void RequestRows::count(const Chunk& chunk) {
    for (const Reject& reject : chunk.rejects) ++begun_.at(owner_of(reject.line))->rows;
    for (const Batch& batch : chunk.batches) {
        for (std::size_t row = 0; row < batch.size();) {
            const std::size_t owner = owner_of(batch.line(row));
            const std::uint64_t end = owner + 1 < begun_.size() ? begun_[owner + 1]->first_line : next_line_;
            const std::size_t next = *std::ranges::partition_point(
                std::views::iota(row + 1, batch.size() + 1),
                [&](std::size_t each) { return each < batch.size() && batch.line(each) < end; });
            begun_.at(owner)->rows += next - std::exchange(row, next);
        }
    }
}

void RequestRows::reject(Reject reject) {
    // An operator's own rows cannot be traced. Failing has each request tried by itself.
    const bool traced = reject.input == request_name;
    if (begun_.size() > 1 && !traced) throw Error(std::move(reject));
    if (++rejects_ > most_shared_rejects && requests_->size() > 1) {
        for (const RequestResult& each : *requests_)
            each.pending->batch_limit =
                std::clamp<std::size_t>(most_shared_rejects / (each.pending->lines + 1), 1, requests_->size() / 2);
        start_over("there are too many bad rows for requests to share a transaction");
    }
    RequestResult& request = *begun_.at(owner_of(reject.line));
    reject.line = traced ? reject.line - request.first_line + 1 : 1;
    reject.error = printable(reject.error, longest_reason);
    std::string().swap(reject.value);  // Assigning an empty string would keep the memory.
    std::string().swap(reject.reading);
    request.rejects.push_back(std::move(reject));
    // The pieces of a stream have a size that its writer did not choose.
    if (request.rejects.size() <= max_errors_ || (request.pending->sequence && max_errors_ > 0)) return;
    const Reject& first = *std::ranges::min_element(request.rejects, {}, &Reject::line);
    const std::string which = max_errors_ == 0 ? "a row is bad" : fmt::format("more than {} rows are bad", max_errors_);
    refuse(request,
           Refused(Receipt::Status::failed, fmt::format("{}, so none was loaded: {}", which, first.error)).receipt);
}

void RequestRows::finish() {
    for (RequestResult* request : begun_) {
        if (request->rejects.empty()) continue;
        std::ranges::stable_sort(request->rejects, {}, &Reject::line);
        if (request->format && !request->pending->sequence)
            number_by_record(request->rejects, request->pending->rows(), request->format->dialect());
    }
}

}  // namespace headrace
