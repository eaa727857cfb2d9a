#pragma once

#include <chrono>
#include <cstdint>
#include <headrace/job.hpp>
#include <optional>
#include <string>
#include <utility>

#include "gateway/logger.hpp"

namespace cli {

/// What is not set stays as it is.
struct Changes {
    std::optional<std::size_t> slots{};
    std::optional<std::int64_t> interval{};  ///< In milliseconds.
    std::optional<bool> auto_tune{};
    std::optional<double> high_water_mark{};
    std::optional<bool> paused{};
    std::optional<Detail> detail{};
};

struct JobView {
    std::string table;
    std::uint64_t rows_loaded = 0;
    headrace::JobStatus status{};
    headrace::Latency latency{};  ///< Of the last 3 seconds.
};

/// The loading of one table, as the commands get, set, pause, resume and watch see it. Any thread may use it.
class TableLoad {
public:
    TableLoad() = default;
    TableLoad(const TableLoad&) = delete;
    TableLoad& operator=(const TableLoad&) = delete;
    virtual ~TableLoad() = default;

    /// As schema.table.
    [[nodiscard]] virtual const std::string& table() const = 0;
    /// Throws for what this kind of load cannot change.
    virtual void apply(const Changes& changes) = 0;
    [[nodiscard]] virtual JobView view() const = 0;
};

/// A load that one job does, as for requests and transfers.
class JobLoad final : public TableLoad {
public:
    JobLoad(std::string table, headrace::Job job, std::chrono::milliseconds pause_patience)
        : table_(std::move(table)), job_(std::move(job)), pause_patience_(pause_patience) {}

    [[nodiscard]] const std::string& table() const override { return table_; }

    void apply(const Changes& changes) override {
        if (changes.interval) job_.set_interval(std::chrono::milliseconds(*changes.interval));
        if (changes.slots) job_.resize(*changes.slots);
        if (changes.auto_tune) job_.set_auto_tune(*changes.auto_tune);
        if (changes.high_water_mark) job_.set_high_water_mark(*changes.high_water_mark);
        if (changes.paused == true) job_.pause(pause_patience_);
        if (changes.paused == false) job_.resume();
    }

    [[nodiscard]] JobView view() const override {
        return {.table = table_,
                .rows_loaded = job_.report().rows_loaded,
                .status = job_.status(),
                .latency = job_.latency(std::chrono::seconds(3))};
    }

private:
    std::string table_;
    headrace::Job job_;
    std::chrono::milliseconds pause_patience_;
};

}  // namespace cli
