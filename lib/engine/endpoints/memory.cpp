#include "headrace/memory.hpp"

#include <utility>

namespace headrace {
namespace {

class BatchSource final : public Source {
public:
    explicit BatchSource(std::vector<Batch> batches) : batches_(std::move(batches)) {
        std::uint64_t line = 1;
        for (Batch& batch : batches_) {
            if (batch.provenance().input.empty())
                batch = batch.with_provenance({.input = "batches", .first_line = line});
            line += batch.size();
        }
    }

    [[nodiscard]] std::string name() const override { return "batches"; }
    [[nodiscard]] Schema schema() const override { return batches_.empty() ? Schema() : batches_.front().schema(); }

    SourceInfo open(const SourceContext& /*context*/) override {
        next_ = 0;
        return {.replayable = true, .max_splits = std::max<std::size_t>(batches_.size(), 1), .repeats_chunks = true};
    }

    Split next_split(std::stop_token /*stop*/) override {
        if (next_ == batches_.size()) return {};
        return split_of([&batch = batches_[next_++]] { return batch; });
    }

private:
    std::vector<Batch> batches_;
    std::size_t next_ = 0;
};

class DiscardSink final : public Sink {
public:
    [[nodiscard]] std::string name() const override { return "discard"; }
    [[nodiscard]] std::unique_ptr<Slot> make_slot(SlotContext /*context*/) override {
        return std::make_unique<Drain>();
    }

private:
    class Drain final : public Slot {
    public:
        void write(const Batch& /*batch*/) override {}
    };
};

}  // namespace

std::shared_ptr<Source> read_batches(std::vector<Batch> batches) {
    return repeatable(std::make_shared<BatchSource>(std::move(batches)));
}

std::shared_ptr<Sink> discard() {
    return std::make_shared<DiscardSink>();
}

class MemorySink::Transaction final : public Slot {
public:
    explicit Transaction(MemorySink& sink) : sink_(&sink) {}

    void write(const Batch& batch) override { held_.push_back(batch); }
    void abort() noexcept override { held_.clear(); }
    void commit() override {
        const std::scoped_lock lock(sink_->mutex_);
        sink_->batches_.insert(sink_->batches_.end(), held_.begin(), held_.end());
        held_.clear();
    }

private:
    MemorySink* sink_;
    std::vector<Batch> held_;
};

std::vector<Batch> MemorySink::batches() const {
    const std::scoped_lock lock(mutex_);
    return batches_;
}

std::vector<std::vector<Value>> MemorySink::rows() const {
    std::vector<std::vector<Value>> rows;
    for (const Batch& batch : batches()) {
        for (std::size_t row = 0; row < batch.size(); ++row) {
            std::vector<Value>& values = rows.emplace_back();
            for (const Column& column : batch.columns()) values.push_back(column.value(row));
        }
    }
    return rows;
}

SlotRules MemorySink::plan(const PlanContext& /*context*/) {
    return {.ordered = true};
}

std::unique_ptr<Slot> MemorySink::make_slot(SlotContext /*context*/) {
    return std::make_unique<Transaction>(*this);
}

}  // namespace headrace
