// Every adapter and encoder takes any text, and the floats that they are sure of are the C library's.
// The first two bytes choose the type and the options.

#include <bit>
#include <cmath>

#include "data/batch/cells.hpp"
#include "data/values/guess.hpp"
#include "data/values/numbers.hpp"
#include "data/values/spelling.hpp"
#include "postgres/encode/cells.hpp"
#include "postgres/encode/column_format.hpp"
#include "postgres/encode/column_rewrite.hpp"
#include "postgres/write/key_hash.hpp"
#include "reading.hpp"

namespace {

using namespace headrace;

template <class Float, class Bits>
void check_float(std::string_view cell, const std::string& text, Float (*reference)(const char*, char**)) {
    char* end = nullptr;
    const Float expected = reference(text.c_str(), &end);
    fuzz::require(end == text.data() + text.size());
    fuzz::require(std::isnan(expected) || load<Bits>(cell.data()) == pg::big_endian(expected));
}

void build(Type type, const std::string& text) {
    ColumnBuilder builder(type);
    try {
        builder.append(text);
    } catch (const BadValue&) {
        fuzz::require(builder.size() == 0);
        return;
    }
    (void)cell_json(builder.finish(), 0);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-identifier-naming)
    if (size < 2) return 0;
    const std::string text(reinterpret_cast<const char*>(data) + 2, size - 2);
    const pg::ColumnType to{.codec = static_cast<pg::Codec>(1 + ((data[0] & 31) % 18)), .array = (data[0] & 32) != 0};
    Field field{.name = "f", .type = (data[0] & 64) != 0 ? Kind::json : Kind::text};
    SpellingEvidence evidence;
    evidence.add(text);
    if ((data[0] & 128) != 0) field.spelling = SpellingEvidence::weigh({&evidence, 1}, false).front();
    const PostgresOptions options{.time_format = static_cast<TimeFormat>((data[1] & 7) % 5),
                                  .decimal_comma = (data[1] & 8) != 0};
    static const pg::ZoneTable utc;
    const pg::Reading reading{.day_month = static_cast<DayMonth>((data[1] >> 4) % 3),
                              .zone = []() -> const pg::ZoneTable& { return utc; }};

    const ValueFormat format = pg::value_format_of(field, Match::automatic, field.name, {}, options);
    try {
        (void)guess_kind(text, format);
    } catch (const AmbiguousValue&) {  // NOLINT(bugprone-empty-catch): it is one of the right answers
    }
    build(to.as_type(), text);
    ColumnBuilder builder(field.type);
    builder.append_text(text);
    Column column = builder.finish();
    std::uint64_t hash = 0;
    pg::hash_key(column, to, {&hash, 1});

    std::vector<pg::ClientReject> refusals;
    if (const pg::ColumnRewrite rewrite = pg::choose_rewrite(field, to, format, options); rewrite.apply)
        column = rewrite.apply(column, refusals);
    const pg::Cells cells = pg::choose_encoder(column.type(), to)(column, reading);
    if (column.is_null(0) || !cells.unsure.empty()) return 0;
    if (to.is(pg::Codec::float4)) check_float<float, std::uint32_t>(cells.at(0), cell_text(column, 0), std::strtof);
    if (to.is(pg::Codec::float8)) check_float<double, std::uint64_t>(cells.at(0), cell_text(column, 0), std::strtod);
    return 0;
}
