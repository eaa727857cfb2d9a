#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <headrace/source.hpp>

#include <headrace/kafka/reader.hpp>
#include "kafka/running/batch_sizer.hpp"
#include "kafka/running/parent_waits.hpp"
#include "kafka/running/uncommitted_messages.hpp"
#include "kafka/store/offset_store.hpp"

namespace kafka {

/// Hands a graph the messages of some partitions, and says when to commit. It ends when it is to drain, when the
/// reader has halted, and when a search is over. One lane calls it, and the parts do their own locking.
class TopicSource final : public headrace::Source {
public:
    /// They outlive it.
    struct Parts {
        MessageReader* reader;
        ParentWaits* waits;  ///< Null unless the reader merges.
        OffsetStore* offsets;
        UncommittedMessages* uncommitted;
        BatchSizer* sizer;
        const Settings* settings;
        std::stop_token drain;
        std::atomic<std::chrono::steady_clock::time_point>* last_read;
        std::function<void()> on_commit;
    };

    explicit TopicSource(Parts parts) : parts_(std::move(parts)), searching_(parts_.sizer->is_searching()) {}

    [[nodiscard]] std::string name() const override { return "topic"; }
    [[nodiscard]] headrace::Schema schema() const override { return MessageRun::schema(); }
    headrace::SourceInfo open(const headrace::SourceContext& /*context*/) override { return {.max_splits = 1}; }
    [[nodiscard]] std::optional<headrace::Chunk> next(std::stop_token stop) override;

private:
    [[nodiscard]] std::size_t stride() const;
    void read();
    [[nodiscard]] bool is_time_to_commit() const;
    [[nodiscard]] headrace::Chunk chunk_of(const UncommittedMessages::Piece& piece);
    [[nodiscard]] headrace::Chunk with_commit(headrace::Chunk chunk);

    Parts parts_;
    bool searching_;
    std::chrono::steady_clock::time_point last_handed_;
    /// Since it last asked for a commit.
    struct Open {
        std::size_t pieces = 0;
        std::size_t messages = 0;
        std::size_t bytes = 0;
    } open_;
    std::optional<std::size_t> on_trial_;
};

}  // namespace kafka
