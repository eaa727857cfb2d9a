#include "gateway/stream_load.hpp"

#include <fmt/format.h>

#include <condition_variable>
#include <mutex>

#include "base/current_error.hpp"
#include "formats/text/record_splitter.hpp"
#include "formats/text/text_input.hpp"
#include "gateway/reading/body.hpp"
#include "io/byte_stream.hpp"

namespace headrace {
namespace {

constexpr std::size_t most_unanswered_bytes = std::size_t{32} << 20;

/// Counts the answers as they come, in any order. They come from the gateway's threads, so a mutex guards it.
class Tally {
public:
    Tally(const std::string& input, const std::function<void(const Reject&)>& on_reject)
        : input_(&input), on_reject_(&on_reject) {}

    [[nodiscard]] std::stop_token failed() const { return failed_.get_token(); }

    [[nodiscard]] std::function<void(Receipt)> expect(const Range& range) {
        const std::scoped_lock lock(mutex_);
        unanswered_ += range.size;
        return [this, size = range.size, first = range.first_line, lines = range.lines](Receipt receipt) {
            const std::scoped_lock counting(mutex_);
            add(receipt, first, lines);
            unanswered_ -= size;
            answered_.notify_all();
        };
    }

    void wait_for(std::size_t most_bytes, const std::stop_token& stop) {
        std::unique_lock lock(mutex_);
        answered_.wait(lock, stop, [&] { return unanswered_ <= most_bytes; });
    }

    // For when every answer is in.
    [[nodiscard]] Report& report() { return report_; }
    [[nodiscard]] std::optional<Failure>& failure() { return failure_; }

private:
    void add(Receipt& receipt, std::uint64_t first_line, std::uint64_t lines) {
        if (receipt.status != Receipt::Status::committed) {
            (receipt.status == Receipt::Status::unknown ? report_.rows_unknown : report_.rows_uncommitted) += lines;
            const std::string place = fmt::format("lines {} to {}", first_line, first_line + lines - 1);
            if (failure_) {
                failure_->effect += fmt::format("{}{}", failure_->effect.empty() ? "Refused too: " : ", ", place);
            } else {
                failure_ = Failure{.code = ErrorCode::destination,
                                   .message = fmt::format("{}: {}: {}", *input_, place, receipt.message)};
            }
            failed_.request_stop();
            return;
        }
        report_.rows_loaded += receipt.rows_loaded;
        report_.rows_skipped += receipt.rows_skipped;
        report_.rows_rejected += receipt.rejects.size();
        for (Reject& reject : receipt.rejects) {
            reject.input = *input_;
            reject.line += first_line - 1;
            if (*on_reject_) (*on_reject_)(reject);
        }
    }

    const std::string* input_;
    const std::function<void(const Reject&)>* on_reject_;
    std::stop_source failed_;
    std::mutex mutex_;
    std::condition_variable_any answered_;
    std::size_t unanswered_ = 0;
    Report report_;
    std::optional<Failure> failure_;
};

RecordSplitter splitter_for(const Input& file, std::uint64_t& bytes_read, const FileOptions& options, const Log& log,
                            const std::stop_token& stop) {
    std::unique_ptr<ByteStream> bytes = unpacked_text(std::make_unique<CountingStream>(file.open(0), bytes_read),
                                                      file.name(), options.max_expansion, stop);
    if (!is_utf8_encoding(options.encoding)) bytes = as_utf8(std::move(bytes), options.encoding);
    return {std::make_unique<Lookahead>(std::move(bytes)),
            {.name = file.name(), .dialect = dialect_of(options), .max_row_bytes = options.max_row_bytes, .log = log}};
}

}  // namespace

Report load_stream(GatewayContext& context, TableJob& table, const std::filesystem::path& path,
                   const std::function<void(const Reject&)>& on_reject, const std::stop_token& stop) {
    const std::shared_ptr<const Input> input = file_input(path);
    const Input& file = *input;
    const Clock::time_point started = Clock::now();
    const Report before = table.job().report();
    const std::string name = file.name();
    Tally tally(name, on_reject);
    std::stop_source reading;
    const auto stop_reading = [&] { reading.request_stop(); };
    const std::stop_callback on_stop(stop, stop_reading);
    const std::stop_callback on_failure(tally.failed(), stop_reading);
    const std::stop_callback on_close(context.stop.get_token(), stop_reading);

    std::uint64_t bytes_read = 0;
    std::uint64_t lines_read = 0;
    std::optional<Failure> failure;
    try {
        RecordSplitter splitter =
            splitter_for(file, bytes_read, table.options().file, context.options.log, reading.get_token());
        const auto sequence = std::make_shared<Sequence>();
        while (const std::optional<Range> range = splitter.next(reading.get_token())) {
            Request request{
                .table = table.label(), .encoding = "UTF8", .reservation = context.budget->empty_reservation()};
            request.body.reserve(range->size + Buffer::padding + 1);
            request.body = range->text->view();
            context.budget->resize(*request.reservation, range->size + MemoryBudget::overhead);
            const auto piece = std::make_shared<Pending>(std::move(request), tally.expect(*range), context.answers);
            piece->sequence = sequence;
            piece->lines_before = range->first_line - 1;
            lines_read = piece->lines_before + range->lines;
            find_rows(*piece);
            table.push(piece);
            tally.wait_for(most_unanswered_bytes, reading.get_token());
        }
    } catch (...) {
        failure = current_error(name).failure();
    }
    tally.wait_for(0, {});

    Report& report = tally.report();
    // Only the job knows what a trigger dropped from pieces that shared a transaction.
    const Report after = table.job().report();
    if (after.rows_loaded + after.rows_skipped - before.rows_loaded - before.rows_skipped ==
        report.rows_loaded + report.rows_skipped) {
        report.rows_loaded = after.rows_loaded - before.rows_loaded;
        report.rows_skipped = after.rows_skipped - before.rows_skipped;
    }
    report.commits = after.commits - before.commits;
    report.bytes_read = bytes_read;
    report.seconds = std::chrono::duration<double>(Clock::now() - started).count();
    if (tally.failure()) failure = tally.failure();
    if (!failure || (failure->code == ErrorCode::cancelled && stop.stop_requested())) return report;
    failure->report = report;
    failure->effect = fmt::format("{}{}Of the {} lines that were read, {} rows were committed to {}.", failure->effect,
                                  failure->effect.empty() ? "" : ". ", lines_read, report.rows_loaded, table.label());
    throw Error(std::move(*failure));
}

}  // namespace headrace
