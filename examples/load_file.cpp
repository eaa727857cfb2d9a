// Loads a file into a table: sample_load_file FILE TABLE. The PG* variables name the server.

#include <headrace/headrace.hpp>
#include <iostream>

int main(int argc, char** argv) try {
    if (argc != 3) throw std::invalid_argument("usage: sample_load_file FILE TABLE");

    headrace::Graph graph;
    graph.from(headrace::read_file(argv[1])).to(headrace::postgres({.target = {.table = argv[2]}}));
    const headrace::Report report = graph.run();

    std::cout << report.rows_loaded << " rows\n";
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
