#pragma once

#include <catch2/catch_test_macros.hpp>

#include <condition_variable>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <mutex>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/headrace.hpp"

namespace headrace::test {

using Strings = std::vector<std::string>;
using Ids = std::vector<std::int64_t>;

inline constexpr std::uint64_t any_number = ~std::uint64_t{0};

/// The same numbers on every platform, which the standard distributions do not promise.
class Random {
public:
    /// Set HEADRACE_TEST_SEED to a number to try other values than the usual ones.
    explicit Random(std::uint64_t seed);

    std::uint64_t bits() { return engine_(); }
    std::size_t below(std::size_t end) { return engine_() % end; }
    int between(int least, int most) {
        return least + static_cast<int>(below(static_cast<std::size_t>(most - least) + 1));
    }
    bool one_in(std::size_t odds) { return below(odds) == 0; }
    std::string pick(const Strings& choices) { return choices[below(choices.size())]; }
    std::string text(std::string_view alphabet, std::size_t size);
    /// Up to `most` of the pieces, joined.
    std::string join(const Strings& pieces, std::size_t most);

private:
    std::mt19937_64 engine_;
};

/// Waits for a fact. False means that it did not come about within a time that only a hang would take.
[[nodiscard]] bool eventually(const std::function<bool()>& fact);

/// Holds threads back until it is opened, or for as long as eventually() would wait.
class Gate {
public:
    void pass();
    void open();
    [[nodiscard]] bool is_reached() const;

private:
    mutable std::mutex mutex_;
    std::condition_variable opened_;
    bool open_ = false;
    bool reached_ = false;
};

/// A list to which any thread may add.
template <class T>
class Collected {
public:
    void add(T item) {
        const std::scoped_lock lock(mutex_);
        items_.push_back(std::move(item));
    }
    [[nodiscard]] std::vector<T> items() const {
        const std::scoped_lock lock(mutex_);
        return items_;
    }
    [[nodiscard]] std::size_t size() const { return items().size(); }

private:
    mutable std::mutex mutex_;
    std::vector<T> items_;
};

class Messages : public Collected<std::string> {
public:
    [[nodiscard]] Log log();
    [[nodiscard]] std::size_t count(std::string_view part) const;
};

class Rejects : public Collected<Reject> {
public:
    /// Options that allow any number of rejects, and bring them here.
    [[nodiscard]] JobOptions allowed(JobOptions options = {});
    /// Sorted.
    [[nodiscard]] Ids lines() const;
};

class TempFile {
public:
    TempFile(std::string_view extension, std::string_view content);
    TempFile(const TempFile&) = delete;
    TempFile& operator=(const TempFile&) = delete;
    ~TempFile();
    [[nodiscard]] const std::filesystem::path& path() const { return path_; }

private:
    std::filesystem::path path_;
};

/// A name that no other test uses, in this process or another.
[[nodiscard]] std::string unique_name();
[[nodiscard]] bool contains(std::string_view text, std::string_view part);

/// Fails the test unless `work` throws an Error.
Failure failure_of(const std::function<void()>& work);
Failure failure_of(Graph& graph);
Failure failure_of(Run& run);
/// Run::wait(), but a hang fails the test.
Report finish(Run& run);

[[nodiscard]] Batch batch_of(const Schema& schema, std::initializer_list<std::initializer_list<Value>> rows);
/// One int64 field, "id".
[[nodiscard]] Batch id_batch(std::int64_t first, std::int64_t count);
/// From 1 to `last`.
[[nodiscard]] Ids ids_to(std::int64_t last);
[[nodiscard]] std::int64_t id_of(const Row& row);

[[nodiscard]] Strings shown(const Column& column);
/// Each row as "1|a|NULL".
[[nodiscard]] Strings shown(const Batch& batch);
[[nodiscard]] Strings shown(const MemorySink& sink);

}  // namespace headrace::test
