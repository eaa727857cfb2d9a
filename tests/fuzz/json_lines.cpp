// JSON Lines gives the same rows wherever it is cut. In the smallest ranges every line goes through simdjson, so
// this also holds the short cut for repeated shapes against it. The first byte chooses the options.

#include "postgres/target/new_table.hpp"
#include "reading.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-identifier-naming)
    using namespace headrace;
    if (size < 1) return 0;
    const FileOptions options{.format = Format::jsonl, .max_json_depth = 20};
    SourceContext context;
    if ((data[0] & 1) != 0) context.guess_kind = pg::kind_guesser({}, {}, {});
    if ((data[0] & 2) != 0) context.expected = {{"a"}, {"b", Kind::json}, {"c", Type::list_of(Kind::int32)}};

    const std::string_view text(reinterpret_cast<const char*>(data) + 1, size - 1);
    fuzz::require(fuzz::read(text, options, context, 1U + (data[0] >> 2U)) ==
                  fuzz::read(text, options, context, size * 4));
    return 0;
}
