#pragma once

#include <algorithm>
#include <atomic>
#include <map>

#include "support.hpp"

namespace headrace::test {

/// The ids from 1 up, each on the line of that number. Set its members before the run.
class Numbers final : public Source {
public:
    struct Shape {
        std::int64_t splits = 1;
        std::int64_t chunks = 1;  ///< In each split.
        std::int64_t rows = 10;   ///< In each chunk.
        bool checkpoints = false;
        bool replayable = true;
    };
    explicit Numbers(Shape shape) : shape_(shape) {}

    /// Called with each chunk's first id, before it is handed over.
    std::function<void(std::int64_t, Chunk&)> on_chunk;
    std::atomic<std::int64_t> chunks_read = 0;
    std::atomic<int> closes = 0;
    Collected<Outcome> outcomes;
    std::vector<Checkpoint> resumed_from;

    [[nodiscard]] std::string name() const override { return "numbers"; }
    [[nodiscard]] Schema schema() const override { return {{"id", Kind::int64}}; }
    void close() noexcept override { ++closes; }

    SourceInfo open(const SourceContext& context) override {
        resumed_from = context.resume;
        next_split_ = 0;
        return {.replayable = shape_.replayable};
    }

    Split next_split(std::stop_token /*stop*/) override {
        if (next_split_ == shape_.splits) return {};
        const std::int64_t split = next_split_++;
        const auto stored = std::ranges::find(resumed_from, std::to_string(split), &Checkpoint::split);
        const auto first = static_cast<std::int64_t>(stored != resumed_from.end() ? stored->offset : 0);
        return [this, split, next = first](const std::stop_token&) mutable {
            return next < shape_.chunks ? std::optional(chunk(split, next++)) : std::nullopt;
        };
    }

private:
    Chunk chunk(std::int64_t split, std::int64_t number) {
        const std::int64_t first = (((split * shape_.chunks) + number) * shape_.rows) + 1;
        Chunk made = id_batch(first, shape_.rows)
                         .with_provenance({.input = name(), .first_line = static_cast<std::uint64_t>(first)});
        if (shape_.checkpoints)
            made.checkpoint = {.split = std::to_string(split), .offset = static_cast<std::uint64_t>(number + 1)};
        made.on_outcome = [this](Outcome outcome) { outcomes.add(outcome); };
        if (on_chunk) on_chunk(first, made);
        ++chunks_read;
        return made;
    }

    Shape shape_;
    std::int64_t next_split_ = 0;
};

inline std::shared_ptr<Numbers> numbers(Numbers::Shape shape) {
    return std::make_shared<Numbers>(shape);
}

/// What a Vault has committed. It outlasts a run, as a database would.
struct Stored {
    std::mutex mutex;
    Ids ids;
    std::map<std::string, Checkpoint> positions;
    std::string fingerprint;
};

/// A transactional sink of ids, with a hook before each step. Set its members before the run.
class Vault final : public Sink {
public:
    explicit Vault(std::shared_ptr<Stored> stored = std::make_shared<Stored>()) : stored_(std::move(stored)) {}

    /// Hears "open", "plan", "make_slot", "begin", "write", "prepare", "commit", "committed" and "close".
    std::function<void(std::string_view)> on_step = [](std::string_view) {};
    std::function<void(const Batch&, const SlotContext&)> on_write;
    std::function<Outcome()> on_resolve;
    SlotRules rules;
    Collected<bool> closes;

    /// Sorted.
    [[nodiscard]] Ids ids() const {
        const std::scoped_lock lock(stored_->mutex);
        Ids sorted = stored_->ids;
        std::ranges::sort(sorted);
        return sorted;
    }

    /// Throws at the nth time that any slot comes to that step.
    void fail_at(std::string step, int nth, ErrorCode code) {
        on_step = [step = std::move(step), nth, code,
                   seen = std::make_shared<std::atomic<int>>()](std::string_view now) {
            if (now == step && ++*seen == nth) throw Error(code, "the vault failed");
        };
    }

    [[nodiscard]] std::string name() const override { return "vault"; }

    SinkInfo open(const SinkContext& context) override {
        on_step("open");
        SinkInfo info{.keeps_positions = true, .fingerprint = stored_->fingerprint};
        const std::scoped_lock lock(stored_->mutex);
        for (const auto& [split, checkpoint] : stored_->positions) {
            if (!context.label.empty()) info.stored.push_back(checkpoint);
        }
        return info;
    }
    SlotRules plan(const PlanContext& context) override {
        stored_->fingerprint = context.fingerprint;
        on_step("plan");
        return rules;
    }
    [[nodiscard]] std::unique_ptr<Slot> make_slot(SlotContext context) override {
        on_step("make_slot");
        return std::make_unique<Transaction>(*this, std::move(context));
    }
    void close(const CloseContext& context) override {
        closes.add(!context.error);
        on_step("close");
    }

private:
    class Transaction final : public Slot {
    public:
        Transaction(Vault& vault, SlotContext context) : vault_(&vault), context_(std::move(context)) {}

        void begin(const BeginContext& /*context*/) override { vault_->on_step("begin"); }
        void write(const Batch& batch) override {
            vault_->on_step("write");
            if (vault_->on_write) vault_->on_write(batch, context_);
            std::ranges::copy(batch.column("id").values<std::int64_t>(), std::back_inserter(ids_));
        }
        void store(std::span<const Checkpoint> checkpoints) override {
            positions_.assign(checkpoints.begin(), checkpoints.end());
        }
        void prepare() override { vault_->on_step("prepare"); }
        void commit() override {
            vault_->on_step("commit");
            {
                Stored& stored = *vault_->stored_;
                const std::scoped_lock lock(stored.mutex);
                std::ranges::copy(ids_, std::back_inserter(stored.ids));
                for (const Checkpoint& checkpoint : positions_) stored.positions[checkpoint.split] = checkpoint;
            }
            abort();
            vault_->on_step("committed");
        }
        Outcome resolve() override { return vault_->on_resolve(); }
        void abort() noexcept override {
            ids_.clear();
            positions_.clear();
        }

    private:
        Vault* vault_;
        SlotContext context_;
        Ids ids_;
        std::vector<Checkpoint> positions_;
    };

    std::shared_ptr<Stored> stored_;
};

/// Rejects each row whose id is a multiple of `divisor`.
inline OperatorFactory reject_every(std::int64_t divisor) {
    return stateless(filter([divisor](const Row& row) {
        if (id_of(row) % divisor == 0) throw BadValue("unlucky", "id");
        return true;
    }));
}

}  // namespace headrace::test
