// A format and a place to read from that the library does not know. This file uses the public headers alone.

#include <catch2/catch_test_macros.hpp>

#include <atomic>
#include <future>
#include <headrace/headrace.hpp>
#include <sstream>

#include "database.hpp"
#include "support.hpp"

namespace headrace::test {
namespace {

/// After the line PAIRS, each line is `id:name`. It gives two lines at a time.
class PairSource final : public Source {
public:
    explicit PairSource(std::shared_ptr<const Input> input) : input_(std::move(input)) {}

    [[nodiscard]] Schema schema() const override {
        return Schema({{"id", Kind::text}, {"name", Kind::text}}, Match::by_name);
    }

    SourceInfo open(const SourceContext& context) override {
        text_.str(input_->read_all(context.stop).substr(6));
        return {};
    }

    std::optional<Chunk> next(std::stop_token /*stop*/) override {
        Chunk chunk;
        for (std::string line; chunk.batches.size() + chunk.rejects.size() < 2 && std::getline(text_, line);) {
            const std::size_t colon = line.find(':');
            if (++line_; colon == std::string::npos) {
                chunk.rejects.push_back({.line = line_, .error = "it has no colon", .raw = line});
            } else {
                chunk.batches.push_back(batch_of(schema(), {{line.substr(0, colon), line.substr(colon + 1)}})
                                            .with_provenance({.first_line = line_}));
            }
        }
        return chunk.batches.empty() && chunk.rejects.empty() ? std::nullopt : std::optional(chunk);
    }

private:
    std::shared_ptr<const Input> input_;
    std::istringstream text_;
    std::uint64_t line_ = 1;
};

class PairFormat final : public Format {
public:
    [[nodiscard]] std::string name() const override { return "pairs"; }
    [[nodiscard]] std::string media_type() const override { return "application/x-pairs"; }
    [[nodiscard]] bool recognises(const Input& /*input*/, std::string_view start) const override {
        return start.starts_with("PAIRS\n");
    }
    [[nodiscard]] std::shared_ptr<Source> read(std::shared_ptr<const Input> input,
                                               const FormatContext& /*context*/) const override {
        return std::make_shared<PairSource>(std::move(input));
    }
};

/// Gives one byte at a time, as a slow store might.
class StoredObject final : public Input {
public:
    StoredObject(std::string key, std::string bytes) : key_(std::move(key)), bytes_(std::move(bytes)) {}

    [[nodiscard]] std::string path() const override { return "store://" + key_; }
    [[nodiscard]] std::optional<std::uint64_t> size() const override { return bytes_.size(); }
    [[nodiscard]] std::unique_ptr<ByteStream> open(std::uint64_t offset) const override {
        return std::make_unique<Download>(std::string_view(bytes_).substr(offset));
    }

private:
    struct Download final : ByteStream {
        explicit Download(std::string_view bytes) : rest(bytes) {}
        std::optional<std::size_t> read(std::span<char> into, const ReadWait& /*wait*/) override {
            const std::size_t count = rest.copy(into.data(), 1);
            rest.remove_prefix(count);
            return count;
        }
        std::string_view rest;
    };

    std::string key_;
    std::string bytes_;
};

FileOptions with_pairs(std::string format = Format::automatic) {
    FileOptions options{.format = std::move(format)};
    options.formats.add(std::make_shared<PairFormat>());
    return options;
}

TEST_CASE("a user's format and input share a load with CSV, and get folders' fields") {
    Database db("CREATE TABLE t (id int, name text, region text)");
    Rejects rejects;
    Graph graph;
    graph
        .from(read_inputs({std::make_shared<StoredObject>("region=eu/a", "PAIRS\n1:a\nodd\n2:b\n"),
                           std::make_shared<StoredObject>("region=us/b.csv", "name,id\nc,3\n")},
                          with_pairs()))
        .to(postgres(db.options()), rejects.allowed());
    graph.run();
    CHECK(db.query("TABLE t ORDER BY 1") == Strings{"1|a|eu", "2|b|eu", "3|c|us"});
    REQUIRE(rejects.lines() == Ids{3});
    CHECK(rejects.items()[0].input == "store://region=eu/a");
}

TEST_CASE("a user's format takes a label with no checkpoints of its own") {
    Database db("CREATE TABLE t (id int CONSTRAINT gate CHECK (id <> 6), name text)");
    const std::string label = unique_name();
    const auto load = [&] {
        Graph graph;
        graph
            .from(
                read_inputs({memory_input("a", "PAIRS\n1:a\n2:b\n3:c\n"), memory_input("b", "PAIRS\n4:d\n5:e\n6:f\n")},
                            with_pairs()))
            .to(postgres(db.options()), {.parallel = 1, .label = label, .commit_every = 1});
        return graph.run();
    };
    CHECK(failure_of([&] { load(); }).report.rows_loaded == 5);
    db.query("ALTER TABLE t DROP CONSTRAINT gate");
    CHECK(load().rows_loaded == 1);
    CHECK(db.query("SELECT id FROM t ORDER BY 1") == Strings{"1", "2", "3", "4", "5", "6"});
}

TEST_CASE("a gateway reads a request in a user's format by its media type") {
    Database db("CREATE TABLE t (id int, name text)");
    GatewayOptions options{.postgres = db.options(), .tables = {{.target = {.table = "t"}, .file = with_pairs()}}};
    options.postgres.target = {};
    Gateway gateway(options);
    std::promise<Receipt> answer;
    gateway.submit(
        {.table = gateway.tables()[0], .body = "PAIRS\n1:a\nx:b\nodd\n2:c", .media_type = "application/x-pairs"},
        [&](Receipt receipt) { answer.set_value(std::move(receipt)); });
    const Receipt receipt = answer.get_future().get();
    CHECK(receipt.rows_loaded == 2);
    REQUIRE(receipt.rejects.size() == 2);
    CHECK((receipt.rejects[0].line == 3 && receipt.rejects[1].line == 4));
    CHECK(db.query("TABLE t ORDER BY 1") == Strings{"1|a", "2|c"});
}

TEST_CASE("messages are read in a user's format, and a bad one gives no rows") {
    const Batch messages =
        batch_of(Schema({{"value", Kind::text}}), {{"PAIRS\n1:a\n2:b"}, {"PAIRS\n3:c\nodd"}, {"PAIRS\n4:d"}});
    const Chunk chunk = parse_pieces(messages.column(0), {"name", "id"}, with_pairs("pairs"));
    CHECK(shown(chunk.batches.at(0)) == Strings{"a|1", "b|2", "d|4"});
    CHECK(chunk.batches[0].line(2) == 2);
    REQUIRE(chunk.rejects.size() == 1);
    CHECK(chunk.rejects[0].line == 1);
}

TEST_CASE("a format that nobody has added is refused by name") {
    CHECK(
        contains(failure_of([] { (void)read_inputs({memory_input("a", "")}, {.format = "pairs"}); }).message, "pairs"));
    CHECK(contains(failure_of([] { (void)read_inputs({memory_input("a", "PAR1\x15")}); }).remedy, "parquet_format"));
}

}  // namespace
}  // namespace headrace::test
