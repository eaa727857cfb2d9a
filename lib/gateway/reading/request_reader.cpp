#include "gateway/reading/request_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/strings.hpp"
#include "formats/built_in.hpp"
#include "formats/csv/scan.hpp"
#include "gateway/reading/body.hpp"
#include "gateway/table_ddl.hpp"
#include "io/inputs.hpp"
#include "postgres/target/new_table.hpp"

namespace headrace {
namespace {

using Status = Receipt::Status;

constexpr std::size_t range_bytes = std::size_t{128} << 10;
/// Each may become a Reject.
constexpr std::size_t range_lines = 8192;

std::size_t range_bytes_for(const Pending& pending) {
    return std::min(range_bytes, range_lines * ((pending.rows().size() / (pending.lines + 1)) + 1));
}

std::string_view given_body(const Pending& pending) {
    return std::string_view(pending.request.body).substr(pending.given_start, pending.given_size);
}

/// Null for text.
std::shared_ptr<const Format> own_format(const Pending& pending, const FileOptions& file) {
    const Request& request = pending.request;
    std::shared_ptr<const Format> format = file.formats.of_media_type(request.media_type);
    const bool follows_table = request.form == Request::Form::table || request.form == Request::Form::named;
    if (!format && request.form == Request::Form::named) {
        const std::string_view start = given_body(pending).substr(0, 512);
        format = file.formats.of_input(*borrowed_input(request_name, start), start);
        // An archive could unpack to far more than a body may have.
        if (const BuiltInFormat* known = format ? built_in_format(format->name()) : nullptr;
            known != nullptr && *known->media_type == '\0')
            format.reset();
    }
    return format || !follows_table ? format : file.formats.named(file.format);
}

std::shared_ptr<Source> own_format_source(const Pending& pending, FileOptions file) {
    file.format = own_format(pending, file)->name();
    return read_inputs({borrowed_input(request_name, given_body(pending))}, std::move(file));
}

/// An array, or an object that is spread over several lines.
bool is_json_document(std::string_view text) {
    return text.starts_with('[') || trim(text.substr(0, text.find('\n'))) == "{";
}

TextInput open_named_text(const Pending& pending, const GatewayTable& options, const SourceContext& context) {
    FileOptions file = options.file;
    file.encoding.clear();
    if (file.format == Format::automatic) file.format = Format::csv;
    file.header = true;
    file.max_row_bytes = pending.rows().size();
    const std::string_view text = trim(pending.rows());
    if (const Request::Form form = pending.request.form; form != Request::Form::table) {
        const bool json = form == Request::Form::jsonl ||
                          (form == Request::Form::named && text.substr(0, 1).find_first_of("{[") == 0);
        file.format = json ? (is_json_document(text) ? Format::json : Format::jsonl) : Format::csv;
        file.delimiter.reset();
    }
    return open_text(std::make_unique<MemoryStream>(pending.rows()), {.name = request_name, .hint = Format::csv}, file,
                     context, std::min(pending.rows().size(), range_bytes_for(pending)));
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

bool has_names(const Pending& pending, const GatewayTable& options) {
    return pending.request.form != Request::Form::table || options.file.format == Format::jsonl ||
           (options.file.header == true && !pending.sequence) || own_format(pending, options.file);
}

Schema schema_of(Pending& pending, const GatewayTable& options, const GatewayOptions& gateway) {
    const SourceContext context{.guess_kind = pg::kind_guesser(options.target, gateway.postgres, gateway.log)};
    try {
        if (!own_format(pending, options.file)) {
            transcode(pending, options.file.encoding);
            return open_named_text(pending, options, context).schema;
        }
        const std::shared_ptr<Source> source = own_format_source(pending, options.file);
        (void)source->open(context);
        return source->schema();
    } catch (const Error& error) {
        throw Refused(Status::malformed, error);
    } catch (const std::runtime_error& error) {
        throw Refused(Status::malformed, error.what());
    }
}

RequestResult* RequestReader::current() {
    for (; at_ < requests().size(); ++at_, has_begun_ = false) {
        RequestResult& request = requests()[at_];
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

std::optional<Chunk> RequestReader::read() {
    RequestResult* request = current();
    if (request == nullptr) return std::nullopt;
    return request->format ? read_by_position(*request->format) : read_by_name(*request);
}

Chunk RequestReader::read_by_position(const RowFormat& format) {
    Range range{.text = format.buffer(), .first_line = next_line()};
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
    const auto [ends, scanned] = scan_records(rest, range_bytes_for(*request.pending), dialect);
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
    next_line() += ends.lines;
    offset_ += ends.last + open.size();
    if (open.empty()) return range.text->size() < range_bytes / 2 && range.lines < range_lines / 2;
    rejects.push_back(
        {.input = request_name, .line = next_line()++, .error = flaw, .raw = std::string(trim(open, "\r\n"))});
    return false;
}

SourceContext RequestReader::source_context(RequestResult& request) const {
    SourceContext context{.log = [&request](LogLevel, std::string_view text) { request.warnings.emplace_back(text); },
                          .expected = request_schema_->expected()};
    if (options_->target.new_fields == NewFields::add)
        context.guess_kind = pg::new_field_guesser(context.expected, options_->target, *postgres_, context.log);
    return context;
}

void RequestReader::check(RequestResult& request, Batch& batch, std::vector<Reject>& rejects) {
    const std::shared_ptr<const pg::Mapping> mapping = request_schema_->check(batch.schema());
    if (!mapping) return;
    reject_misfits(batch, *mapping, options_->target, rejects);
    if (options_->target.new_fields == NewFields::add &&
        note_drift(*request.pending, batch, *mapping, options_->target, *postgres_)) {
        request.has_drifted = true;
        start_over("the table must be altered");
    }
    for (const std::string& warning : mapping->warnings) {
        if (std::ranges::find(request.warnings, warning) == request.warnings.end()) request.warnings.push_back(warning);
    }
}

void RequestReader::open_named(RequestResult& request) {
    named_ = open_named_text(*request.pending, *options_, source_context(request));
    (void)request_schema_->check(named_.schema);
}

Chunk RequestReader::read_in_own_format(RequestResult& request) {
    const Pending& pending = *request.pending;
    if (!source_) {
        source_ = own_format_source(pending, options_->file);
        (void)source_->open(source_context(request));
    }
    std::optional<Chunk> chunk;
    while (!split_ || !(chunk = split_({}))) {
        if ((split_ = source_->next_split({}))) continue;
        offset_ = pending.rows().size();
        return {};
    }
    for (Batch& batch : chunk->batches) check(request, batch, chunk->rejects);
    begin(request);
    for (Batch& batch : chunk->batches) {
        batch = with_lines_after(batch, request.first_line - 1);
        if (batch.size() > 0) next_line() = std::max(next_line(), batch.line(batch.size() - 1) + 1);
    }
    for (Reject& reject : chunk->rejects)
        next_line() = std::max(next_line(), (reject.line += request.first_line - 1) + 1);
    return std::move(*chunk);
}

Chunk RequestReader::read_by_name(RequestResult& request) {
    try {
        if (source_ || (request.first_line == 0 && own_format(*request.pending, options_->file)))
            return read_in_own_format(request);
        if (request.first_line == 0) open_named(request);
        const std::uint64_t lines_before = (request.first_line > 0 ? request.first_line : next_line()) - 1;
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
                fmt::format("lines that are not data, such as comments and empty rows, were not loaded: {}", skipped));
        for (Batch& batch : chunk.batches) check(request, batch, chunk.rejects);
        begin(request);
        next_line() = cursor_.line;
        return chunk;
    } catch (const Refused& refused) {
        refuse(request, refused.receipt);
    } catch (const Error& error) {
        if (is_start_over(error)) throw;
        refuse(request, Refused(Status::malformed, error).receipt);
    } catch (const std::runtime_error& error) {
        refuse(request, Refused(Status::malformed, error.what()).receipt);
    }
    named_range_.reset();
    return {};
}

}  // namespace headrace
