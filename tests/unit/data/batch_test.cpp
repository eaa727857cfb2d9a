#include <array>
#include <limits>
#include <numeric>

#include "headrace/arrow_abi.hpp"
#include "support.hpp"

namespace headrace::test {
namespace {

using namespace std::chrono;

struct Sample {
    Type type;
    Strings values;  ///< As they are shown again.
};

std::vector<Sample> samples() {
    return {{Kind::boolean, {"true", "false", "true"}},
            {Kind::int16, {"-32768", "32767", "0"}},
            {Kind::int32, {"-2147483648", "2147483647"}},
            {Kind::int64, {"-9223372036854775808", "9223372036854775807"}},
            {Kind::float32, {"1.5", "NaN", "-Infinity"}},
            {Kind::float64, {"0.1", "1e+300", "Infinity"}},
            {{Kind::decimal, 2}, {"-0.05", "123456789012345678901234567890123456.78"}},
            {Kind::text, {"", "é\"\\", std::string(100, 'x')}},
            {Kind::bytes, {std::string("\0\xff", 2), "", "\\x41"}},
            {Kind::json, {R"({"a":1})", "[]"}},
            {Kind::uuid, {"00112233-4455-6677-8899-aabbccddeeff"}},
            {Kind::date, {"0001-01-01", "2024-02-29", "9999-12-31"}},
            {Kind::time, {"00:00:00", "23:59:59.999999"}},
            {Kind::timestamp, {"1969-12-31 23:59:59.5", "2024-02-29 12:00:00"}},
            {Kind::timestamptz, {"2024-02-29 12:00:00+00"}},
            {Kind::interval, {"+14 mons +3 days +04:05:06.7", "-1 mons +0 days -100:00:00"}},
            {Type::list_of(Kind::int32), {"[1,null,3]", "[]", "[4]"}},
            {Type::list_of(Kind::boolean), {"[true,null,false]"}},
            {Type::list_of(Kind::text), {R"(["a\"b","null",null])"}},
            {Type::list_of(Kind::bytes), {R"(["\\x00ff","\\x"])"}},
            {Type::list_of(Kind::json), {R"([{"a":[1]},"b"])"}},
            {Type::list_of(Kind::timestamptz), {R"(["2024-02-29T12:00:00+00:00"])"}}};
}

Column column_of(Type type, const Strings& cells) {
    ColumnBuilder builder(type);
    for (const std::string& cell : cells) {
        if (cell == "ABSENT") {
            builder.append_absent();
        } else {
            builder.append(cell == "NULL" ? Value() : Value(cell));
        }
    }
    return builder.finish();
}

/// An Arrow array and its type, over buffers that the test keeps alive.
struct Exported {
    Exported(const char* format, const char* name, std::int64_t length, std::int64_t offset,
             std::vector<const void*> data, const std::vector<Exported*>& members = {})
        : buffers(std::move(data)) {
        for (Exported* member : members) {
            types.push_back(&member->type);
            arrays.push_back(&member->array);
        }
        type.format = format;
        type.name = name;
        type.n_children = array.n_children = std::ssize(members);
        type.children = types.data();
        array.length = length;
        array.null_count = buffers.at(0) != nullptr ? -1 : 0;
        array.offset = offset;
        array.n_buffers = std::ssize(buffers);
        array.buffers = buffers.data();
        array.children = arrays.data();
        array.private_data = &releases;
        array.release = [](ArrowArray* released) {
            ++*static_cast<int*>(released->private_data);
            released->release = nullptr;
        };
    }

