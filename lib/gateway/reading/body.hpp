#pragma once

// From a body as it was sent to rows that can be parsed. All of these throw Refused.

#include <cstddef>
#include <string>

#include "formats/csv/scan.hpp"
#include "gateway/pending.hpp"

namespace headrace {

[[nodiscard]] inline bool is_packed(const Request& request) {
    return request.base64 || request.compression != Request::Compression::none;
}

/// Nothing if it is not valid.
[[nodiscard]] std::optional<std::string> from_base64(std::string_view text);
[[nodiscard]] std::string unpacked_body(const Request& request, std::size_t limit);

/// Takes the table's name from the first line if need be, and makes Pending::rows() what it promises.
void find_rows(Pending& pending);

/// The first call brings the rows to UTF-8.
void transcode(Pending& pending, const std::string& table_encoding);

/// Where records end in the first `size` bytes or, if none does, in as many more as it takes.
[[nodiscard]] std::pair<RecordEnds, std::size_t> scan_records(std::string_view text, std::size_t size,
                                                              const Dialect& dialect);
[[nodiscard]] std::uint64_t count_lines(std::string_view text);

[[nodiscard]] Refused too_large(std::size_t limit);

}  // namespace headrace
