// Any bytes are read as a reject file, or refused.

#include "headrace/files.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-identifier-naming)
    using namespace headrace;
    try {
        const auto source = read_inputs({memory_input("input", {reinterpret_cast<const char*>(data), size})},
                                        {.format = Format::rejects, .max_row_bytes = 1 << 16});
        (void)source->open({});
        while (const Split split = source->next_split({})) {
            while (split({})) {
            }
        }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
    }
    return 0;
}
