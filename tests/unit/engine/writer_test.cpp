#include <catch2/generators/catch_generators.hpp>

#include <thread>

#include "fakes.hpp"

namespace headrace::test {
namespace {

Schema ids_only() {
    return {{"id", Kind::int64}};
}

}  // namespace

TEST_CASE("rows from several threads arrive once, and each flush commits its thread's rows", "[writer]") {
    const auto sink = std::make_shared<Vault>();
    sink->rules.ordered = GENERATE(false, true);
    const bool partitioned = GENERATE(false, true);
    Writer writer(ids_only(), {.batch_rows = 16, .queued_batches = 2});
    Graph graph;
    const Stream stream = graph.from(writer.source());
    (partitioned ? stream.then(partition_by({"id"})) : stream).to(sink, {.parallel = 3});
    Run run = graph.start();
    std::atomic<int> missing = 0;
    {
        std::vector<std::jthread> threads;
        for (const std::int64_t first : ids_to(4)) {
            threads.emplace_back([&, first] {
                for (std::int64_t id = first; id <= 2000; id += 4) {
                    writer.write({id});
                    if (id % 97 != 0) continue;
                    writer.flush();
                    if (!std::ranges::binary_search(sink->ids(), id)) ++missing;
                }
            });
        }
    }
    writer.close();
    CHECK(finish(run).rows_loaded == 2000);
    CHECK(missing == 0);
    CHECK(sink->ids() == ids_to(2000));
}

TEST_CASE("a Writer sends its uncommitted rows again, to each sink just once", "[writer]") {
    const auto steady = std::make_shared<Vault>();
    const auto shaky = std::make_shared<Vault>();
    shaky->fail_at(GENERATE("write", "commit"), GENERATE(1, 4), ErrorCode::transient);
    const std::size_t memory_bytes = GENERATE(0U, 100'000U);
    Writer writer(ids_only(), {.batch_rows = 16, .resend = {.memory_bytes = memory_bytes}});
    Graph graph;
    const Stream stream = graph.from(writer.source());
    stream.to(steady, {.commit_every = 25});
    stream.then(partition_by({"id"})).to(shaky, {.parallel = 3});
    Run run = graph.start();
    for (const std::int64_t id : ids_to(500)) {
        writer.write({id});
        if (id % 90 == 0) writer.flush();
    }
    writer.close();
    CHECK(finish(run).retries == 1);
    CHECK(steady->ids() == ids_to(500));
    CHECK(shaky->ids() == ids_to(500));
}

TEST_CASE("a Writer's rows are not sent again through an operator that may remember them", "[writer]") {
    const auto sink = std::make_shared<Vault>();
    sink->fail_at("write", 1, ErrorCode::transient);
    Writer writer(ids_only());
    Graph graph;
    graph.from(writer.source()).then(filter([](const Row&) { return true; })).to(sink);
    writer.write({1});
    writer.close();
    CHECK(failure_of(graph).report.retries == 0);
}

TEST_CASE("a Writer keeps rows and batches in order, and leaves out a row that it refuses", "[writer]") {
    const auto sink = std::make_shared<MemorySink>();
    Writer writer(ids_only(), {.batch_rows = 4});
    Graph graph;
    graph.from(writer.source()).to(sink);
    Run run = graph.start();
    writer.flush();
    writer.write({1});
    CHECK_THROWS_AS(writer.write({"two"}), BadValue);
    writer.write(id_batch(2, 10));
    writer.write({12});
    CHECK(eventually([&] { return run.progress().rows_uncommitted == 12; }));
    CHECK(sink->rows().empty());
    writer.close();
    writer.close();
    finish(run);
    CHECK(shown(*sink) == shown(id_batch(1, 12)));
    CHECK(failure_of([&] { writer.write({13}); }).code == ErrorCode::usage);
}

TEST_CASE("a Writer that is destroyed unclosed fails the run, and keeps only what was flushed", "[writer]") {
    const auto sink = std::make_shared<Vault>();
    auto writer = std::make_unique<Writer>(ids_only());
    Graph graph;
    graph.from(writer->source()).to(sink);
    Run run = graph.start();
    writer->write({1});
    writer->flush();
    writer->write(id_batch(2, 5));
    writer.reset();
    CHECK(contains(failure_of(run).message, "destroyed"));
    CHECK(sink->ids() == Ids{1});
}

TEST_CASE("a failed run wakes a Writer that is waiting", "[writer]") {
    const auto sink = std::make_shared<Vault>();
    Writer writer(ids_only(), {.batch_rows = 1, .queued_batches = 1});
    Graph graph;
    graph.from(writer.source()).to(sink);
    const bool flushing = GENERATE(false, true);
    sink->on_step = [flushing](std::string_view step) {
        if (step == (flushing ? "commit" : "write")) throw Error(ErrorCode::destination, "no");
    };
    Run run = graph.start();
    failure_of([&] {
        while (true) {
            writer.write({1});
            if (flushing) writer.flush();
        }
    });
    CHECK(failure_of(run).node == "vault");
    CHECK(sink->ids().empty());
}

TEST_CASE("a flush returns when its rows are all rejected or skipped", "[writer]") {
    Rejects rejects;
    Writer writer(ids_only());
    Graph graph;
    graph.from(writer.source())
        .then(reject_every(2))
        .then(filter([](const Row&) { return false; }))
        .to(discard(), rejects.allowed());
    Run run = graph.start();
    for (const std::int64_t id : ids_to(4)) {
        writer.write({id});
        writer.flush();
    }
    CHECK(rejects.lines() == Ids{2, 4});
    CHECK(run.progress().rows_skipped == 2);
}

}  // namespace headrace::test
