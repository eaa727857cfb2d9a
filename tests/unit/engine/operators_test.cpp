#include <set>

#include "fakes.hpp"

namespace headrace::test {
namespace {

Batch orders() {
    return batch_of({{"id"}, {"price"}, {"note"}}, {{"1", "2.50", "a"}, {"2", "free", nullptr}, {"3", nullptr, "c"}});
}

struct Piped {
    std::shared_ptr<MemorySink> sink = std::make_shared<MemorySink>();
    Rejects rejects;
    Report report;

    Piped(std::vector<Batch> batches, const std::vector<OperatorFactory>& steps) {
        Graph graph;
        Stream stream = graph.from(read_batches(std::move(batches)));
        for (const OperatorFactory& step : steps) stream = stream.then(step);
        stream.to(sink, rejects.allowed());
        report = graph.run();
    }
};

/// Holds every batch back until it is flushed.
class Hoard final : public Operator {
public:
    void process(const Batch& batch, Output& /*out*/) override { held_.push_back(batch); }
    void flush(Output& out) override {
        for (Batch& batch : std::exchange(held_, {})) out.emit(std::move(batch));
    }

private:
    std::vector<Batch> held_;
};

/// For each key: how many rows, and whether their ids came in rising order.
class CountByKey final : public Operator {
public:
    [[nodiscard]] std::vector<std::string> partition_key() const override { return {"key"}; }
    Schema open(const Schema& /*input*/) override { return output_; }

