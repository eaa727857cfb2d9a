// A document gives the same lines however its bytes are handed over. The first byte chooses the path and the step.

#include <array>

#include "formats/json/json_document.hpp"
#include "reading.hpp"

namespace {

std::optional<std::string> lines_of(std::string_view text, const std::string& path, std::size_t step) {
    try {
        headrace::Lookahead lines(
            headrace::as_json_lines(std::make_unique<fuzz::Bytes>(text, step), "input", path, 20));
        return std::string(lines.peek(4 * (text.size() + 1), {}));
    } catch (const headrace::Error&) {
        return std::nullopt;
    }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-identifier-naming)
    if (size < 1) return 0;
    const std::string path = std::array{"", "a", "a[*].b", "[1]"}.at(data[0] & 3U);
    const std::string_view text(reinterpret_cast<const char*>(data) + 1, size - 1);
    fuzz::require(lines_of(text, path, 1U + (data[0] >> 2U)) == lines_of(text, path, size));
    (void)headrace::likely_json_path(text);
    return 0;
}
