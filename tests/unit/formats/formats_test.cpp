#include <fmt/format.h>
#include <catch2/generators/catch_generators.hpp>

#include <algorithm>
#include <map>

#include "formats/inputs_source.hpp"
#include "support.hpp"
#include "targets.hpp"

namespace headrace::test {
namespace {

/// By the line on which each record starts.
using Records = std::map<std::uint64_t, std::string>;

/// A file, and what its author meant by it.
class Document {
public:
    void add_row(const std::string& raw, const std::string& end, const Strings& cells) {
        records_[line_] = describe_row(raw, cells);
        add_filler(raw + end);
    }
    void add_reject(const std::string& raw, const std::string& end) {
        records_[line_] = describe_reject(raw);
        add_filler(raw + end);
    }
    void add_filler(const std::string& text) {
        text_ += text;
        line_ += static_cast<std::uint64_t>(std::ranges::count(text, '\n'));
    }

    [[nodiscard]] const std::string& text() const { return text_; }
    [[nodiscard]] const Records& records() const { return records_; }

    static std::string describe_row(std::string_view raw, const Strings& cells) {
        std::string text = fmt::format("row {:?}:", raw);
        for (const std::string& cell : cells) text += fmt::format(" {:?}", cell);
        return text;
    }
    static std::string describe_reject(std::string_view raw) { return fmt::format("reject {:?}", raw); }

private:
    std::string text_;
    Records records_;
    std::uint64_t line_ = 1;
};

struct Spelt {
    std::string spelling;
    std::string value;
};

constexpr std::size_t records_in_a_file = 120;

/// Mostly short, but now and then across several 64-byte blocks, or many ranges.
std::size_t some_length(Random& random) {
    if (random.one_in(150)) return 3000;
    return random.one_in(10) ? 90 : 6;
}

Spelt some_pieces(Random& random, const std::vector<Spelt>& pieces) {
    Spelt whole;
    for (std::size_t left = random.below(some_length(random)); left > 0; --left) {
        const Spelt& piece = pieces[random.below(pieces.size())];
        whole.spelling += piece.spelling;
        whole.value += piece.value;
    }
    return whole;
}

Spelt csv_field(Random& random) {
    if (random.one_in(8)) return {"", "NULL"};
    if (random.one_in(2)) {
        const Spelt inner = some_pieces(
            random, {{"a", "a"}, {"é", "é"}, {",", ","}, {"\n", "\n"}, {"\r\n", "\r\n"}, {"\"\"", "\""}, {"\\", "\\"}});
        return {'"' + inner.spelling + '"', inner.value};
    }
    // A quote that does not start its field is an inch mark.
    const std::string plain =
        '5' + random.text(random.one_in(4) ? "ab \"" : "ab \\", random.below(some_length(random)));
    return {plain, plain};
}

Spelt text_field(Random& random) {
    if (random.one_in(8)) return {"\\N", "NULL"};
    return some_pieces(random, {{"z", "z"},
                                {"\"", "\""},
                                {".", "."},
                                {"N", "N"},
                                {"\\\\", "\\"},
                                {"\\n", "\n"},
                                {"\\t", "\t"},
                                {"\\\n", "\n"},
                                {"\\\t", "\t"},
                                {"\\101", "A"},
                                {"\\x41", "A"},
                                {"\\q", "q"}});
}

Spelt json_value(Random& random) {
    if (random.one_in(8)) return {"null", "NULL"};
    if (random.one_in(3)) {
        const std::string same = random.pick(
            {"-1.50e3", "true", "123456789012345678901234567890", R"([1, "]\"", {}])", R"({"a": {"b": null}})"});
        return {same, same};
    }
    const Spelt inner = some_pieces(random, {{"z", "z"},
                                             {"}", "}"},
                                             {"\\\"", "\""},
                                             {"\\\\", "\\"},
                                             {"\\n", "\n"},
                                             {"\\u00e9", "é"},
                                             {"\\ud83d\\ude00", "\U0001F600"}});
    return {'"' + inner.spelling + '"', inner.value};
}

std::string line_end(Random& random, std::size_t record) {
    if (record + 1 == records_in_a_file && random.one_in(2)) return "";
    return random.one_in(3) ? "\r\n" : "\n";
}

Document delimited(Random& random, const std::string& format) {
    const std::string delimiter = format == Format::csv ? "," : "\t";
    Document document;
    document.add_filler("id" + delimiter + 'a' + delimiter + "b\n");
    for (std::size_t record = 0; record < records_in_a_file; ++record) {
        if (random.one_in(15)) document.add_filler(random.pick({"\n", "\r\n", "\n\n"}));
        const std::size_t width = record > 5 && random.one_in(15) ? 2 + (3 * random.below(2)) : 3;
        std::string raw = std::to_string(record);
        Strings cells{raw};
        while (cells.size() < width) {
            const Spelt field = format == Format::csv ? csv_field(random) : text_field(random);
            raw += delimiter + field.spelling;
            cells.push_back(field.value);
        }
        if (width == 3) {
            document.add_row(raw, line_end(random, record), cells);
        } else {
            document.add_reject(raw, line_end(random, record));
        }
    }
    return document;
}

Document json_lines(Random& random) {
    Document document;
    for (std::size_t record = 0; record < records_in_a_file; ++record) {
        if (random.one_in(15)) document.add_filler(random.pick({"\n", "\r\n", " \n"}));
        if (record > 5 && random.one_in(15)) {
            document.add_reject(
                random.pick({"[1]", R"({"id": 1)", R"({"id": 01})", R"({"a": "x})", R"({"a": [1,]})", "{} {}"}),
                line_end(random, record));
            continue;
        }
        Strings cells{std::to_string(record), "ABSENT", "ABSENT"};
        std::string members = "\"id\": " + cells[0];
        for (const std::size_t field : {1U, 2U}) {
            if (record > 0 && random.one_in(5)) continue;
            const Spelt value = json_value(random);
            const std::string member = (field == 1 ? "\"a\":" : "\"b\" : ") + value.spelling;
            members = record > 0 && random.one_in(3) ? fmt::format("{},{}", member, members)
                                                     : fmt::format("{} , {}", members, member);
            cells[field] = value.value;
        }
        document.add_row('{' + members + '}', line_end(random, record), cells);
    }
    return document;
}

void add_records(const Chunk& chunk, Records& records) {
    for (const Reject& reject : chunk.rejects) records[reject.line] += Document::describe_reject(reject.raw);
    for (const Batch& batch : chunk.batches) {
        const Strings id = shown(batch.column("id"));
        const Strings a = shown(batch.column("a"));
        const Strings b = shown(batch.column("b"));
        for (std::size_t row = 0; row < batch.size(); ++row)
            records[batch.line(row)] += Document::describe_row(batch.reject(row, "").raw, {id[row], a[row], b[row]});
    }
}

/// Splits are parsed last to first, since none may depend on another.
Records read_records(Source& source) {
    source.open({.expected = {{"id"}, {"a"}, {"b"}}});
    std::vector<Split> splits;
    while (Split split = source.next_split({})) splits.push_back(std::move(split));
    Records records;
    for (; !splits.empty(); splits.pop_back()) {
        while (const std::optional<Chunk> chunk = splits.back()({})) add_records(*chunk, records);
    }
    return records;
}

void check_every_split(const FileOptions& options) {
    std::uint64_t seed = 0;
    for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
        const OnlyTarget only(target);
        for (int files = 0; files < 4; ++files) {
            Random random(++seed);
            const Document document =
                options.format == Format::jsonl ? json_lines(random) : delimited(random, options.format);
            const TempFile file("", document.text());
            for (const int range :
                 {1, random.between(2, 62), 63, 64, 65, random.between(66, 400), random.between(400, 5000), 1 << 20}) {
                CAPTURE(hwy::TargetName(target), seed, range);
                const Records read = read_records(
                    *read_inputs_in_ranges(file_inputs({file.path()}), options, static_cast<std::size_t>(range)));
                const auto [got, meant] = std::ranges::mismatch(read, document.records());
                const auto at = [](auto record, const Records& all) {
                    return record == all.end() ? "the end" : fmt::format("line {}: {}", record->first, record->second);
                };
                REQUIRE(at(got, read) == at(meant, document.records()));
            }
        }
    }
}

}  // namespace