    void process(const Batch& batch, Output& /*out*/) override {
        for (std::size_t i = 0; i < batch.size(); ++i)
            ids_[batch.row(i).get<std::int64_t>("key")].push_back(id_of(batch.row(i)));
    }
    void flush(Output& out) override {
        BatchBuilder totals(output_);
        for (const auto& [key, ids] : std::exchange(ids_, {}))
            totals.append({key, ids.size(), std::ranges::is_sorted(ids)});
        out.emit(totals.finish());
    }

private:
    Schema output_{{"key", Kind::int64}, {"rows", Kind::int64}, {"in_order", Kind::boolean}};
    std::map<std::int64_t, Ids> ids_;
};

OperatorFactory add_key(std::int64_t keys) {
    return derive({"key", Kind::int64}, [keys](const Row& row) { return id_of(row) % keys; });
}

std::size_t odd_or_even(const Row& row) {
    return static_cast<std::size_t>(id_of(row) % 2);
}

}  // namespace

TEST_CASE("select and rename change the fields and keep the rows", "[operators]") {
    const Piped piped({orders()}, {select({"note", "id"}), rename({{"note", "id"}, {"id", "note"}})});
    CHECK(shown(*piped.sink) == Strings{"a|1", "NULL|2", "c|3"});
    CHECK(piped.sink->batches().at(0).schema() == Schema{{"id"}, {"note"}});
}

TEST_CASE("filter skips the rows that it drops, and rejects those that it cannot judge", "[operators]") {
    const Piped piped({orders()},
                      {filter([](const Row& row) { return row["price"].is_null() || row.get<double>("price") > 3; })});
    CHECK(shown(*piped.sink) == Strings{"3|NULL|c"});
    CHECK(piped.report.rows_skipped == 1);
    REQUIRE(piped.rejects.lines() == Ids{2});
    CHECK(piped.rejects.items()[0].column == "price");
    CHECK(piped.rejects.items()[0].value == "free");
}

TEST_CASE("derive adds or replaces a field", "[operators]") {
    const Piped piped({orders()},
                      {derive({"big", Kind::int16}, [](const Row& row) { return id_of(row) * 15'000; }),
                       derive({"note", Kind::boolean}, [](const Row& row) { return row["note"].is_null(); })});
    CHECK(shown(*piped.sink) == Strings{"1|2.50|false|15000", "2|free|true|30000"});
    CHECK(piped.rejects.lines() == Ids{3});
}

TEST_CASE("cast converts a field and rejects the rows that do not convert", "[operators]") {
    const Piped piped({orders()}, {cast("price", {Kind::decimal, 1})});
    CHECK(shown(*piped.sink) == Strings{"1|2.5|a", "3|NULL|c"});
    CHECK(piped.sink->batches().at(0).line(1) == 3);
    REQUIRE(piped.rejects.lines() == Ids{2});
    CHECK(piped.rejects.items()[0].raw == "2,free,");
}

TEST_CASE("cast gives a float32 no digits that it did not have", "[operators]") {
    const Batch tenth = batch_of({{"x", Kind::float32}}, {{"0.1"}, {nullptr}});
    CHECK(shown(*Piped({tenth}, {cast("x", Kind::text)}).sink) == Strings{"0.1", "NULL"});
    CHECK(shown(*Piped({tenth}, {cast("x", {Kind::decimal, 2})}).sink) == Strings{"0.10", "NULL"});
}

TEST_CASE("transform counts the rows that it leaves out", "[operators]") {
    const Piped piped({orders()}, {transform([](const Batch& batch) { return batch.slice(2, 1); })});
    CHECK(shown(*piped.sink) == Strings{"3|NULL|c"});
    CHECK(piped.report.rows_skipped == 2);
}

TEST_CASE("rows keep their target and lines through an operator that builds them anew", "[operators]") {
    const auto rebuild = [](const Batch& batch) { return Batch(batch.schema(), batch.columns()); };
    const Piped piped({id_batch(1, 5)}, {to_target([](const Row& row) { return id_of(row) % 2 == 0 ? "even" : "odd"; }),
                                         transform(rebuild)});
    std::map<std::string, Strings> by_target;
    for (const Batch& batch : piped.sink->batches()) {
        by_target[batch.target()] = shown(batch);
        CHECK(std::to_string(batch.line(1)) == shown(batch)[1]);
    }
    CHECK(by_target == std::map<std::string, Strings>{{"even", {"2", "4"}}, {"odd", {"1", "3", "5"}}});
}

TEST_CASE("a partitioned operator sees all of a key's rows, in input order", "[operators]") {
    const auto sink = std::make_shared<Vault>();
    Collected<std::string> totals;
    sink->on_write = [&](const Batch& batch, const SlotContext&) {
        for (const std::string& row : shown(batch)) totals.add(row);
    };
    Graph graph;
    graph.from(numbers({.splits = 20, .chunks = 5}))
        .then(add_key(5))
        .then<CountByKey>()
        .then(rename({{"key", "id"}}))
        .to(sink, {.parallel = 4});
    graph.run();
    Strings sorted = totals.items();
    std::ranges::sort(sorted);
    CHECK(sorted == Strings{"0|200|true", "1|200|true", "2|200|true", "3|200|true", "4|200|true"});
}

TEST_CASE("partition_by brings each key to one slot", "[operators]") {
    const auto sink = std::make_shared<Vault>();
    Collected<std::pair<std::int64_t, std::size_t>> seen;
    sink->on_write = [&](const Batch& batch, const SlotContext& slot) {
        for (const std::int64_t key : batch.column("key").values<std::int64_t>()) seen.add({key, slot.index});
    };
    Graph graph;
    graph.from(numbers({.splits = 30, .chunks = 3}))
        .then(add_key(16))
        .then(partition_by({"key"}))
        .to(sink, {.parallel = 4});
    graph.run();
    const auto pairs = seen.items();
    CHECK(std::set(pairs.begin(), pairs.end()).size() == 16);
    CHECK(sink->ids() == ids_to(900));
}

TEST_CASE("an ordered sink gets rows in input order from any number of lanes", "[graph]") {
    const auto sink = std::make_shared<MemorySink>();
    Graph graph;
    graph.from(numbers({.splits = 50, .chunks = 4})).to(sink, {.parallel = 8});
    graph.run();
    CHECK(shown(*sink) == shown(id_batch(1, 2000)));
}

TEST_CASE("a source that only overrides next is read to its end, and its rows numbered", "[graph]") {
    class Three final : public Source {
    public:
        [[nodiscard]] Schema schema() const override { return {{"id", Kind::int64}}; }
        std::optional<Chunk> next(std::stop_token /*stop*/) override {
            if (made_ == 3) return std::nullopt;
            return id_batch((made_++ * 2) + 1, 2);
        }

    private:
        std::int64_t made_ = 0;
    };
    Rejects rejects;
    Graph graph;
    graph.from(std::make_shared<Three>()).then(reject_every(3)).to(discard(), rejects.allowed());
    CHECK(graph.run().rows_loaded == 4);
    CHECK(rejects.lines() == Ids{3, 6});
}

TEST_CASE("an operator is flushed and opened again when the schema changes", "[graph]") {
    const Batch wider = batch_of({{"extra"}, {"id", Kind::int64}}, {{"x", 3}});
    const auto sink = std::make_shared<MemorySink>();
    const auto source = numbers({.chunks = 3, .rows = 1});
    source->on_chunk = [&](std::int64_t first, Chunk& chunk) {
        if (first == 2) chunk.batches.push_back(wider);
    };
    Graph graph;
    graph.from(source).then<Hoard>().then(add_key(2)).to(sink);
    graph.run();
    CHECK(shown(*sink) == Strings{"1|1", "2|0", "x|3|1", "3|1"});
}

TEST_CASE("an operator lets go of its rows before their checkpoint commits", "[graph]") {
    const auto source = numbers({.chunks = 5, .checkpoints = true});
    source->on_chunk = [](std::int64_t first, Chunk&) {
        if (first == 31) throw std::runtime_error("gone");
    };
    const auto stored = std::make_shared<Stored>();
    Graph graph;
    graph.from(source).then<Hoard>().to(std::make_shared<Vault>(stored),
                                        {.parallel = 1, .label = "l", .commit_every = 1});
    failure_of(graph);
    CHECK(stored->ids == ids_to(30));
    CHECK(stored->positions.begin()->second.offset == 3);
}

TEST_CASE("every branch of a fan-out gets every row of a fan-in", "[graph]") {
    const auto left = std::make_shared<Vault>();
    const auto right = std::make_shared<Vault>();
    Graph graph;
    const Stream all =
        graph.merge({graph.from(numbers({.splits = 10})), graph.from(read_batches({id_batch(101, 50)}))});
    const Job job = all.to(left);
    all.then(partition_by({"id"})).to(right, {.parallel = 3});
    CHECK(graph.run().rows_loaded == 300);
    CHECK(job.report().rows_loaded == 150);
    CHECK(left->ids() == ids_to(150));
    CHECK(right->ids() == ids_to(150));
}

TEST_CASE("route sends each row down one branch", "[graph]") {
    const auto even = std::make_shared<Vault>();
    const auto odd = std::make_shared<Vault>();
    Graph graph;
    const auto branches = graph.from(numbers({.splits = 3, .rows = 2})).route(2, odd_or_even);
    branches[0].to(even);
    branches[1].to(odd);
    graph.run();
    CHECK(even->ids() == Ids{2, 4, 6});
    CHECK(odd->ids() == Ids{1, 3, 5});
}

TEST_CASE("a row left out before a route counts once in each job, however many branches lead there", "[graph]") {
    const auto source = numbers({.splits = 3});
    source->on_chunk = [](std::int64_t first, Chunk& chunk) {
        if (first == 1) chunk.rejects.push_back({.input = "numbers", .line = 99});
    };
    Rejects of_all;
    Rejects of_odd;
    Graph graph;
    const auto branches = graph.from(source)
                              .then(reject_every(10))
                              .then(filter([](const Row& row) { return id_of(row) > 2; }))
                              .route(2, odd_or_even);
    const Stream odd = branches[1].then(partition_by({"id"}));
    const Job all_job = graph.merge({branches[0], odd}).to(std::make_shared<MemorySink>(), of_all.allowed());
    const Job odd_job = odd.to(discard(), of_odd.allowed());
    graph.run();
    CHECK(all_job.report().rows_loaded == 25);
    CHECK(all_job.report().rows_skipped == 2);
    CHECK(odd_job.report().rows_skipped == 2);
    CHECK(of_all.lines() == Ids{10, 20, 30, 99});
    CHECK(of_odd.lines() == Ids{10, 20, 30, 99});
}

TEST_CASE("a step that does not suit its input is refused as it is added", "[graph]") {
    Graph graph;
    const Stream stream = graph.from(read_batches({orders()}));
    CHECK(failure_of([&] { (void)stream.then(select({"cost"})); }).node == "select");
    CHECK(failure_of([&] { (void)stream.then(rename({{"id", "note"}})); }).node == "rename");
    CHECK(failure_of([&] { (void)stream.then(cast("cost", Kind::int32)); }).node == "cast");
    CHECK(failure_of([&] { (void)stream.then(partition_by({"cost"})); }).node == "partition_by");
    CHECK(failure_of([&] { (void)graph.merge({stream, stream.then(select({"id"}))}); }).node == "merge");
    CHECK_THROWS_AS(filter({}), Error);
    CHECK_THROWS_AS(to_target({}), Error);
    CHECK_THROWS_AS(transform({}), Error);
    CHECK_THROWS_AS(stream.to(discard(), {.parallel = 257}), Error);
}

TEST_CASE("a graph runs once, and only if every stream ends in a sink", "[graph]") {
    Graph graph;
    const auto branches = graph.from(numbers({})).route(2, odd_or_even);
    const auto sink = discard();
    branches[0].to(sink);
    CHECK(contains(failure_of([&] { graph.run(); }).message, "go nowhere"));
    CHECK_THROWS_AS(branches[1].to(sink), Error);
    branches[1].to(discard());
    CHECK(graph.run().rows_loaded == 10);
    CHECK_THROWS_AS(graph.run(), Error);
}

TEST_CASE("an operator that emits another schema than it declared fails the run", "[graph]") {
    Graph graph;
    graph.from(numbers({})).then(transform([](const Batch&) { return orders(); })).to(discard());
    const Failure failure = failure_of(graph);
    CHECK(failure.code == ErrorCode::usage);
    CHECK(failure.node == "transform");
}

TEST_CASE("an empty input succeeds", "[graph]") {
    CHECK(Piped({}, {select({"id"})}).report.rows_loaded == 0);
    CHECK(Piped({id_batch(1, 0)}, {partition_by({"id"})}).report.rows_loaded == 0);
}

}  // namespace headrace::test
