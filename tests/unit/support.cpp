#include "support.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <numeric>
#include <thread>

namespace headrace::test {
namespace {

constexpr std::chrono::seconds patience{30};

std::uint64_t chosen_seed() {
    const char* text = std::getenv("HEADRACE_TEST_SEED");
    return text != nullptr ? std::stoull(text) : 0;
}

}  // namespace

Random::Random(std::uint64_t seed) : engine_(seed ^ (chosen_seed() << 32)) {}

std::string Random::text(std::string_view alphabet, std::size_t size) {
    std::string result;
    while (result.size() < size) result += alphabet[below(alphabet.size())];
    return result;
}

std::string Random::join(const Strings& pieces, std::size_t most) {
    std::string result;
    for (std::size_t left = below(most + 1); left > 0; --left) result += pick(pieces);
    return result;
}

bool eventually(const std::function<bool()>& fact) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (!fact()) {
        if (std::chrono::steady_clock::now() > deadline) return false;
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    return true;
}

void Gate::pass() {
    std::unique_lock lock(mutex_);
    reached_ = true;
    if (!opened_.wait_for(lock, patience, [&] { return open_; })) open_ = true;
}

void Gate::open() {
    const std::scoped_lock lock(mutex_);
    open_ = true;
    opened_.notify_all();
}

bool Gate::is_reached() const {
    const std::scoped_lock lock(mutex_);
    return reached_;
}

Log Messages::log() {
    return [this](LogLevel, std::string_view message) { add(std::string(message)); };
}

std::size_t Messages::count(std::string_view part) const {
    return static_cast<std::size_t>(
        std::ranges::count_if(items(), [&](const std::string& message) { return contains(message, part); }));
}

JobOptions Rejects::allowed(JobOptions options) {
    options.max_errors = any_number;
    options.on_reject = [this](const Reject& reject) { add(reject); };
    return options;
}

Ids Rejects::lines() const {
    Ids lines;
    for (const Reject& reject : items()) lines.push_back(static_cast<std::int64_t>(reject.line));
    std::ranges::sort(lines);
    return lines;
}

TempFile::TempFile(std::string_view extension, std::string_view content)
    : path_(std::filesystem::temp_directory_path() / unique_name().append(extension)) {
    std::ofstream(path_, std::ios::binary) << content;
}

TempFile::~TempFile() {
    std::error_code ignored;
    std::filesystem::remove(path_, ignored);
}

std::string unique_name() {
    static std::atomic<int> count = 0;
    return "headrace_test_" + std::to_string(getpid()) + '_' + std::to_string(++count);
}

bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

Failure failure_of(const std::function<void()>& work) {
    try {
        work();
    } catch (const Error& error) {
        UNSCOPED_INFO(error.what());
        return error.failure();
    }
    FAIL("no Error was thrown");
    return {};
}

Failure failure_of(Graph& graph) {
    Run run = graph.start();
    return failure_of(run);
}

Failure failure_of(Run& run) {
    return failure_of([&] { finish(run); });
}

Report finish(Run& run) {
    REQUIRE(run.wait_for(patience));
    return run.wait();
}

Batch batch_of(const Schema& schema, std::initializer_list<std::initializer_list<Value>> rows) {
    BatchBuilder builder(schema);
    for (const auto& row : rows) builder.append(row);
    return builder.finish();
}

Batch id_batch(std::int64_t first, std::int64_t count) {
    const auto ids = std::make_shared<Ids>(static_cast<std::size_t>(count));
    std::iota(ids->begin(), ids->end(), first);
    return {Schema{{"id", Kind::int64}}, {Column(Kind::int64, ids->size(), {.values = ids->data(), .owner = ids})}};
}

Ids ids_to(std::int64_t last) {
    Ids ids(static_cast<std::size_t>(last));
    std::iota(ids.begin(), ids.end(), 1);
    return ids;
}

std::int64_t id_of(const Row& row) {
    return row.get<std::int64_t>("id");
}

Strings shown(const Column& column) {
    Strings cells;
    for (std::size_t row = 0; row < column.size(); ++row) {
        const char* missing = column.is_absent(row) ? "ABSENT" : "NULL";
        cells.push_back(column.is_null(row) ? missing : column.value(row).as<std::string>());
    }
    return cells;
}

Strings shown(const Batch& batch) {
    Strings rows(batch.size());
    for (std::size_t i = 0; i < batch.columns().size(); ++i) {
        const Strings cells = shown(batch.column(i));
        for (std::size_t row = 0; row < rows.size(); ++row) rows[row] += (i > 0 ? "|" : "") + cells[row];
    }
    return rows;
}

Strings shown(const MemorySink& sink) {
    Strings rows;
    for (const Batch& batch : sink.batches()) std::ranges::move(shown(batch), std::back_inserter(rows));
    return rows;
}

}  // namespace headrace::test
