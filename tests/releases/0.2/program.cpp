// Written against headrace 0.2. Every later release must build and run it as it is.
// It has only what is new since 0.1, whose program runs too.

#include <filesystem>
#include <fstream>
#include <headrace/conformance.hpp>
#include <headrace/headrace.hpp>
#include <iostream>
#include <source_location>

using namespace headrace;
using namespace std::chrono_literals;

namespace {

void expect(bool fact, std::source_location place = std::source_location::current()) {
    if (!fact) throw std::logic_error("line " + std::to_string(place.line()));
}

Batch item(std::int64_t id, const char* name) {
    BatchBuilder rows({{"id", Kind::int64}, {"item", Kind::text}});
    rows.append({id, name});
    return rows.finish();
}

Report load(std::shared_ptr<Source> source, PostgresOptions options, JobOptions job = {}) {
    Graph graph;
    graph.from(std::move(source)).to(postgres(std::move(options)), std::move(job));
    return graph.run();
}

/// Reads an input as the name of one item.
class Names : public Format {
public:
    [[nodiscard]] std::string name() const override { return "names"; }
    [[nodiscard]] bool recognises(const Input& input, std::string_view /*start*/) const override {
        return input.path().ends_with(".name");
    }
    [[nodiscard]] std::shared_ptr<Source> read(std::shared_ptr<const Input> input,
                                               const FormatContext& /*context*/) const override {
        return read_batches({item(4, input->read_all().c_str())});
    }
};

class Count : public Operator {
public:
    void process(const Batch& batch, Output& out) override {
        rows_ += batch.size();
        out.emit(batch);
    }
    [[nodiscard]] std::optional<std::string> save() const override { return std::to_string(rows_); }
    void restore(const std::string& state) override { rows_ = std::stoul(state); }

private:
    std::size_t rows_ = 0;
};

void refresh(PostgresOptions orders) {
    std::ofstream("orders.csv") << "Orders\n\nid;item\n1;tea\n2;jam\n3;oil\n";
    orders.target.mode = LoadMode::replace;
    orders.target.set = {{"item", "upper(item)"}};
    orders.target.where = "id < 3";
    const Report replaced = load(read_file("orders.csv"), orders);
    expect(replaced.rows_loaded == 2 && replaced.rows_skipped == 1 && !replaced.decisions.empty());

    orders.target = {.table = "orders", .mode = LoadMode::sync};
    const Report synced = load(read_batches({item(1, "tea")}), orders);
    expect(synced.rows_updated == 1 && synced.rows_deleted == 1);
}

void load_new_files_once(const PostgresOptions& orders) {
    std::filesystem::create_directory("drop");
    std::ofstream("drop/a.csv") << "id,item\n2,salt\n";
    const LoadOptions options{.postgres = orders, .new_files = NewFilesOptions{.quiet_period = 0ms}};
    expect(load_new_files({"drop"}, options).wait().files_loaded == 1);
    expect(load_new_files({"drop"}, options).wait().files_known == 1);
}

void extend(PostgresOptions orders) {
    FileOptions options;
    options.formats.add(std::make_shared<Names>());
    orders.hooks.after_rows = [](Database& transaction) { transaction.execute("UPDATE orders SET item = item"); };
    Graph graph;
    graph.from(read_inputs({memory_input("a.name", "rice")}, options)).then<Count>().to(postgres(orders));
    expect(graph.run().rows_loaded == 1);
    expect(check_source([] { return read_batches({item(1, "a"), item(2, "b")}); }).empty());
}

void fail_alone(const PostgresOptions& orders) {
    const auto queue = transaction_queue();
    Graph graph;
    graph.from_transactions(queue).to(postgres(orders));
    Run run = graph.start();
    const auto submit = [&](std::int64_t id) {
        return queue->submit({.rows = split_of([id] { return Chunk(item(id, "gum")); })}).outcome;
    };
    expect(submit(1) == Outcome::not_committed);
    expect(submit(8) == Outcome::committed);
    queue->finish();
    run.wait();
}

}  // namespace

int main(int argc, char** argv) try {
    expect(argc == 2);
    const std::string db = argv[1];
    Database database({.db = db});
    database.execute("CREATE TABLE orders (id bigint PRIMARY KEY, item text)");
    const PostgresOptions orders{.db = db, .target = {.table = "orders"}};
    refresh(orders);
    load_new_files_once(orders);
    extend(orders);
    fail_alone(orders);
    expect(database.query("SELECT sum(id) FROM orders").at(0).number(0) == 15);
    expect(verify({.from = db, .db = db}).at(0).is_equal());
    std::cout << "done\n";
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
