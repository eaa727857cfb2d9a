// Any bytes are read as a reject file, or refused. As a row's text, they never mislead the marking of its line.

#include "base/strings.hpp"
#include "headrace/files.hpp"
#include "reading.hpp"
#include "reject_file/reject_line.hpp"

namespace {

using namespace headrace;
using fuzz::require;

void read_as_file(const std::string& bytes) {
    try {
        const auto source =
            read_inputs({memory_input("input", bytes)}, {.format = Format::rejects, .max_row_bytes = 1 << 16});
        (void)source->open({});
        while (const Split split = source->next_split({})) {
            while (split({})) {
            }
        }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
    }
}

void mark_as_line(std::string line) {
    const std::size_t size = line.size();
    std::optional<LineStatus> status = LineStatus::of(line);
    if (!status) return;
    status->set_state(reject_state::applied);
    require(status->state() == reject_state::applied && status->text().size() == size);
}

void mark_as_row(const std::string& text) {
    const std::string run = "2024-01-01T00:00:00.000000Z";
    std::string line = reject_line(
        {.input = text, .line = 1, .column = text, .error = text, .raw = text, .header = text, .reading = text},
        {.table = text, .storage = "old", .options = {text}, .label = text, .run = run, .state = "pending"});
    std::optional<LineStatus> status = LineStatus::of(line);
    if (!status) return require(false);
    status->set_state(reject_state::missing);
    status->set_storage("new");
    const RejectLine read = parse_reject_line(line).value_or(RejectLine());
    require(read.origin.state == reject_state::missing && read.origin.storage == "new" && read.origin.run == run);
    require(is_utf8(text) ? read.row.raw == text : read.raw_hex.size() == 2 * text.size());
    require(line.find('\n') == std::string::npos);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-identifier-naming)
    const std::string bytes(reinterpret_cast<const char*>(data), size);
    read_as_file(bytes);
    mark_as_line(bytes);
    mark_as_row(bytes);
    return 0;
}
