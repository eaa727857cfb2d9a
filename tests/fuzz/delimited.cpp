// CSV and the text format give the same rows wherever they are cut. The first two bytes choose the options.

#include "postgres/target/new_table.hpp"
#include "reading.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-identifier-naming)
    using namespace headrace;
    if (size < 2) return 0;
    const auto chosen = [&](unsigned bit) { return (data[0] >> bit & 1) != 0; };
    FileOptions options{.format = chosen(0) ? Format::text : Format::automatic};
    if (chosen(1)) options.trim = true;
    if (chosen(2)) options.null_as = "NA";
    if (chosen(3)) options.header = chosen(4);
    if (!chosen(3) && chosen(4)) options.encoding = chosen(1) ? "UTF-16LE" : "SJIS";
    SourceContext context;
    if (chosen(5)) context.guess_kind = pg::kind_guesser({}, {}, {});
    if (chosen(6)) context.expected = {{"a", Kind::int32}, {"b"}, {"c", Kind::date}};
    if (chosen(7)) context.expected = {{"a"}};

    const std::string_view text(reinterpret_cast<const char*>(data) + 2, size - 2);
    fuzz::require(fuzz::read(text, options, context, 1U + data[1]) == fuzz::read(text, options, context, size * 4));
    return 0;
}
