#include <cerrno>
#include <utility>

#include "fakes.hpp"
#include "headrace/arrow_abi.hpp"

namespace headrace::test {
namespace {

/// A stream of these batches, which then ends or, if there is an `error`, fails.
ArrowArrayStream stream_of(std::vector<Batch> batches, std::string error = {}) {
    struct State {
        std::vector<Batch> batches;
        std::string error;
        std::size_t next = 0;
    };
    static constexpr auto state = [](ArrowArrayStream* stream) { return static_cast<State*>(stream->private_data); };
    return {.get_schema =
                [](ArrowArrayStream* stream, ArrowSchema* out) {
                    ArrowArray unused{};
                    to_arrow(state(stream)->batches.front(), *out, unused);
                    unused.release(&unused);
                    return 0;
                },
            .get_next =
                [](ArrowArrayStream* stream, ArrowArray* out) {
                    State& rest = *state(stream);
                    *out = {};
                    if (rest.next == rest.batches.size()) return rest.error.empty() ? 0 : EIO;
                    ArrowSchema unused{};
                    to_arrow(rest.batches[rest.next++], unused, *out);
                    unused.release(&unused);
                    return 0;
                },
            .get_last_error = [](ArrowArrayStream* stream) { return state(stream)->error.c_str(); },
            .release =
                [](ArrowArrayStream* stream) {
                    delete state(stream);
                    stream->release = nullptr;
                },
            .private_data = new State{std::move(batches), std::move(error)}};
}

Batch through_arrow(const Batch& batch) {
    ArrowSchema schema{};
    ArrowArray array{};
    to_arrow(batch, schema, array);
    const std::shared_ptr<ArrowSchema> releasing(&schema, schema.release);
    return from_arrow(schema, array);
}

}  // namespace

TEST_CASE("every kind of value comes back from Arrow as it went", "[arrow]") {
    const Schema schema{{"flag", Kind::boolean},
                        {"money", {Kind::decimal, 2}},
                        {"text"},
                        {"json", Kind::json},
                        {"uuid", Kind::uuid},
                        {"at", Kind::timestamptz},
                        {"span", Kind::interval},
                        {"list", Type::list_of(Kind::text)}};
    BatchBuilder rows(schema);
    for (int i = 0; i < 20; ++i) {
        if (i % 3 == 0) rows.append(std::vector<Value>(schema.size()));
        rows.append({i % 2 == 0, i, std::to_string(i), "[1]", "12345678-1234-5678-1234-567812345678",
                     TimestampTz(std::chrono::seconds(i)), i < 15 ? "01:02:03" : "+1 mons +2 days +00:00:03",
                     R"(["a",null])"});
    }
    const Batch whole = rows.finish();
    const std::vector<std::uint32_t> some{9, 0, 9, 2};
    for (const Batch& batch : {whole, whole.slice(3, 11), whole.slice(8, 9), whole.slice(5, 0), whole.take(some)}) {
        const Batch back = through_arrow(batch);
        CHECK(back.schema().fields() == schema.fields());
        CHECK(shown(back) == shown(batch));
    }
}

TEST_CASE("text that is not UTF-8 is kept from Arrow, also if two values would be together", "[arrow]") {
    const Batch halves = batch_of({{"text"}}, {{"a"}, {"\xC3"}, {"\xA9"}}).with_provenance({.first_line = 1});
    CHECK(failure_of([&] { (void)through_arrow(halves); }).reject->line == 2);
}

TEST_CASE("an Arrow stream's large batches are cut up, and its rows numbered", "[arrow]") {
    ArrowArrayStream stream = stream_of({id_batch(1, 3), id_batch(4, 0), id_batch(4, 50'000)});
    const auto sink = std::make_shared<MemorySink>();
    Graph graph;
    graph.from(read_arrow(stream)).to(sink);
    CHECK(stream.release == nullptr);
    CHECK(graph.run().rows_loaded == 50'003);
    CHECK(sink->batches().size() > 3);
    for (const Batch& batch : sink->batches()) CHECK(std::cmp_equal(batch.line(0), id_of(batch.row(0))));
}

TEST_CASE("an Arrow stream that fails commits nothing", "[arrow]") {
    ArrowArrayStream stream = stream_of({id_batch(1, 3)}, "the disk is on fire");
    const auto vault = std::make_shared<Vault>();
    Graph graph;
    graph.from(read_arrow(stream, "sensors")).to(vault);
    CHECK(failure_of(graph).message == "sensors cannot be read: the disk is on fire");
    CHECK(vault->ids().empty());
}

TEST_CASE("an Arrow stream that can be opened again is retried", "[arrow]") {
    const auto vault = std::make_shared<Vault>();
    vault->fail_at("write", 2, ErrorCode::transient);
    Graph graph;
    graph.from(read_arrow([](ArrowArrayStream& out) { out = stream_of({id_batch(1, 30'000)}); })).to(vault);
    CHECK(graph.run().retries == 1);
    CHECK(vault->ids() == ids_to(30'000));
}

TEST_CASE("rows in memory resume under a label, however they are cut into batches", "[arrow][label]") {
    constexpr std::int64_t total = 40'000;
    const auto stored = std::make_shared<Stored>();
    Random random(7);
    for (int failing_commit = 4; failing_commit >= 0; --failing_commit) {
        std::vector<Batch> batches;
        for (std::int64_t first = 1; first <= total; first += static_cast<std::int64_t>(batches.back().size()))
            batches.push_back(id_batch(first, std::min<std::int64_t>(random.between(1, 9000), total + 1 - first)));
        const auto vault = std::make_shared<Vault>(stored);
        if (failing_commit > 0) vault->fail_at("commit", failing_commit, ErrorCode::destination);
        Graph graph;
        graph.from(read_batches(batches)).to(vault, {.parallel = 3, .label = "once", .commit_every = 1500});
        if (failing_commit > 0) {
            CHECK(failure_of(graph).code == ErrorCode::destination);
        } else {
            CHECK(graph.run().resumed);
            CHECK(vault->ids() == ids_to(total));
        }
    }
}

TEST_CASE("the fingerprint of rows in memory never changes", "[label]") {
    const Batch rows = batch_of({{"id", Kind::int64}, {"name"}, {"list", Type::list_of(Kind::boolean)}},
                                {{1, "a", "[true,null]"}, {2, nullptr, "[]"}});
    CHECK(read_batches({rows})->open({.wants_fingerprint = true}).fingerprint == "rows:2:3a5509f0205c4357");
}

}  // namespace headrace::test
