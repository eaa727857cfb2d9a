#include "headrace/conformance.hpp"

#include <algorithm>

#include "database.hpp"

namespace headrace::test {
namespace {

/// Ten chunks of ids with checkpoints, which go on from `resume` unless they have that flaw.
class Counting final : public Source {
public:
    enum class Flaw { none, skips_on_resume, forgets_to_rewind, offsets_stand_still };
    explicit Counting(Flaw flaw) : flaw_(flaw) {}

    [[nodiscard]] Schema schema() const override { return id_batch(1, 1).schema(); }
    SourceInfo open(const SourceContext& context) override {
        if (flaw_ != Flaw::forgets_to_rewind) chunks_ = 0;
        for (const Checkpoint& checkpoint : context.resume)
            chunks_ = checkpoint.offset + (flaw_ == Flaw::skips_on_resume ? 1 : 0);
        return {.replayable = true};
    }
    std::optional<Chunk> next(std::stop_token /*stop*/) override {
        if (chunks_ >= 10) return std::nullopt;
        Chunk chunk(id_batch(static_cast<std::int64_t>(10 * chunks_++), 10));
        chunk.checkpoint = {.split = "all", .offset = flaw_ == Flaw::offsets_stand_still ? 1 : chunks_};
        return chunk;
    }

private:
    Flaw flaw_;
    std::uint64_t chunks_ = 0;
};

/// Shows rows as soon as they are written.
class EagerSink final : public Sink {
public:
    explicit EagerSink(Collected<std::int64_t>& ids) : ids_(&ids) {}
    std::unique_ptr<Slot> make_slot(SlotContext /*context*/) override { return std::make_unique<Writing>(*ids_); }

private:
    struct Writing final : Slot {
        explicit Writing(Collected<std::int64_t>& into) : ids(&into) {}
        void write(const Batch& batch) override {
            for (std::size_t row = 0; row < batch.size(); ++row) ids->add(id_of(batch.row(row)));
        }
        Collected<std::int64_t>* ids;
    };
    Collected<std::int64_t>* ids_;
};

const Strings no_findings;

bool mentions(const Strings& findings, std::string_view part) {
    return std::ranges::any_of(findings, [&](const std::string& finding) { return contains(finding, part); });
}

TEST_CASE("The library's sources conform") {
    std::string text = "id,name\n";
    for (int id = 0; id < 40'000; ++id) text += std::to_string(id) + ",a name of some length\n";
    const TempFile file(".csv", text);
    CHECK(check_source([&] { return read_file(file.path()); }) == no_findings);
    CHECK(check_source([] { return read_batches({id_batch(1, 50), id_batch(51, 50)}); }) == no_findings);

    const Database db("CREATE TABLE t AS SELECT generate_series(1, 1000) AS id");
    CHECK(check_source([&] { return read_postgres({.db = db.options().db, .table = "t"}); }) == no_findings);
}

TEST_CASE("The library's sinks conform") {
    Database db("CREATE TABLE t (id bigint, name text)");
    const auto in_table = [&] {
        Ids ids;
        for (const std::string& id : db.query("SELECT id FROM t")) ids.push_back(std::stoll(id));
        return ids;
    };
    CHECK(check_sink([&] { return postgres(db.options()); }, in_table) == no_findings);

    auto memory = std::make_shared<MemorySink>();
    const auto in_memory = [&] {
        Ids ids;
        for (const std::vector<Value>& row : memory->rows()) ids.push_back(row[0].as<std::int64_t>());
        return ids;
    };
    CHECK(check_sink([&] { return memory; }, in_memory) == no_findings);
}

TEST_CASE("The conformance checks name what a flawed source or sink gets wrong") {
    using enum Counting::Flaw;
    const auto findings = [](Counting::Flaw flaw) {
        return check_source([flaw] { return std::make_shared<Counting>(flaw); });
    };
    CHECK(findings(none) == no_findings);
    CHECK(mentions(findings(skips_on_resume), "just the rest, but 10 rows were missing"));
    CHECK(mentions(findings(forgets_to_rewind), "after a retry, but 100 rows were missing"));
    CHECK(mentions(findings(offsets_stand_still), "rise within their split"));

    Collected<std::int64_t> ids;
    CHECK(mentions(check_sink([&] { return std::make_shared<EagerSink>(ids); }, [&] { return ids.items(); }),
                   "must leave no row"));
}

}  // namespace
}  // namespace headrace::test
