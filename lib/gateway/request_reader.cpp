#include "gateway/request_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/strings.hpp"
#include "formats/csv/scan.hpp"
#include "gateway/body.hpp"
#include "io/inputs.hpp"

namespace headrace {
namespace {

using Status = Receipt::Status;

constexpr std::size_t range_bytes = std::size_t{128} << 10;
constexpr std::size_t longest_reason = 300;
/// Each may become a Reject.
constexpr std::size_t range_lines = 8192;
/// With more bad rows than this, requests of some size go on in transactions of their own.
constexpr std::uint64_t most_shared_rejects = 10'000;
constexpr const char* start_over_state = "HR000";

/// Where records end in the first `size` bytes or, if none does, in as many more as it takes.
std::pair<RecordEnds, std::size_t> scan(std::string_view text, std::size_t size, const Dialect& dialect) {
    for (size = std::min(size, text.size());; size = std::min(2 * size, text.size())) {
        const RecordEnds ends = find_record_ends(text.substr(0, size), dialect);
        if (ends.last > 0 || size == text.size()) return {ends, size};
    }
}

std::size_t range_bytes_for(const Pending& pending) {
    return std::min(range_bytes, range_lines * ((pending.rows().size() / (pending.lines + 1)) + 1));
}

std::uint64_t count_lines(std::string_view text) {
    return static_cast<std::uint64_t>(std::ranges::count(text, '\n'));
}

/// A record may take several lines. The rejects are in order.
void number_by_record(std::vector<Reject>& rejects, std::string_view rows, const Dialect& dialect) {
    if (rows.find(dialect.syntax == Syntax::csv ? '"' : '\\') == std::string_view::npos) return;
    std::uint64_t line = 1;
    std::uint64_t record = 1;
    for (Reject& reject : rejects) {
        for (std::size_t end = 0; line < reject.line && (end = scan(rows, 256, dialect).first.first) > 0; ++record) {
            line += count_lines(rows.substr(0, end));
            rows.remove_prefix(end);
        }
        reject.line = record;
    }
}

/// Null for text.
std::shared_ptr<const Format> own_format(const Pending& pending, const FileOptions& file) {
    const Request& request = pending.request;
    std::shared_ptr<const Format> format = file.formats.of_media_type(request.media_type);
    const bool follows_table = request.form == Request::Form::table || request.form == Request::Form::named;
    return format || !follows_table ? format : file.formats.named(file.format);
}

Batch with_lines_after(const Batch& batch, std::uint64_t lines_before) {
    ColumnBuilder lines(Kind::int64);
    for (std::size_t row = 0; row < batch.size(); ++row)
        lines.append(static_cast<std::int64_t>(batch.line(row) + lines_before));
    Provenance origin = batch.provenance();
    origin.lines = lines.finish();
    return batch.with_provenance(std::move(origin));
}

}  // namespace

void start_over(std::string_view why) {
    throw Error(Failure{.code = ErrorCode::transient, .message = std::string(why), .sqlstate = start_over_state});
}

bool is_start_over(const Error& error) {
    return error.code() == ErrorCode::transient && error.failure().sqlstate == start_over_state;
}

bool has_names(const Pending& pending, const GatewayTable& options) {
    return pending.request.form != Request::Form::table || options.file.format == Format::jsonl ||
           (options.file.header == true && !pending.sequence) || own_format(pending, options.file);
}

RequestResult* RequestReader::current() {
    for (; at_ < requests_->size(); ++at_, has_begun_ = false) {
        RequestResult& request = (*requests_)[at_];
        if (!request.settled && !std::exchange(has_begun_, true)) take(request);
        if (!request.settled && offset_ < request.pending->rows().size()) return &request;
    }
    return nullptr;
}

void RequestReader::take(RequestResult& request) {
    offset_ = 0;
    try {
        source_.reset();
        split_ = {};
        if (own_format(*request.pending, options_->file)) return;
        transcode(*request.pending, options_->file.encoding);
        if (!has_names(*request.pending, *options_)) request.format = request_schema_->format_for(*request.pending);
    } catch (const Refused& refused) {
        request.settled = refused.receipt;
    }
}

void RequestReader::begin(RequestResult& request) {
    if (request.first_line > 0) return;
    request.first_line = next_line_;
    begun_.push_back(&request);
}

void RequestReader::refuse(RequestResult& request, const Receipt& receipt) {
    request.settled = receipt;
    if (request.first_line > 0) start_over("a request was refused after some of its rows had been sent");
}

std::optional<Chunk> RequestReader::next() {
    RequestResult* request = current();
    if (request == nullptr) return std::nullopt;
    Chunk chunk = request->format ? read_by_position(*request->format) : read_by_name(*request);
    count(chunk);
    return chunk;
}

Chunk RequestReader::read_by_position(const RowFormat& format) {
    Range range{.text = format.buffer(), .first_line = next_line_};
    std::vector<Reject> unclosed;
    for (RequestResult* request = current(); request != nullptr && request->format.get() == &format;
         request = current()) {
        if (!pack(*request, range, unclosed)) break;
    }
    range.size = range.text->size();
    range.text->room(range.size + 4);
    Chunk chunk = range.size > 0 ? format.parse(range) : Chunk();
    chunk.rejects.insert(chunk.rejects.end(), unclosed.begin(), unclosed.end());
    return chunk;
}

/// Adds only whole records, so that no sender's open quote can swallow another's rows. False if the range is done.
bool RequestReader::pack(RequestResult& request, Range& range, std::vector<Reject>& rejects) {
    const Dialect& dialect = request.format->dialect();
    const std::string_view rest = request.pending->rows().substr(offset_);
    const auto [ends, scanned] = scan(rest, range_bytes_for(*request.pending), dialect);
    const std::string_view open = scanned == rest.size() ? rest.substr(ends.last) : "";
    const char* flaw =
        dialect.syntax == Syntax::csv ? "a quote in this row is never closed" : "the row ends in a backslash";
    if (count_lines(open) > 1) {
        const std::uint64_t row = count_lines(request.pending->rows().substr(0, offset_ + ends.last)) + 1;
        refuse(
            request,
            Refused(Status::malformed, fmt::format("line {}: {}", request.pending->lines_before + row, flaw)).receipt);
        return true;
    }
    begin(request);
    range.text->append(rest.substr(0, ends.last));
    range.lines += ends.lines;
    next_line_ += ends.lines;
    offset_ += ends.last + open.size();
    if (open.empty()) return range.text->size() < range_bytes / 2 && range.lines < range_lines / 2;
    rejects.push_back(
        {.input = request_name, .line = next_line_++, .error = flaw, .raw = std::string(trim(open, "\r\n"))});
    return false;
}

void RequestReader::open_named(RequestResult& request) {
    const Pending& pending = *request.pending;
    FileOptions file = options_->file;
    file.encoding.clear();
    if (file.format == Format::automatic) file.format = Format::csv;
    file.header = true;
    file.max_row_bytes = pending.rows().size();
    if (const Request::Form form = pending.request.form; form != Request::Form::table) {
        const bool json = form == Request::Form::jsonl ||
                          (form == Request::Form::named && trim(pending.rows()).find_first_of("{[") == 0);
        file.format = json ? Format::jsonl : Format::csv;
        file.delimiter.reset();
        if (json && trim(pending.rows()).starts_with('['))
            throw Refused(Status::malformed,
                          "the body is a JSON array, which is not JSON Lines; put one object on each line");
    }
    const auto warn = [&request](LogLevel, std::string_view message) { request.warnings.emplace_back(message); };
    named_ = open_text(std::make_unique<MemoryStream>(pending.rows()), {.name = request_name, .hint = Format::csv},
                       file, {.log = warn, .expected = request_schema_->expected()},
                       std::min(pending.rows().size(), range_bytes_for(pending)));
    request_schema_->check(named_.schema);
}

Chunk RequestReader::read_in_own_format(RequestResult& request) {
    const Pending& pending = *request.pending;
    if (!source_) {
        FileOptions file = options_->file;
        file.format = own_format(pending, file)->name();
        const std::string_view body =
            std::string_view(pending.request.body).substr(pending.given_start, pending.given_size);
        source_ = read_inputs({borrowed_input(request_name, body)}, std::move(file));
        (void)source_->open({.expected = request_schema_->expected()});
    }
    std::optional<Chunk> chunk;
    while (!split_ || !(chunk = split_({}))) {
        if ((split_ = source_->next_split({}))) continue;
        offset_ = pending.rows().size();
        return {};
    }
    for (const Batch& batch : chunk->batches) request_schema_->check(batch.schema());
    begin(request);
    for (Batch& batch : chunk->batches) {
        batch = with_lines_after(batch, request.first_line - 1);
        if (batch.size() > 0) next_line_ = std::max(next_line_, batch.line(batch.size() - 1) + 1);
    }
    for (Reject& reject : chunk->rejects)
        next_line_ = std::max(next_line_, (reject.line += request.first_line - 1) + 1);
    return std::move(*chunk);
}

Chunk RequestReader::read_by_name(RequestResult& request) {
    try {
        if (source_ || (request.first_line == 0 && own_format(*request.pending, options_->file)))
            return read_in_own_format(request);
        if (request.first_line == 0) open_named(request);
        const std::uint64_t lines_before = (request.first_line > 0 ? request.first_line : next_line_) - 1;
        if (!named_range_ || cursor_.at >= named_range_->size) {
            named_range_ = named_.splitter->next({});
            if (!named_range_) {
                offset_ = request.pending->rows().size();
                return {};
            }
            named_range_->first_line += lines_before;
            cursor_ = {.line = named_range_->first_line};
        }
        Chunk chunk = named_.parser->parse(*named_range_, cursor_);
        if (const std::uint64_t skipped = chunk.lines_skipped + std::exchange(named_.lines_skipped, 0); skipped > 0)
            request.warnings.push_back(
                fmt::format("lines that are no rows, such as comments and empty rows, were not loaded: {}", skipped));
        for (const Batch& batch : chunk.batches) request_schema_->check(batch.schema());
        begin(request);
        next_line_ = cursor_.line;
        return chunk;
    } catch (const Refused& refused) {
        refuse(request, refused.receipt);
    } catch (const Error& error) {
        refuse(request, Refused(Status::malformed, error).receipt);
    } catch (const std::runtime_error& error) {
        refuse(request, Refused(Status::malformed, error.what()).receipt);
    }
    named_range_.reset();
    return {};
}

std::size_t RequestReader::owner_of(std::uint64_t line) const {
    const auto later = std::ranges::upper_bound(begun_, line, {}, &RequestResult::first_line);
    return later == begun_.begin() ? 0 : static_cast<std::size_t>(later - begun_.begin()) - 1;
}

void RequestReader::count(const Chunk& chunk) {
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

void RequestReader::reject(Reject reject) {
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
    request.rejects.push_back(std::move(reject));
    // The pieces of a stream have a size that its writer did not choose.
    if (request.rejects.size() <= max_errors_ || (request.pending->sequence && max_errors_ > 0)) return;
    const Reject& first = *std::ranges::min_element(request.rejects, {}, &Reject::line);
    const std::string which = max_errors_ == 0 ? "a row is bad" : fmt::format("more than {} rows are bad", max_errors_);
    refuse(request, Refused(Status::failed, fmt::format("{}, so none was loaded: {}", which, first.error)).receipt);
}

void RequestReader::finish() {
    for (RequestResult* request : begun_) {
        if (request->rejects.empty()) continue;
        std::ranges::stable_sort(request->rejects, {}, &Reject::line);
        if (request->format && !request->pending->sequence)
            number_by_record(request->rejects, request->pending->rows(), request->format->dialect());
    }
}

}  // namespace headrace
