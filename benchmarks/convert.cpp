// Times CSV to binary COPY on one core, with the bytes discarded: headrace-convert FILE TABLE NULL CONNINFO
// The server only describes the table. It prints its figures as JSON.

#include <fmt/format.h>

#include <ctime>
#include <span>

#include "headrace/headrace.hpp"
#include "postgres/schema/system_catalog.hpp"
#include "postgres/write/wire.hpp"

namespace {

using namespace headrace;

class Encoding final : public Slot {
public:
    explicit Encoding(pg::Mapping mapping)
        : columns_(pg::all_columns(mapping)), converter_(std::move(mapping), {}, {}, true) {}

    void write(const Batch& batch) override {
        const pg::Piece all{.rows = std::make_shared<pg::Converted>(converter_.convert(batch, reading_, true)),
                            .end = batch.size()};
        if (!std::ranges::all_of(columns_, [&](std::size_t column) { return all.is_sure(column); }))
            throw Error(ErrorCode::input, "some values would go as text");
        out_.resize(0);
        pg::append_binary_rows(out_, all, columns_);
    }

private:
    pg::ColumnList columns_;
    pg::Converter converter_;
    pg::ZoneTable utc_;
    pg::Reading reading_{.zone = [this]() -> const pg::ZoneTable& { return utc_; }};
    Buffer out_;
};

class Discarding final : public Sink {
public:
    explicit Discarding(std::shared_ptr<const pg::Table> table) : table_(std::move(table)) {}

    SinkInfo open(const SinkContext& /*context*/) override { return {.expected = pg::expected_fields(*table_, {})}; }
    SlotRules plan(const PlanContext& context) override {
        mapping_ = pg::map_fields(context.schema, table_, {}, {.order = pg::column_order(*table_)});
        return {};
    }
    std::unique_ptr<Slot> make_slot(SlotContext /*context*/) override { return std::make_unique<Encoding>(mapping_); }

private:
    std::shared_ptr<const pg::Table> table_;
    pg::Mapping mapping_;
};

}  // namespace

int main(int argc, char** argv) try {
    const std::span arguments(argv, static_cast<std::size_t>(argc));
    if (arguments.size() != 5) return 2;
    pg::Connection connection({.db = arguments[4]});
    Graph graph;
    graph.from(read_file(arguments[1], {.null_as = std::string(arguments[3])}))
        .to(std::make_shared<Discarding>(pg::describe_table(connection, arguments[2], false)), {.parallel = 1});
    const std::clock_t began = std::clock();
    const Report report = graph.run();
    fmt::println(R"({{"rows": {}, "bytes": {}, "seconds": {}, "cpu_seconds": {}}})", report.rows_loaded,
                 report.bytes_read, report.seconds, static_cast<double>(std::clock() - began) / CLOCKS_PER_SEC);
    return 0;
} catch (const std::exception& error) {
    (void)std::fputs(error.what(), stderr);
    return 1;
}
