// Pushes typed rows from two threads into a new table: sample_push_rows TABLE.

#include <chrono>
#include <future>
#include <headrace/headrace.hpp>
#include <iostream>

int main(int argc, char** argv) try {
    if (argc != 2) throw std::invalid_argument("usage: sample_push_rows TABLE");
    using headrace::Kind;

    headrace::Writer writer({{"time", Kind::timestamptz}, {"sensor", Kind::int32}, {"celsius", Kind::float64}});
    headrace::Graph graph;
    graph.from(writer.source()).to(headrace::postgres({.target = {.table = argv[1], .create = true}}));
    headrace::Run run = graph.start();

    const auto measure = [&](int sensor) {
        for (int i = 0; i < 10'000; ++i) writer.write({std::chrono::system_clock::now(), sensor, 20.0 + (i % 7)});
    };
    // If the run fails, write() throws and ends its thread; run.wait() then gives the reason.
    const std::future<void> first = std::async(std::launch::async, measure, 1);
    const std::future<void> second = std::async(std::launch::async, measure, 2);
    first.wait();
    second.wait();
    writer.close();

    std::cout << run.wait().rows_loaded << " rows\n";
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
