// Written against headrace 0.1. Every later release must build and run it as it is.

#include <fstream>
#include <future>
#include <headrace/arrow_abi.hpp>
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

class Pages : public Source {
public:
    [[nodiscard]] Schema schema() const override { return item(0, "").schema(); }
    SourceInfo open(const SourceContext& context) override {
        page_ = context.resume.empty() ? 0 : context.resume[0].offset;
        return {.replayable = true};
    }
    std::optional<Chunk> next(std::stop_token /*stop*/) override {
        if (page_ == 2) return std::nullopt;
        Chunk chunk(item(static_cast<std::int64_t>(10 + page_), "page"));
        chunk.checkpoint = Checkpoint{.split = "pages", .offset = ++page_};
        return chunk;
    }

private:
    std::uint64_t page_ = 0;
};

class Without : public Operator {
public:
    explicit Without(std::string name) : name_(std::move(name)) {}
    [[nodiscard]] std::vector<std::string> partition_key() const override { return {"item"}; }
    Schema open(const Schema& input) override { return input; }
    void process(const Batch& batch, Output& out) override {
        for (std::size_t row = 0; row < batch.size(); ++row) {
            if (batch.column("item").text(row) == name_) {
                out.reject(batch.reject(row, "it is not wanted", "item"));
            } else {
                out.emit(batch.slice(row, 1));
            }
        }
    }
    void flush(Output& out) override { out.skip(0); }

private:
    std::string name_;
};

class Tally : public Sink {
public:
    std::int64_t total = 0;

    std::unique_ptr<Slot> make_slot(SlotContext /*context*/) override { return std::make_unique<Adding>(total); }

private:
    class Adding : public Slot {
    public:
        explicit Adding(std::int64_t& sum) : total_(&sum) {}
        void write(const Batch& batch) override {
            for (const std::int64_t number : batch.column("double").values<std::int64_t>()) open_ += number;
        }
        void prepare() override {}
        void commit() override { *total_ += std::exchange(open_, 0); }
        void abort() noexcept override { open_ = 0; }

    private:
        std::int64_t* total_;
        std::int64_t open_ = 0;
    };
};

Report load(std::shared_ptr<Source> source, PostgresOptions options, JobOptions job = {}) {
    Graph graph({.log = [](LogLevel /*level*/, std::string_view /*message*/) {}});
    graph.from(std::move(source)).to(postgres(std::move(options)), std::move(job));
    return graph.run();
}

void load_a_file(const PostgresOptions& orders) {
    std::ofstream("orders.csv") << "id;item\n1;tea\nx;jam\n";
    const FileOptions file{.format = Format::csv, .delimiter = ';', .header = true};
    expect(preview(*read_file("orders.csv", file), orders).mapping.at(1).column == "item");
    try {
        load(read_file("orders.csv", file), orders);
        expect(false);
    } catch (const Error& error) {
        const std::optional<Reject>& reject = error.failure().reject;
        expect(error.code() == ErrorCode::bad_row && reject && reject->line == 3 && !reject->error.empty());
    }
    RejectFile rejects("rejects.jsonl", {.inputs = {"orders.csv"}});
    const Report report =
        load(read_files({"orders.csv"}, file), orders,
             {.parallel = 2, .max_errors = 1, .on_reject = [&](const Reject& row) { rejects.write(row); }});
    rejects.finish(report);
    expect(report.rows_loaded == 1 && report.rows_rejected == 1);
}

void load_from_memory(PostgresOptions orders) {
    Writer writer({{"id", Kind::int64}, {"item", Kind::text}});
    Graph graph;
    const Job job = graph.from(writer.source()).to(postgres(orders));
    Run run = graph.start();
    writer.write({2, "oil"});
    writer.flush();
    writer.write(item(3, "gum"));
    writer.close();
    expect(run.wait().rows_loaded == 2 && job.report().commits > 0);

    expect(load(std::make_shared<Pages>(), orders, {.label = "pages"}).rows_loaded == 2);
    expect(load(std::make_shared<Pages>(), orders, {.label = "pages"}).rows_loaded == 0);

    ArrowSchema schema{};
    ArrowArray array{};
    to_arrow(item(3, nullptr), schema, array);
    const Batch gone = from_arrow(schema, array).with_changes({.operations = {Operation::remove}});
    schema.release(&schema);
    orders.changes = ChangeOptions{};
    load(read_batches({gone}), orders);
}

void serve(const std::string& db) {
    Gateway gateway({.postgres = {.db = db}, .tables = {{.target = {.table = "orders"}}}, .interval = 10ms});
    const HttpServer server(gateway, {.port = 0});
    std::promise<Receipt> answer;
    gateway.submit({.table = "orders", .body = "4,salt\n"},
                   [&](Receipt receipt) { answer.set_value(std::move(receipt)); });
    const Receipt receipt = answer.get_future().get();
    expect(receipt.status == Receipt::Status::committed && receipt.rows_loaded == 1 && server.port() > 0);
    expect(gateway.close(10s));
}

void read_back(const std::string& db) {
    const auto kept = std::make_shared<MemorySink>();
    const auto tally = std::make_shared<Tally>();
    Graph graph;
    const Stream stream =
        graph.from(read_postgres({.db = db, .query = "SELECT * FROM orders ORDER BY id"}))
            .then<Without>("page")
            .then(filter([](const Row& row) { return row.get<int>("id") > 1; }))
            .then(derive({"double", Kind::int64}, [](const Row& row) { return 2 * row.get<std::int64_t>(0); }));
    stream.then(select({"item"})).then(rename({{"item", "name"}})).to(kept, {.max_errors = 2});
    stream.to(tally, {.parallel = 1, .max_errors = 2});
    graph.run();
    expect(kept->rows().size() == 2 && kept->batches().at(0).row(0)["name"].get_if<std::string>() != nullptr);
    expect(tally->total == 12);
}

}  // namespace

int main(int argc, char** argv) try {
    expect(argc == 2);
    const std::string db = argv[1];
    Database database({.db = db});
    database.migrate("program", {"CREATE TABLE orders (id bigint PRIMARY KEY, item text)"});
    const PostgresOptions orders{.db = db, .target = {.table = "orders"}, .timeout = 30s};
    load_a_file(orders);
    load_from_memory(orders);
    serve(db);
    read_back(db);
    expect(database.query("SELECT sum(id) FROM orders WHERE item <> $1", {"page"}).at(0).number(0) == 7);
    std::cout << "done\n";
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
