#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/batch.hpp"
#include "headrace/sink.hpp"
#include "headrace/source.hpp"
#include "headrace/value.hpp"

namespace headrace {

/// A source of batches that are already in memory, each a split of its own.
[[nodiscard]] HEADRACE_API std::shared_ptr<Source> read_batches(std::vector<Batch> batches);

/// Keeps what is committed to it, in input order. Any thread may read it at any time.
class HEADRACE_API MemorySink final : public Sink {
public:
    [[nodiscard]] std::vector<Batch> batches() const;
    [[nodiscard]] std::vector<std::vector<Value>> rows() const;

    [[nodiscard]] std::string name() const override { return "memory"; }
    SlotRules plan(const PlanContext& context) override;
    [[nodiscard]] std::unique_ptr<Slot> make_slot(SlotContext context) override;

private:
    class HEADRACE_HIDDEN Transaction;
    mutable std::mutex mutex_;
    std::vector<Batch> batches_;
};

/// A sink that counts rows and keeps none.
[[nodiscard]] HEADRACE_API std::shared_ptr<Sink> discard();

}  // namespace headrace
