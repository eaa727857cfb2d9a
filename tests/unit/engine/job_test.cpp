#include <catch2/generators/catch_generators.hpp>

#include <set>

#include "fakes.hpp"

namespace headrace::test {
namespace {

using namespace std::chrono_literals;
using Outcomes = std::vector<Outcome>;

constexpr std::int64_t endless = std::int64_t{1} << 40;

void hold_at(Vault& sink, std::string_view step, Gate& gate) {
    sink.on_step = [step, &gate](std::string_view now) {
        if (now == step) gate.pass();
    };
}

void hold_at(Numbers& source, std::int64_t id, Gate& gate) {
    source.on_chunk = [id, &gate](std::int64_t first, Chunk&) {
        if (first == id) gate.pass();
    };
}

}  // namespace

TEST_CASE("an exception in a sink fails the run, names the sink and commits nothing", "[failure]") {
    const std::string step = GENERATE("open", "plan", "make_slot", "begin", "write", "prepare", "commit");
    CAPTURE(step);
    const auto source = numbers({.splits = 20});
    const auto sink = std::make_shared<Vault>();
    sink->on_step = [&](std::string_view now) {
        if (now == step) throw std::logic_error("broken");
    };
    Graph graph;
    graph.from(source).to(sink, {.parallel = 3});
    const Failure failure = failure_of(graph);
    CHECK(failure.code == ErrorCode::node);
    CHECK(failure.node == "vault");
    CHECK(failure.message == "broken");
    CHECK_THROWS_AS(std::rethrow_exception(failure.cause), std::logic_error);
    CHECK(sink->ids().empty());
    CHECK(sink->closes.items() == std::vector{false});
    CHECK(source->closes == 1);
    CHECK(source->outcomes.items() == Outcomes(static_cast<std::size_t>(source->chunks_read), Outcome::not_committed));
}

TEST_CASE("an exception before the sink fails the run, names its node and commits nothing", "[failure]") {
    const std::string node = GENERATE("numbers", "filter", "derive", "route", "to_target", "transform");
    CAPTURE(node);
    const auto trip = [&](std::string_view here, std::int64_t id) {
        if (here == node && id > 500) throw 42;
        return std::size_t{0};
    };
    const auto source = numbers({.splits = 100});
    source->on_chunk = [&](std::int64_t first, Chunk&) { trip("numbers", first); };
    const auto sink = std::make_shared<Vault>();
    Graph graph;
    graph.from(source)
        .then(stateless(filter([&](const Row& row) { return trip("filter", id_of(row)) == 0; })))
        .then(derive({"x"}, [&](const Row& row) { return trip("derive", id_of(row)); }))
        .then(partition_by({"id"}))
        .route(1, [&](const Row& row) { return trip("route", id_of(row)); })[0]
        .then(to_target([&](const Row& row) { return std::string(trip("to_target", id_of(row)), ' '); }))
        .then(transform(
            [&](const Batch& batch) { return batch.slice(trip("transform", id_of(batch.row(0))), batch.size()); }))
        .to(sink, {.parallel = 3});
    const Failure failure = failure_of(graph);
    CHECK(failure.node == node);
    CHECK(failure.effect == "Nothing was committed to vault.");
    CHECK(sink->ids().empty());
    CHECK(source->outcomes.items() == Outcomes(static_cast<std::size_t>(source->chunks_read), Outcome::not_committed));
}

TEST_CASE("one branch that cannot prepare keeps every branch from committing", "[failure]") {
    const auto good = std::make_shared<Vault>();
    const auto bad = std::make_shared<Vault>();
    bad->fail_at("prepare", 1, ErrorCode::destination);
    Graph graph;
    const Stream stream = graph.from(numbers({.splits = 10}));
    stream.to(good);
    stream.to(bad);
    CHECK(failure_of(graph).report.rows_uncommitted == 200);
    CHECK(good->ids().empty());
}

TEST_CASE("a sink that fails to close says that its rows are committed", "[failure]") {
    const auto sink = std::make_shared<Vault>();
    sink->fail_at("close", 1, ErrorCode::destination);
    Graph graph;
    graph.from(numbers({})).to(sink);
    CHECK(contains(failure_of(graph).effect, "10 rows were committed"));
}

TEST_CASE("a slow sink holds its source back", "[job]") {
    Gate gate;
    const auto source = numbers({.splits = 1000});
    const auto sink = std::make_shared<Vault>();
    sink->rules.ordered = GENERATE(false, true);
    hold_at(*sink, "write", gate);
    Graph graph;
    graph.from(source).to(sink, {.parallel = 2});
    Run run = graph.start();
    CHECK(eventually([&] { return gate.is_reached(); }));
    CHECK(!run.wait_for(50ms));
    CHECK(source->chunks_read < 20);
    gate.open();
    CHECK(finish(run).rows_loaded == 10'000);
}

TEST_CASE("cancelling ends an endless run and commits nothing", "[job]") {
    const auto sink = std::make_shared<Vault>();
    sink->rules.ordered = GENERATE(false, true);
    const bool paused = GENERATE(false, true);
    Graph graph;
    Job job = graph.from(numbers({.splits = endless})).to(sink);
    Run run = graph.start();
    REQUIRE(eventually([&] { return run.progress().rows_uncommitted > 0; }));
    if (paused) job.pause();
    run.cancel();
    run.cancel();
    CHECK(failure_of(run).code == ErrorCode::cancelled);
    CHECK(sink->ids().empty());
}

TEST_CASE("destroying a Run cancels it", "[job]") {
    const auto source = numbers({.splits = endless});
    Graph graph;
    graph.from(source).to(discard());
    (void)graph.start();
    CHECK(source->closes == 1);
}

TEST_CASE("a commit under way is left to finish when the run is cancelled", "[job]") {
    Gate gate;
    const auto sink = std::make_shared<Vault>();
    hold_at(*sink, "commit", gate);
    Graph graph;
    graph.from(numbers({.splits = 10})).to(sink, {.parallel = 4});
    Run run = graph.start();
    CHECK(eventually([&] { return gate.is_reached(); }));
    run.cancel();
    gate.open();
    CHECK(finish(run).rows_loaded == 100);
}

TEST_CASE("a checkpoint passes an operator that drops every row", "[checkpoint]") {
    class Drop final : public Operator {
    public:
        void process(const Batch& /*batch*/, Output& /*out*/) override {}
    };
    const auto source = numbers({.splits = 2, .chunks = 3, .checkpoints = true});
    const auto stored = std::make_shared<Stored>();
    Graph graph;
    graph.from(source).then<Drop>().then(partition_by({"id"})).to(std::make_shared<Vault>(stored), {.label = "l"});
    graph.run();
    REQUIRE(stored->positions.size() == 2);
    for (const auto& [split, checkpoint] : stored->positions) CHECK(checkpoint.offset == 3);
    CHECK(source->outcomes.items() == Outcomes(6, Outcome::committed));
}

TEST_CASE("a source hears an outcome only once every branch has settled", "[checkpoint]") {
    const bool slow_one_fails = GENERATE(false, true);
    Gate gate;
    const auto source = numbers({.chunks = 3});
    const auto slow = std::make_shared<Vault>();
    slow->on_step = [&](std::string_view step) {
        if (step != "commit") return;
        gate.pass();
        if (slow_one_fails) throw Error(ErrorCode::destination, "no");
    };
    Graph graph;
    const Stream stream = graph.from(source);
    const Job quick = stream.to(discard(), {.commit_every = 10});
    stream.to(slow);
    Run run = graph.start();
    CHECK(eventually([&] { return gate.is_reached() && quick.report().rows_loaded == 30; }));
    CHECK(source->outcomes.size() == 0);
    gate.open();
    REQUIRE(run.wait_for(60s));
    CHECK(source->outcomes.items() == Outcomes(3, slow_one_fails ? Outcome::not_committed : Outcome::committed));
}

TEST_CASE("under fan-out a source resumes from the least position, and no job gets a row twice", "[checkpoint]") {
    const auto ahead = std::make_shared<Stored>();
    const auto behind = std::make_shared<Stored>();
    const auto run_with = [&](const std::shared_ptr<Numbers>& source) {
        Graph graph;
        const Stream stream = graph.from(source);
        stream.to(std::make_shared<Vault>(ahead), {.label = "a", .commit_every = 10});
        stream.to(std::make_shared<Vault>(behind), {.label = "b", .commit_every = 30});
        return graph.run();
    };
    const auto failing = numbers({.chunks = 8, .checkpoints = true});
    failing->on_chunk = [](std::int64_t first, Chunk&) {
        if (first == 51) throw std::runtime_error("gone");
    };
    CHECK(failure_of([&] { run_with(failing); }).report.rows_loaded == 50 + 30);

    const auto source = numbers({.chunks = 8, .checkpoints = true});
    const Report report = run_with(source);
    CHECK(source->resumed_from.at(0).offset == 3);
    CHECK(report.resumed);
    CHECK(report.rows_loaded == 30 + 50);
    CHECK(ahead->ids == ids_to(80));
    CHECK(behind->ids == ids_to(80));
    CHECK(run_with(numbers({.chunks = 8, .checkpoints = true})).already_loaded);
}

TEST_CASE("a label is refused where positions cannot be kept", "[checkpoint]") {
    const bool checkpoints = GENERATE(false, true);
    Graph graph;
    graph.from(numbers({.checkpoints = checkpoints}))
        .to(checkpoints ? discard() : std::make_shared<Vault>(), {.label = "l"});
    CHECK(failure_of(graph).code == ErrorCode::usage);
}

TEST_CASE("commit_every cuts batches to commit exactly that many rows", "[job]") {
    const auto sink = std::make_shared<Vault>();
    Collected<std::size_t> totals;
    sink->on_step = [&, vault = sink.get()](std::string_view step) {
        if (step == "committed") totals.add(vault->ids().size());
    };
    Graph graph;
    graph.from(numbers({.chunks = 2, .rows = 50})).to(sink, {.parallel = 1, .commit_every = 30});
    CHECK(graph.run().commits == 4);
    CHECK(totals.items() == std::vector<std::size_t>{30, 60, 90, 100});
}

TEST_CASE("commit_interval commits while the source is silent", "[job]") {
    Gate gate;
    const auto source = numbers({.chunks = 2});
    hold_at(*source, 11, gate);
    Graph graph;
    graph.from(source).to(discard(), {.commit_interval = 10ms});
    Run run = graph.start();
    CHECK(eventually([&] { return run.progress().rows_loaded == 10; }));
    gate.open();
    CHECK(finish(run).rows_loaded == 20);
}

TEST_CASE("a retry loads each row once and reports each reject once", "[retry]") {
    const std::uint64_t commit_every = GENERATE(0U, 25U);
    const std::string label = GENERATE("", "l");
    CAPTURE(commit_every, label);
    const auto sink = std::make_shared<Vault>();
    sink->fail_at("write", 17, ErrorCode::transient);
    const auto kept = std::make_shared<MemorySink>();
    Rejects rejects;
    Graph graph;
    graph.from(numbers({.splits = 6, .chunks = 5, .checkpoints = true}))
        .then(reject_every(7))
        .to(sink, rejects.allowed({.parallel = 3, .reject_sink = kept, .label = label, .commit_every = commit_every}));
    const Report report = graph.run();
    Ids good;
    Ids bad;
    for (const std::int64_t id : ids_to(300)) (id % 7 == 0 ? bad : good).push_back(id);
    CHECK(report.retries == 1);
    CHECK(sink->ids() == good);
    CHECK(rejects.lines() == bad);
    CHECK(kept->rows().size() == bad.size());
    CHECK(report.rows_loaded == good.size());
    CHECK(report.rows_rejected == bad.size());
    CHECK(report.rows_uncommitted == 0);
    CHECK(!report.resumed);
}

TEST_CASE("a run is not retried if that could lose or repeat rows", "[retry]") {
    const auto sink = std::make_shared<Vault>();
    sink->fail_at("write", 3, ErrorCode::transient);
    Graph graph;
    SECTION("the source cannot be read again") {
        graph.from(numbers({.chunks = 5, .replayable = false})).to(sink);
    }
    SECTION("rows with no position are committed") {
        graph.from(numbers({.chunks = 5})).to(sink, {.commit_every = 10});
    }
    const Failure failure = failure_of(graph);
    CHECK(failure.code == ErrorCode::transient);
    CHECK(failure.report.retries == 0);
}

TEST_CASE("retries end after retry_count", "[retry]") {
    const auto sink = std::make_shared<Vault>();
    sink->on_write = [](const Batch&, const SlotContext&) { throw Error(ErrorCode::transient, "down"); };
    Graph graph;
    graph.from(numbers({})).to(sink, {.retry_count = 1});
    CHECK(failure_of(graph).report.retries == 1);
    CHECK(sink->closes.size() == 1);
}

TEST_CASE("a commit in doubt is settled by asking the slot", "[retry]") {
    const auto source = numbers({});
    const auto sink = std::make_shared<Vault>();
    Graph graph;
    graph.from(source).to(sink, {.parallel = 1});
    SECTION("it had committed") {
        sink->fail_at("committed", 1, ErrorCode::in_doubt);
        sink->on_resolve = [] { return Outcome::committed; };
        CHECK(graph.run().rows_loaded == 10);
        CHECK(source->outcomes.items() == Outcomes{Outcome::committed});
        CHECK(sink->ids() == ids_to(10));
    }
    SECTION("it had not") {
        sink->fail_at("commit", 1, ErrorCode::in_doubt);
        sink->on_resolve = [] { return Outcome::not_committed; };
        CHECK(graph.run().rows_loaded == 10);
        CHECK(source->outcomes.items() == Outcomes{Outcome::not_committed, Outcome::committed});
        CHECK(sink->ids() == ids_to(10));
    }
    SECTION("nobody can tell") {
        sink->fail_at("commit", 1, ErrorCode::in_doubt);
        sink->on_resolve = [] { return Outcome::unknown; };
        const Failure failure = failure_of(graph);
        CHECK(failure.code == ErrorCode::in_doubt);
        CHECK(failure.report.rows_unknown == 10);
        CHECK(failure.report.rows_loaded + failure.report.rows_uncommitted + failure.report.retries == 0);
        CHECK(source->outcomes.items() == Outcomes{Outcome::unknown});
    }
    SECTION("the question itself fails") {
        sink->fail_at("commit", 1, ErrorCode::in_doubt);
        sink->on_resolve = []() -> Outcome { throw std::runtime_error("no answer"); };
        CHECK(failure_of(graph).report.rows_unknown == 10);
        CHECK(source->outcomes.items() == Outcomes{Outcome::unknown});
    }
}

TEST_CASE("a paused job commits what it has and takes no more until it is resumed", "[job]") {
    Gate gate;
    const auto source = numbers({.chunks = 100});
    hold_at(*source, 31, gate);
    Graph graph;
    Job job = graph.from(source).to(discard(), {.commit_every = 10'000});
    Run run = graph.start();
    CHECK(eventually([&] { return gate.is_reached(); }));
    job.pause();
    gate.open();
    CHECK(eventually([&] { return job.report().rows_loaded == 30; }));
    CHECK(job.report().rows_uncommitted == 0);
    CHECK(source->chunks_read <= 4);
    job.resume();
    CHECK(finish(run).rows_loaded == 1000);
}

TEST_CASE("a job that is resized while it runs uses its new slots and loses no row", "[job]") {
    Gate gate;
    const auto sink = std::make_shared<Vault>();
    Collected<std::size_t> writers;
    sink->on_write = [&](const Batch&, const SlotContext& slot) {
        writers.add(slot.index);
        gate.pass();
    };
    Graph graph;
    Job job = graph.from(numbers({.splits = 200})).to(sink, {.parallel = 1});
    Run run = graph.start();
    CHECK(eventually([&] { return writers.size() == 1; }));
    job.resize(4);
    CHECK(eventually([&] { return writers.size() == 4; }));
    job.resize(2);
    gate.open();
    CHECK(finish(run).slots == 2);
    CHECK(sink->ids() == ids_to(2000));
    const auto used = writers.items();
    CHECK(std::set(used.begin(), used.begin() + 4).size() == 4);
    CHECK(*std::max_element(used.begin() + 4, used.end()) < 2);
    CHECK_THROWS_AS(job.resize(0), Error);
}

TEST_CASE("a job goes on without a slot that is busy", "[job]") {
    const auto sink = std::make_shared<Vault>();
    sink->fail_at("begin", 2, ErrorCode::busy);
    Graph graph;
    graph.from(numbers({.splits = 30})).to(sink, {.parallel = 3});
    CHECK(graph.run().slots == 2);
    CHECK(sink->ids() == ids_to(300));
}

TEST_CASE("log_frequency logs each multiple that a slot passes", "[job]") {
    Messages messages;
    Graph graph({.log = messages.log()});
    graph.from(numbers({.chunks = 2, .rows = 50})).to(discard(), {.parallel = 1, .log_frequency = 30});
    graph.run();
    CHECK(messages.items() ==
          Strings{"discard: stream 1: 30 rows", "discard: stream 1: 60 rows", "discard: stream 1: 90 rows"});
}

TEST_CASE("one bad row more than max_errors fails the job, and the reject sink keeps nothing", "[rejects]") {
    const std::uint64_t allowed = GENERATE(1U, 2U);
    const auto kept = std::make_shared<MemorySink>();
    Graph graph;
    graph.from(numbers({})).then(reject_every(4)).to(discard(), {.max_errors = allowed, .reject_sink = kept});
    if (allowed == 2) {
        CHECK(graph.run().rows_rejected == 2);
        CHECK(shown(*kept) == Strings{"numbers|4|id|unlucky|4", "numbers|8|id|unlucky|8"});
    } else {
        const Failure failure = failure_of(graph);
        CHECK(failure.code == ErrorCode::bad_row);
        CHECK(failure.reject.value_or(Reject{}).line == 8);
        CHECK(kept->rows().empty());
    }
}

TEST_CASE("the earliest bad row is reported, even if a later one is found first", "[rejects]") {
    Gate gate;
    const auto source = numbers({.splits = 2});
    hold_at(*source, 1, gate);
    Graph graph;
    graph.from(source).then(reject_every(7)).to(discard(), {.parallel = 2});
    Run run = graph.start();
    CHECK(eventually([&] { return run.progress().rows_uncommitted > 0; }));
    gate.open();
    CHECK(failure_of(run).reject.value_or(Reject{}).line == 7);
}

TEST_CASE("a report accounts for every row", "[rejects]") {
    const auto sink = std::make_shared<Vault>();
    sink->on_write = [](const Batch& batch, const SlotContext& slot) {
        slot.reject(batch.reject(0, "refused"));
        slot.skip(2);
    };
    Rejects rejects;
    Graph graph;
    graph.from(numbers({.splits = 40}))
        .then(reject_every(10))
        .then(filter([](const Row& row) { return id_of(row) % 10 != 5; }))
        .to(sink, rejects.allowed({.parallel = 4}));
    SECTION("when the run succeeds") {
        const Report report = graph.run();
        CHECK(report.rows_loaded == 200);
        CHECK(report.rows_rejected == 80);
        CHECK(report.rows_skipped == 120);
        CHECK(report.rows_uncommitted + report.rows_unknown == 0);
    }
    SECTION("when one slot fails to commit") {
        sink->fail_at("commit", 2, ErrorCode::destination);
        const Report report = failure_of(graph).report;
        CHECK(report.rows_loaded + report.rows_rejected + report.rows_skipped + report.rows_uncommitted == 400);
    }
}

}  // namespace headrace::test
