#include "gateway/reading/body.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <utility>

#include "base/buffer.hpp"
#include "base/strings.hpp"
#include "formats/csv/scan.hpp"
#include "io/byte_stream.hpp"

namespace headrace {
namespace {

using Status = Receipt::Status;

constexpr std::size_t longest_table_name = 300;
constexpr std::size_t longest_key = 255;
constexpr std::size_t read_step = std::size_t{128} << 10;
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

std::string read_whole(ByteStream& stream, std::size_t guess, std::size_t limit) {
    std::string bytes;
    bytes.reserve(std::min(guess, limit) + Buffer::padding);
    for (std::size_t count = 1; count > 0;) {
        const std::size_t size = bytes.size();
        if (size > limit) throw too_large(limit);
        bytes.resize(size + std::clamp<std::size_t>(std::max(size, guess), 256, read_step));
        count = stream.read(std::span(bytes).subspan(size), {}).value_or(0);
        bytes.resize(size + count);
    }
    return bytes;
}

void pad(Pending& pending) {
    std::string& body = pending.request.body;
    if (pending.rows().starts_with(byte_order_mark)) pending.rows_start += byte_order_mark.size();
    if (body.capacity() <= body.size() + Buffer::padding) {
        // reserve() would double it.
        std::string roomier;
        roomier.reserve(body.size() + Buffer::padding + 1);
        body = std::move(roomier.append(body));
    }
    if (!pending.rows().empty() && body.back() != '\n') body += '\n';
}

}  // namespace

std::pair<RecordEnds, std::size_t> scan_records(std::string_view text, std::size_t size, const Dialect& dialect) {
    for (size = std::min(size, text.size());; size = std::min(2 * size, text.size())) {
        const RecordEnds ends = find_record_ends(text.substr(0, size), dialect);
        if (ends.last > 0 || size == text.size()) return {ends, size};
    }
}

std::uint64_t count_lines(std::string_view text) {
    return static_cast<std::uint64_t>(std::ranges::count(text, '\n'));
}

Refused too_large(std::size_t limit) {
    return {Status::too_large,
            fmt::format("the body has more than {} bytes; send the rows in several requests", limit)};
}

std::optional<std::string> from_base64(std::string_view text) {
    const std::unique_ptr<EVP_ENCODE_CTX, decltype(&EVP_ENCODE_CTX_free)> context(EVP_ENCODE_CTX_new(),
                                                                                  EVP_ENCODE_CTX_free);
    if (!context) throw std::bad_alloc();
    std::string bytes((text.size() / 4 * 3) + 64, '\0');
    auto* out = reinterpret_cast<unsigned char*>(bytes.data());
    int size = 0;
    int rest = 0;
    EVP_DecodeInit(context.get());
    // OpenSSL takes a hyphen for the end of the data.
    if (text.find('-') != std::string_view::npos ||
        EVP_DecodeUpdate(context.get(), out, &size, reinterpret_cast<const unsigned char*>(text.data()),
                         static_cast<int>(text.size())) < 0 ||
        EVP_DecodeFinal(context.get(), out + size, &rest) < 0) {
        return std::nullopt;
    }
    bytes.resize(static_cast<std::size_t>(size) + static_cast<std::size_t>(rest));
    return bytes;
}

std::string unpacked_body(const Request& request, std::size_t limit) {
    std::optional<std::string> decoded = request.base64 ? from_base64(request.body) : std::string();
    if (!decoded) throw Refused(Status::malformed, "the body is not valid Base64");
    if (request.compression == Request::Compression::none) return std::move(*decoded);
    const std::string_view packed = request.base64 ? *decoded : request.body;
    const bool gzip = request.compression == Request::Compression::gzip;
    if (!(gzip ? starts_as_gzip(packed) : starts_as_zstd(packed)))
        throw Refused(Status::malformed, fmt::format("the body is not {} data", gzip ? "gzip" : "zstd"));
    try {
        return read_whole(*unpacked(std::make_unique<MemoryStream>(packed), "the body", 0, {}), 4 * packed.size(),
                          limit);
    } catch (const Error& error) {
        throw Refused(Status::malformed, error);
    }
}

void find_rows(Pending& pending) {
    Request& request = pending.request;
    std::string_view body = request.body;
    if (starts_as_gzip(body) || starts_as_zstd(body))
        throw Refused(Status::malformed, "the body is compressed, but the request does not say so");
    if (request.form == Request::Form::line_protocol) {
        request.table.clear();
    } else if (request.table.empty()) {
        const std::size_t end = std::min(body.find('\n'), body.size());
        pending.rows_start = std::min(end + 1, body.size());
        pending.lines_before = 1;
        body = body.substr(0, end);
        if (body.starts_with(byte_order_mark)) body.remove_prefix(byte_order_mark.size());
        request.table = trim(body).substr(0, longest_table_name + 1);
        if (request.table.empty()) throw Refused(Status::malformed, "the body's first line must name the table");
    }
    if (request.table.size() > longest_table_name || !is_storable(request.table))
        throw Refused(Status::no_table, in_quotes(request.table) + " cannot be the name of a table");
    if (request.idempotency_key.size() > longest_key || !is_storable(request.idempotency_key))
        throw Refused(Status::malformed, fmt::format("an idempotency key is text of at most {} bytes", longest_key));
    pending.given_start = pending.rows_start;
    pending.given_size = pending.rows().size();
    // In UTF-16, a line end is more than one byte.
    const bool utf8 = request.encoding.empty() || is_utf8_encoding(request.encoding);
    if (utf8) pad(pending);
    if (request.form == Request::Form::line_protocol) return transcode(pending, {});
    const std::string_view rows = pending.rows();
    pending.lines = utf8 ? find_record_ends(rows, {.syntax = Syntax::lines}).lines
                         : static_cast<std::uint64_t>(std::ranges::count(rows, '\n'));
    const bool has_header = request.form != Request::Form::table && pending.lines > 0 && !trim(rows).starts_with('{');
    pending.lines -= has_header ? 1 : 0;
}

void transcode(Pending& pending, const std::string& table_encoding) {
    Request& request = pending.request;
    const std::string& encoding = request.encoding.empty() ? table_encoding : request.encoding;
    if (std::exchange(pending.transcoded, true) || encoding.empty() || is_utf8_encoding(encoding)) return;
    try {
        const std::size_t size = pending.rows().size();
        request.body = read_whole(*as_utf8(std::make_unique<MemoryStream>(pending.rows()), encoding), size, 4 * size);
    } catch (const Error& error) {
        throw Refused(Status::malformed, error);
    }
    pending.rows_start = 0;
    pad(pending);
}

}  // namespace headrace
