// A sheet gives the same text however its bytes are handed over. The same bytes serve as its strings and styles.

#include "formats/xlsx/sheet_text.hpp"
#include "reading.hpp"

namespace {

std::optional<std::string> text_of(std::string_view xml, std::size_t step) {
    using namespace headrace;
    xlsx::Budget budget{.name = "input", .size = xml.size(), .max_expansion = 1};
    xlsx::Lookups lookups;
    try {
        lookups.read_strings(std::make_unique<fuzz::Bytes>(xml, step), budget, {});
        lookups.read_styles(std::make_unique<fuzz::Bytes>(xml, step), budget, {});
        Lookahead text(xlsx::sheet_text(std::make_unique<fuzz::Bytes>(xml, step), lookups, budget));
        const std::string_view start = text.peek(1 << 16, {});
        // How far a longer sheet has been read, and so what is known of its width, depends on the step.
        return text.sees_end() ? std::optional(std::string(start)) : std::nullopt;
    } catch (const Error&) {
        return std::nullopt;
    }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-identifier-naming)
    const std::string_view xml(reinterpret_cast<const char*>(data), size);
    fuzz::require(text_of(xml, 7) == text_of(xml, size + 1));
    std::string cell;
    headrace::xlsx::append_number(cell, xml.substr(0, xml.find(' ')), headrace::xlsx::style_of_code(xml), false);
    fuzz::require(cell.find_first_of("\t\r\n") == std::string::npos);
    return 0;
}