TEST_CASE("CSV gives the same rows wherever it is split, on every SIMD target", "[formats]") {
    check_every_split({.format = Format::csv, .delimiter = ',', .header = true});
}

TEST_CASE("the text format gives the same rows wherever it is split, on every SIMD target", "[formats]") {
    check_every_split({.format = Format::text, .header = true});
}

TEST_CASE("JSON Lines gives the same rows wherever it is split, on every SIMD target", "[formats]") {
    check_every_split({.format = Format::jsonl});
}

TEST_CASE("the end of the data is found wherever the input is split", "[formats]") {
    const auto [extension, text] =
        GENERATE(std::pair(".txt", "id\ta\tb\n1\tx\\\n\\\\.\ty\n2\t\\N\tz\n\\.\n3\tlate\trow\n"),
                 std::pair(".csv", "id,a,b\n1,\"x\n\\.\",y\n2,,z\r\n,,\n\n,,\r\n"));
    const TempFile file(extension, text);
    for (std::size_t range = 1; range < 50; ++range) {
        CAPTURE(extension, range);
        const auto sink = std::make_shared<MemorySink>();
        Graph graph;
        graph.from(read_inputs_in_ranges(file_inputs({file.path()}), {.header = true}, range))
            .to(sink, {.parallel = 3});
        graph.run();
        REQUIRE(shown(*sink) == Strings{"1|x\n\\.|y", "2|NULL|z"});
    }
}

TEST_CASE("a file that is committed along the way is resumed in the middle of a range", "[formats]") {
    std::string text = "id\n";
    for (const std::int64_t id : ids_to(1000)) text += fmt::format("{}\n", id);
    const TempFile file(".csv", text);
    const auto sink = std::make_shared<MemorySink>();
    const auto failed = std::make_shared<std::atomic<bool>>(false);
    Graph graph;
    graph.from(read_inputs_in_ranges(file_inputs({file.path()}), {.header = true}, 1000))
        .then(partition_by({"id"}))
        .then(filter([failed](const Row& row) {
            if (id_of(row) == 600 && !failed->exchange(true)) throw Error(ErrorCode::transient, "a hiccup");
            return true;
        }))
        .to(sink, {.parallel = 3, .commit_every = 7});
    CHECK(graph.run().retries == 1);
    CHECK(shown(*sink) == shown(id_batch(1, 1000)));
}

}  // namespace headrace::test
