// Loads only the first row for each value of a field: sample_custom_operator FILE FIELD TABLE.

#include <headrace/headrace.hpp>
#include <iostream>
#include <unordered_set>

namespace {

class FirstOfEach : public headrace::Operator {
public:
    explicit FirstOfEach(std::string field) : field_(std::move(field)) {}

    // Equal values reach the same instance, in input order, so the set needs no lock.
    [[nodiscard]] std::vector<std::string> partition_key() const override { return {field_}; }

    void process(const headrace::Batch& batch, headrace::Output& out) override {
        const headrace::Column& values = batch.column(field_);
        std::vector<std::uint32_t> fresh;
        for (std::uint32_t row = 0; row < batch.size(); ++row) {
            if (values.is_null(row) || seen_.insert(values.value(row).as<std::string>()).second) fresh.push_back(row);
        }
        out.skip(batch.size() - fresh.size());
        out.emit(batch.take(fresh));
    }

private:
    std::string field_;
    std::unordered_set<std::string> seen_;
};

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 4) throw std::invalid_argument("usage: sample_custom_operator FILE FIELD TABLE");

    headrace::Graph graph;
    graph.from(headrace::read_file(argv[1]))
        .then<FirstOfEach>(argv[2])
        .to(headrace::postgres({.target = {.table = argv[3]}}));
    const headrace::Report report = graph.run();

    std::cout << report.rows_loaded << " rows, " << report.rows_skipped << " repeats\n";
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