    std::vector<const void*> buffers;
    std::vector<ArrowSchema*> types;
    std::vector<ArrowArray*> arrays;
    ArrowSchema type{};
    ArrowArray array{};
    int releases = 0;
};

}  // namespace

TEST_CASE("any chain of slices and takes keeps each type's values, NULLs and absences", "[batch]") {
    Random random(1);
    for (const auto& [type, values] : samples()) {
        CAPTURE(type.name());
        Strings cells;
        while (cells.size() < 70) cells.push_back(random.pick(random.one_in(3) ? Strings{"NULL", "ABSENT"} : values));
        Column column = column_of(type, cells);
        REQUIRE(shown(column) == cells);
        for (int step = 0; step < 12; ++step) {
            std::vector<std::uint32_t> rows(cells.size() - 3);
            if (random.one_in(3)) {
                for (std::uint32_t& row : rows) row = static_cast<std::uint32_t>(random.below(cells.size()));
                column = column.take(rows);
            } else {
                std::iota(rows.begin(), rows.end(), static_cast<std::uint32_t>(random.below(4)));
                column = column.slice(rows[0], rows.size());
            }
            Strings kept;
            for (const std::uint32_t row : rows) kept.push_back(cells[row]);
            cells = kept;
            REQUIRE(shown(column) == cells);
        }
        CHECK(column.take({}).slice(0, 0).size() == 0);
    }
}

TEST_CASE("a column's own values can be appended to another of its type", "[batch]") {
    for (const auto& [type, values] : samples()) {
        CAPTURE(type.name());
        const Column column = column_of(type, values);
        ColumnBuilder copy(type);
        for (std::size_t row = 0; row < column.size(); ++row) copy.append(column.value(row));
        CHECK(shown(copy.finish()) == values);
    }
}

TEST_CASE("a builder refuses a value that would change, and appends nothing", "[batch]") {
    const std::vector<std::pair<Type, Value>> misfits{{Kind::int16, 32768},
                                                      {Kind::int32, 1.5},
                                                      {Kind::int64, std::numeric_limits<std::uint64_t>::max()},
                                                      {Kind::int64, "12x"},
                                                      {Kind::float32, 1e300},
                                                      {Kind::float32, 1e-300},
                                                      {Kind::boolean, 2},
                                                      {{Kind::decimal, 2}, "1.005"},
                                                      {Kind::date, "2023-02-29"},
                                                      {Kind::date, "03/04/2024"},
                                                      {Kind::timestamp, "2024-01-01 00:00:00+01"},
                                                      {Kind::timestamp, Date(days(2'000'000'000))},
                                                      {Kind::timestamptz, "2024-01-01 00:00:00"},
                                                      {Kind::interval, "+1 mons +1 days"},
                                                      {Kind::uuid, "0011"},
                                                      {Type::list_of(Kind::int16), "[1,2,70000]"},
                                                      {Type::list_of(Kind::int16), "1"}};
    for (const auto& [type, value] : misfits) {
        CAPTURE(type.name(), value.as<std::string>());
        ColumnBuilder builder(type);
        CHECK_THROWS_AS(builder.append(value), BadValue);
        CHECK(builder.size() == 0);
    }
}

TEST_CASE("a row is appended whole or not at all", "[batch]") {
    BatchBuilder builder({{"name"}, {"tags", Type::list_of(Kind::text)}, {"ok", Kind::boolean}, {"n", Kind::int16}});
    builder.append({"a", R"(["x"])", true, 1});
    try {
        builder.append({"b", R"(["y","z"])", nullptr, 70000});
        FAIL("the row was taken");
    } catch (const BadValue& bad) {
        CHECK(bad.column() == "n");
    }
    CHECK_THROWS_AS(builder.append({"short"}), BadValue);
    builder.append({nullptr, R"(["w"])", false, 3});
    CHECK(shown(builder.finish()) == Strings{R"(a|["x"]|true|1)", R"(NULL|["w"]|false|3)"});
    CHECK(builder.finish().size() == 0);
}

TEST_CASE("a Value converts only without loss", "[batch]") {
    CHECK(Value(" +42 ").as<std::int64_t>() == 42);
    CHECK(Value(42.0).as<std::int64_t>() == 42);
    CHECK(Value("yes").as<bool>());
    CHECK(Value(std::optional<int>()).is_null());
    CHECK(Value(static_cast<const char*>(nullptr)).is_null());
    CHECK(Value(2024y / 2 / 29).as<std::string>() == "2024-02-29");
    CHECK(Value(Value(2024y / 2 / 29).as<Timestamp>()).as<std::string>() == "2024-02-29 00:00:00");
    CHECK(Value("1970-01-01T01:00:01+01").as<TimestampTz>().time_since_epoch().count() == 1'000'000);
    CHECK(Value(Value(std::int64_t{1} << 60).as<double>()).as<std::int64_t>() == std::int64_t{1} << 60);
    CHECK_THROWS_AS(Value().as<std::string>(), BadValue);
    CHECK_THROWS_AS(Value().as<double>(), BadValue);
    CHECK_THROWS_AS(Value(1e19).as<std::int64_t>(), BadValue);
    CHECK_THROWS_AS(Value((std::int64_t{1} << 53) + 1).as<double>(), BadValue);
    CHECK_THROWS_AS(Value(std::numeric_limits<std::int64_t>::max()).as<double>(), BadValue);
}

TEST_CASE("a row gives any integer type that holds the value, by name or by place", "[batch]") {
    const Batch batch = batch_of({{"n"}}, {{"300"}, {"-1"}});
    CHECK(batch.row(0).get<int>("n") == 300);
    CHECK(batch.row(1).get<long long>(0) == -1);
    CHECK(batch.row(0)[0] == Value("300"));
    CHECK_THROWS_AS(batch.row(0).get<std::int8_t>("n"), BadValue);
    CHECK_THROWS_AS(batch.row(1).get<std::size_t>("n"), BadValue);
}

TEST_CASE("a record's number is whole", "[batch]") {
    const Record record({"12", std::nullopt, "1.9"});
    CHECK(record.number(0) + record.number(1) == 12);
    CHECK_THROWS_AS(record.number(2), Error);
}

TEST_CASE("a float column rounds a long integer as it would round its text", "[batch]") {
    for (const Kind kind : {Kind::float32, Kind::float64}) {
        const std::int64_t number = (std::int64_t{1} << 60) + (std::int64_t{1} << 36) + 1;
        const Strings rounded = shown(batch_of({{"x", kind}}, {{number}, {std::to_string(number)}}));
        CHECK(rounded[0] == rounded[1]);
    }
}

TEST_CASE("rows keep their origin and target through slices and takes", "[batch]") {
    const Batch whole = batch_of({{"id", Kind::int32}, {"note"}}, {{1, "a"}, {2, nullptr}, {3, ""}, {4, "x,\"y"}})
                            .with_provenance({.input = "in", .first_line = 10})
                            .with_target("t");
    const Batch part = whole.slice(1, 3).take(std::array{2U, 2U, 1U, 0U}).slice(1, 3);
    CHECK(part.target() == "t");
    CHECK(std::vector{part.line(0), part.line(1), part.line(2)} == std::vector<std::uint64_t>{13, 12, 11});
    CHECK(part.reject(0, "why", "note").value == "x,\"y");
    CHECK(part.reject(0, "why").input == "in");
    CHECK(Strings{part.reject(0, "").raw, part.reject(1, "").raw, part.reject(2, "").raw} ==
          Strings{R"(4,"x,""y")", R"(3,"")", "2,"});
}

TEST_CASE("a batch refuses columns and rows that do not fit", "[batch]") {
    const Batch batch = id_batch(1, 3);
    CHECK_THROWS_AS(Batch(Schema{{"id"}}, batch.columns()), Error);
    CHECK_THROWS_AS(Batch(batch.schema(), {}), Error);
    CHECK_THROWS_AS(Batch({{"a", Kind::int64}, {"b", Kind::int64}}, {batch.column(0), batch.column(0).slice(0, 2)}),
                    Error);
    CHECK_THROWS_AS(batch.with_provenance({.lines = id_batch(1, 2).column(0)}), Error);
    CHECK_THROWS_AS(batch.slice(2, 2), Error);
    CHECK_THROWS_AS(batch.take(std::array{3U}), Error);
    CHECK_THROWS_AS(batch.column("missing"), Error);
}

TEST_CASE("a field is found by a similar name only if just one is similar", "[batch]") {
    const Schema schema{{"Name"}, {"NAME"}, {" Total "}};
    CHECK(schema.find("NAME") == 1U);
    CHECK(schema.find("total") == 2U);
    CHECK(!schema.find("name"));
}

TEST_CASE("Arrow arrays are read at their own and their parents' offsets", "[arrow]") {
    const std::array<std::uint8_t, 2> third_is_null{0b1111'0111, 0xff};
    const std::array<std::uint8_t, 2> bits{0b1000'0000, 0b0000'0010};
    const std::array<std::int32_t, 8> integers{0, 1, 2, 3, 4, 5, 6, 7};
    const std::array<std::int32_t, 6> offsets{0, 1, 2, 4, 4, 7};
    const std::array<std::int64_t, 6> wide_offsets{0, 1, 2, 4, 4, 7};
    const std::array<std::int64_t, 5> millis{0, 0, -1, 1500, 86'400'000};
    const std::array<std::int8_t, 5> codes{0, 0, 3, 0, 1};
    const char* letters = "abcdefg";

    Exported integer("i", "integer", 4, 1, {third_is_null.data(), integers.data()});
    Exported flag("b", "flag", 4, 6, {nullptr, bits.data()});
    Exported text("u", "text", 4, 1, {third_is_null.data(), offsets.data(), letters});
    Exported wide("U", "wide", 4, 1, {nullptr, wide_offsets.data(), letters});
    Exported moment("tsm:UTC", "moment", 4, 1, {nullptr, millis.data()});
    Exported items("i", "item", 7, 1, {third_is_null.data(), integers.data()});
    Exported list("+l", "list", 4, 1, {nullptr, offsets.data()}, {&items});
    Exported member("i", "m", 6, 2, {nullptr, integers.data()});
    Exported object("+s", "object", 4, 1, {third_is_null.data()}, {&member});
    Exported words("u", "", 4, 1, {nullptr, offsets.data(), letters});
    Exported coded("c", "coded", 4, 1, {third_is_null.data(), codes.data()});
    coded.type.dictionary = &words.type;
    coded.array.dictionary = &words.array;
    Exported rows("+s", "", 3, 1, {nullptr}, {&integer, &flag, &text, &wide, &moment, &list, &object, &coded});

    Column kept;
    {
        const Batch batch = from_arrow(rows.type, rows.array);
        CHECK(rows.array.release == nullptr);
        CHECK(shown(batch) == Strings{R"(2|true|cd|cd|1969-12-31 23:59:59.999+00|[null,4]|{"m":4}|efg)",
                                      "NULL|false|NULL||1970-01-01 00:00:01.5+00|[]|NULL|NULL",
                                      R"(4|true|efg|efg|1970-01-02 00:00:00+00|[5,6,7]|{"m":6}|cd)"});
        kept = batch.column("integer");
    }
    CHECK(kept.values<std::int32_t>().data() == &integers[2]);
    CHECK(rows.releases == 0);
    kept = {};
    CHECK(rows.releases == 1);
}

TEST_CASE("an Arrow type with no counterpart is named, and its array released", "[arrow]") {
    Exported odd("+ud:0", "odd", 0, 0, {nullptr});
    Exported rows("+s", "", 0, 0, {nullptr}, {&odd});
    CHECK(contains(failure_of([&] { (void)from_arrow(rows.type, rows.array); }).message, "odd"));
    CHECK(rows.releases == 1);
}

}  // namespace headrace::test
