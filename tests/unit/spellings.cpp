#include "spellings.hpp"

#include <fmt/format.h>

#include <bit>

namespace headrace::test {
namespace {

using namespace std::string_literals;

std::string digits(Random& random, int least, int most) {
    return random.text(random.one_in(4) ? "0059" : "0123456789", static_cast<std::size_t>(random.between(least, most)));
}

std::string mutated(Random& random, std::string text, std::string_view noise) {
    do {
        const std::size_t at = random.below(text.size() + 1);
        const std::size_t change = random.below(3);
        text.replace(at, change == 0 ? 0 : 1, random.text(noise, change == 1 ? 0 : 1));
    } while (random.one_in(3));
    return text;
}

std::string decimal(Random& random) {
    const int most = random.one_in(6) ? 40 : (random.one_in(2) ? 10 : 4);
    std::string text = random.pick({"", "", "-"});
    text += digits(random, 1, most);
    if (!random.one_in(5)) text += '.' + digits(random, 1, most);
    return text;
}

std::string any_date(Random& random) {
    if (!random.one_in(3)) return iso_date(random);
    const int year = random.between(1900, 2100);
    const int month = random.between(1, 12);
    const int day = random.between(1, 31);
    const std::string mark = random.pick({"/", "-", "."});
    const std::string layout = random.pick({"{0}{3}{1}{3}{2}", "{0}{3}{1:02}{3}{2:02}", "{1}{3}{2}{3}{0}",
                                            "{2:02}{3}{1:02}{3}{0}", "{1:02}{3}{2:02}{3}{4:02}"});
    return fmt::format(fmt::runtime(layout), year, month, day, mark, year % 100);
}

/// A time in the small hours of a day on which one of the tested zones changed its clocks.
std::string near_a_change(Random& random) {
    const std::string day =
        random.pick({"2024-03-10", "2024-11-03", "1974-01-06", "2006-04-02", "2040-03-11", "2024-04-07", "2024-10-06",
                     "1981-03-01", "1985-10-27", "2024-03-31", "2024-10-27", "1971-10-31", "1942-09-01", "1970-01-01",
                     "1970-01-02", "2049-12-31"});
    const int hour = random.between(0, 3);
    return fmt::format("{} {:02}:{}", day, hour,
                       random.pick({"00:00", "00:00.000001", "14:59", "15:00", "29:59.999999", "30:00", "44:59",
                                    "45:00", "59:59.999999"}));
}

std::string json(Random& random, int depth) {
    const std::size_t kind = random.below(depth > 0 ? 5 : 3);
    if (kind == 0) return random.pick({"true", "false", "null", "0", "-1.50", "1e3", "123456789012345678901234567890"});
    if (kind == 1) return std::to_string(random.between(-1000, 1000));
    if (kind == 2)
        return '"' + random.join({"a", " ", "é", "\\n", "\\\"", "\\\\", "\\u00e9", "\\ud83d\\ude00"}, 5) + '"';
    std::string members;
    for (std::size_t left = random.below(4); left > 0; --left) {
        if (!members.empty()) members += random.pick({",", ", ", ",\n\t"});
        if (kind == 4) members += '"' + random.text("ab", 1) + "\":";
        members += json(random, depth - 1);
    }
    return kind == 4 ? '{' + members + '}' : '[' + members + ']';
}

}  // namespace

Strings Spellings::sample(Random& random, std::size_t count) const {
    Strings values = edges;
    values.insert(values.end(), {"", " ", "NULL", "\\N", "\\.", "\xff", "1\0"s, "\n"});
    while (values.size() < count) {
        const std::string value = random.one_in(20) ? random.pick(edges) : usual(random);
        values.push_back(random.one_in(3) ? mutated(random, value, noise) : value);
    }
    return values;
}

std::string iso_date(Random& random) {
    const int year = random.one_in(5) ? random.between(1, 9999) : random.between(1965, 2055);
    const int month = random.between(1, 12);
    return fmt::format("{:04}-{:02}-{:02}", year, month, random.between(1, random.one_in(4) ? 31 : 28));
}

std::string iso_time(Random& random) {
    const int second = random.between(0, 86'399);
    std::string minute = fmt::format("{:02}:{:02}", second / 3600, second / 60 % 60);
    if (random.one_in(8)) return minute;
    return fmt::format("{}:{:02}{}", minute, second % 60,
                       random.one_in(2) ? "" : '.' + digits(random, 1, random.one_in(8) ? 9 : 6));
}

std::string as_element(std::string_view text) {
    std::string element = "\"";
    for (const char c : text) element.append(c == '"' || c == '\\' ? 1 : 0, '\\').push_back(c);
    return element + '"';
}

Spellings booleans() {
    return {{"tr", "fals", "ye", "o", "of", " t ", "2", "-1", "01", "truee", "1.0"},
            [](Random& random) {
                return random.pick({"t", "f", "true", "False", "TRUE", "yes", "NO", "y", "n", "on", "oFF", "1", "0"});
            },
            "tfeno01 \t"};
}

Spellings integers(int bits) {
    return {{"32767",
             "32768",
             "-32768",
             "-32769",
             "2147483647",
             "2147483648",
             "-2147483648",
             "-2147483649",
             "9223372036854775807",
             "9223372036854775808",
             "-9223372036854775808",
             "-9223372036854775809",
             "18446744073709551617",
             "-0",
             "+1",
             "-",
             "+",
             "--1",
             " 1",
             "1 ",
             "1_000",
             "0x1F",
             "0b11",
             "0o17",
             "1.0",
             "1e3",
             "00000000000000000000000001",
             "１"},
            [bits](Random& random) {
                const auto number = static_cast<std::int64_t>(random.bits());
                return std::to_string(number >> random.between(64 - bits, 63));
            },
            "0123456789 +-_.x/:\xb0"};
}

Spellings floats(int largest_exponent) {
    return {{"NaN",
             "nan",
             "-NaN",
             "nan(1)",
             "Infinity",
             "-Infinity",
             "+Infinity",
             "inf",
             "-0",
             "-0.0",
             "0e999",
             ".5",
             "5.",
             ".",
             "-.",
             "1e",
             "1e+",
             "0x1p3",
             "1_0",
             "1e-400",
             "1e400",
             "4.9e-324",
             "2.4e-324",
             "2.2250738585072011e-308",
             "1.7976931348623157e308",
             "1.7976931348623159e308",
             "3.4028235e38",
             "3.4028236e38",
             "1.4e-45",
             "7e-46",
             "1.17549435e-38",
             "7.038531e-26",
             "16777217",
             "9007199254740993",
             "1.00000005960464477539062500001",
             "1.000000059604644775390625",
             "0.1234567890123456789"},
            [largest_exponent](Random& random) {
                const std::size_t style = random.below(6);
                if (style == 0 && largest_exponent > 38) return fmt::to_string(std::bit_cast<double>(random.bits()));
                if (style == 0) return fmt::to_string(std::bit_cast<float>(static_cast<std::uint32_t>(random.bits())));
                const std::string number = decimal(random);
                return style > 1
                           ? number
                           : fmt::format("{}e{}", number, random.between(-largest_exponent - 10, largest_exponent));
            },
            "0123456789 +-.eE,/:"};
}

Spellings decimals() {
    return {{"NaN",
             "nan",
             "Infinity",
             "-inf",
             "-0",
             "-0.00",
             "0.000",
             ".5",
             "5.",
             ".",
             "1e",
             "1e0",
             "1.50e1",
             "1e-2",
             "0e5",
             "0e-5",
             "1e1000",
             "1e-1000",
             "1e1001",
             "1e131072",
             "1e-16384",
             "1_000.5",
             "0x10",
             "99999999.995",
             "99999999.994",
             "0.005",
             "-0.005",
             "9999.9999",
             "10000",
             "0.0001",
             "0.00001",
             "9999999999999999999",
             "18446744073709551616",
             std::string(2000, '9'),
             "0." + std::string(16'384, '1')},
            [](Random& random) {
                const std::string number = decimal(random);
                return random.one_in(8) ? fmt::format("{}e{}", number, random.between(-30, 30)) : number;
            },
            "0123456789 +-.eE,_/:"};
}

Spellings texts() {
    return {{"abcde", "abcdef", "abcde   ", "ééééé", "éééééé", "\xc3", "\xc0\x80", "\xed\xa0\x80", "\\D",
             std::string(70'000, 'x')},
            [](Random& random) {
                return random.join({"a", "B", " ", "é", "\U0001F600", "\\", "\t", "\n", "\r", "\"", ",", "'"}, 7);
            },
            "a \\N\x01\xe9"};
}

Spellings byte_strings() {
    return {
        {"\\x", "\\x0", "\\X00", "\\x 00 ff", "\\x0 0", "\\xgg", "\\000", "\\377", "\\400", "\\\\", "\\", "\\1", "é"},
        [](Random& random) {
            const std::size_t size = random.below(40);
            return random.one_in(4) ? random.text("abc x\t\n", size)
                                    : "\\x" + random.text("0123456789abcdefABCDEF", size * 2);
        },
        "0fFgG\\x \n`@:/\xe9"};
}

Spellings dates() {
    return {{"0001-01-01",    "0000-01-01",    "9999-12-31",       "10000-01-01",         "5874897-12-31",
             "5874898-01-01", "4714-11-24 BC", "0001-01-01 BC",    "2024-02-29",          "2023-02-29",
             "1900-02-29",    "2000-02-29",    "1582-10-10",       "2024-13-01",          "2024-00-10",
             "2024-01-00",    "20240131",      "2024.031",         "2024.1.031",          "Jan 31 2024",
             "31-Jan-24",     "J2451187",      "infinity",         "-infinity",           "epoch",
             "03/04/2024",    "03/03/2024",    "13/04/2024",       "04/13/2024",          "1/2/3",
             "0012/01/02",    "01/02/0003",    "2024-01-31 10:00", "2024-01-31T00:00:00Z"},
            any_date,
            "0123456789-/. T"};
}

Spellings times() {
    return {{"00:00", "24:00:00", "24:00:01", "23:59:60", "23:59:59.9999995", "23:59:59.999999", "23:59:59.5", "12:60",
             "1:2:3", "040506", "04:05 PM", "12:00 AM", "04:05.5", "04:05:06.", "04:05:06+02", "T04:05:06", "allballs",
             "00:00:00.0000005", "00:00:00.0000015"},
            iso_time,
            "0123456789:. +Z"};
}

Spellings timestamps() {
    return {{"0001-01-01 00:00:00",
             "0001-01-01 00:00:00+15:59",
             "9999-12-31 23:59:59.999999-15:59",
             "294276-12-31 23:59:59",
             "294277-01-01",
             "1999-12-31 23:59:59.5",
             "1999-12-31 23:59:59.9995",
             "2000-01-01 00:00:00.0005",
             "2024-01-31 24:00:00",
             "2016-12-31 23:59:60",
             "2024-01-31 10:00+16",
             "2024-01-31 10:00+1",
             "2024-01-31 10:00+530",
             "2024-01-31 10:00:00+05:30:15",
             "2024-01-31 10:00:00 +05",
             "2024-01-31 10:00-00",
             "2024-01-31 10:00 EST",
             "2024-01-31 10:00 UTC",
             "2024-01-31 10:00 Europe/Paris",
             "2024-01-31t10:00z",
             "2024-01-31 10",
             "2024-01-31T",
             "2024-01-31+02",
             "20240131T100000",
             "1883-11-18 12:05:00",
             "infinity",
             "epoch",
             "0044-03-15 12:00 BC",
             "1700000000"},
            [](Random& random) {
                if (random.one_in(3)) return near_a_change(random);
                std::string text = any_date(random);
                if (random.one_in(10)) return text;
                text += random.pick({" ", " ", "T"});
                text += iso_time(random);
                return random.one_in(2)
                           ? text
                           : text + random.pick({"Z", "+00", "-08", "+05:30", "-0330", "+15:59", "-00:01"});
            },
            "0123456789:.-+ TZ/"};
}

Spellings intervals() {
    return {{"0",
             "1",
             "1 day ago",
             "-1 days +02:03:00",
             "-1 day 02:03:00",
             "+1 mons -2 days +00:00:03",
             "P1Y2M3DT4H",
             "1-2",
             "1.5 days",
             "1 week",
             "1 month",
             "1 day 1 day",
             "999999 years",
             "178956971 years",
             "2147483648 days",
             "999999:59:59.999999",
             "2562047789:00:00",
             "04:05.5",
             "1 day 2",
             "00:60",
             "@ 1 min",
             "infinity"},
            [](Random& random) {
                std::string text;
                for (const std::string unit : {" year", " mon", " day"}) {
                    if (random.one_in(2)) continue;
                    text += digits(random, 1, 4) + unit;
                    text += random.pick({" ", "s "});
                }
                if (!text.empty() && random.one_in(3)) return text.substr(0, text.size() - 1);
                text += random.pick({"", "", "1", "99"});
                return text + iso_time(random);
            },
            "0123456789:.-+ s"};
}

Spellings uuids() {
    return {{"{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}", "a0ee-bc99-9c0b-4ef8-bb6d-6bb9-bd38-0a11",
             " a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
            [](Random& random) {
                std::string text = random.text("0123456789abcdefABCDEF", 32);
                if (random.one_in(4)) return text;
                for (const std::size_t at : {8U, 13U, 18U, 23U}) text.insert(at, "-");
                return text;
            },
            "0fFgG-{ `@:/\x10\xb0"};
}

Spellings json_texts() {
    return {{R"("\u0000")", R"("\ud800")", "\"\t\"", "01", "1e1000000", "NaN", " {} ", "{}{}", "[1,]",
             R"({"a":1,"a":2})", "\x01{}", "\"\xe9\""},
            [](Random& random) { return json(random, 3); },
            "{}[],:\"\\ 0e"};
}

Spellings moods() {
    return {{"OK", " ok", "tres bien", std::string(100, 'k')},
            [](Random& random) { return random.pick({"sad", "ok", "très bien", ""}); },
            "ok "};
}

Spellings addresses() {
    return {{"::1",
             "::",
             "::/0",
             "::ffff:1.2.3.4/120",
             "::1.2.3.04",
             "1::2::3",
             "1:2:3:4:5:6:7::",
             "::2:3:4:5:6:7:8",
             "1:2:3:4:5:6:7:8::",
             "fe80::1%eth0",
             "00001::",
             "10/8",
             "10.0.0.0",
             "224.0.0.0",
             "010.1.1.1",
             "1.2.3.4/08",
             "::1/064",
             "0x0a.0.0.1",
             "256.0.0.1",
             "1.2.3.4/33",
             "1.2.3.4/",
             "1.2.3.4/+8",
             "1.2.3.4.",
             "::1/129",
             ""},
            [](Random& random) {
                const std::uint64_t bits = random.bits();
                const std::string length = fmt::format("/{}", 24 + ((bits >> 16) % 9));
                if (random.one_in(3))
                    return fmt::format("2001:DB8:{:x}::{}", bits % 65536, random.one_in(2) ? "/48" : "0a");
                return fmt::format("10.{}.{}.0{}", bits % 256, (bits >> 8) % 256, random.one_in(4) ? "" : length);
            },
            "0129af./: "};
}

Spellings hardware_addresses(std::size_t bytes) {
    return {{"08002b010203", "0800.2b01.0203", "8:0:2b:1:2:3", "08:00-2b:01:02:03", "08:00:2b:01:02:03"},
            [bytes](Random& random) {
                const char mark = random.one_in(4) ? '-' : ':';
                std::string text = random.text("0123456789abcdefABCDEF", 2);
                while (text.size() < (3 * bytes) - 1) text += mark + random.text("0123456789abcdef", 2);
                return text;
            },
            "0fgx:-. "};
}

namespace {

/// As it stands in the literal of a range or a composite.
std::string as_part(Random& random, const Spellings& spellings) {
    if (random.one_in(8)) return "";
    const std::string value = spellings.usual(random);
    return value.find_first_of("()[],\"\\") == std::string::npos && random.one_in(2) ? value : as_element(value);
}

}  // namespace

Spellings ranges_of(const Spellings& bound) {
    return {{"empty", "EMPTY", " empty", "(,)", "[,]", "()", "(,,)", "[", " (,) ", R"(["",""])"},
            [bound](Random& random) {
                std::string text = random.text("[(", 1);
                text += as_part(random, bound) + ',';
                text += as_part(random, bound);
                return text + random.text("])", 1);
            },
            "1,[]()\"\\ "};
}

Spellings composites_of(const std::vector<Spellings>& attributes) {
    return {{"()", "(,)", "(,,)", "(,,,)", " (,,)", R"((1,"a""b",))", R"((1,a"b"c,))", R"((1,a\,b,))", "(1,a],)",
             "(1,(a,)", R"((1,"",))", "(1,NULL,)"},
            [attributes](Random& random) {
                std::string text;
                for (const Spellings& attribute : attributes) text += ',' + as_part(random, attribute);
                return '(' + text.substr(1) + ')';
            },
            "1,()]\"\\ "};
}

Spellings hstores() {
    return {{"", " ", "a=>b", R"("a"=>null)", R"("a"=>"NULL")", R"("a"=>NULLx)", R"("a"=>"1",)", R"("a"=>"1""b")",
             R"(NULL=>"a")", R"(""=>"")", R"("a"=>"1", "a"=>"2")"},
            [](Random& random) {
                std::string text;
                for (std::size_t left = random.below(4); left > 0; --left) {
                    text += (text.empty() ? "" : ", ") + as_element(texts().usual(random)) + "=>";
                    text += random.one_in(6) ? "NULL" : as_element(texts().usual(random));
                }
                return text;
            },
            "a=>,\"\\ "};
}

Spellings ranges() {
    return {{"empty", "(,)", "[2,1]", "[1,2147483647]", R"(["1","2"))"},
            [](Random& random) {
                const int low = random.between(-100, 100);
                return fmt::format("[{},{})", low, low + random.between(0, 50));
            },
            "019,[]() "};
}

Spellings arrays_of(const Spellings& element) {
    return {{"{}",    "{ }",   " {}",     "{NULL}",    "{null,NuLL}", R"({"NULL"})", R"({\NULL})",
             "{,}",   "{1,}",  R"({""})", "{{1},{2}}", "{{1},{2,3}}", "[2:3]={1,2}", "{1}}",
             "{1 2}", "{\v1}", "{1\f}",   R"({"1"2})", R"({"1" })",   R"({"1\"})",   "[1,2]"},
            [element](Random& random) {
                std::string text;
                for (std::size_t left = random.below(4); left > 0; --left) {
                    const std::string value = element.usual(random);
                    const bool bare =
                        !value.empty() && value.find_first_of("{},\"\\") == std::string::npos && random.one_in(2);
                    text +=
                        (text.empty() ? "" : ",") + (random.one_in(8) ? "NULL" : (bare ? value : as_element(value)));
                }
                return '{' + text + '}';
            },
            "{},\"\\ 1"};
}

}  // namespace headrace::test
