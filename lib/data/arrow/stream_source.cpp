#include <fmt/format.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/require.hpp"
#include "data/arrow/extensions.hpp"
#include "data/arrow/pandas_index.hpp"
#include "data/arrow/slice.hpp"
#include "data/batch/cells.hpp"
#include "headrace/arrow.hpp"

namespace headrace {
namespace interchange {
namespace {

constexpr std::size_t batch_bytes = std::size_t{512} << 10;
constexpr std::size_t most_batch_rows = 8192;
constexpr std::size_t sample_rows = 64;

/// Reads an Arrow stream, which only one thread may touch, and leaves the conversion of its arrays to the lanes.
class StreamSource final : public Source {
public:
    using Open = std::function<void(ArrowArrayStream&)>;

    StreamSource(const Open& open, bool replayable, std::string name)
        : reopen_(replayable ? open : Open()), name_(std::move(name)) {
        start(open);
    }

    [[nodiscard]] std::string name() const override { return name_; }
    [[nodiscard]] Schema schema() const override { return index_ ? index_->added_to(schema_) : schema_; }

    SourceInfo open(const SourceContext& context) override {
        if (reopen_ && (next_line_ > 1 || !stream_)) start(reopen_);
        if (index_ && !context.guess_kind && !context.expected.empty() && !context.expected.find(index_->name))
            index_.reset();
        if (!reopen_) return {};
        // These rows are at hand, so looking ahead does not wait.
        const bool small = !refill() || (rest_.size <= batch_rows_ && !read_ahead());
        return {.replayable = true, .max_splits = small ? 1U : 0U, .repeats_chunks = true};
    }

    Split next_split(std::stop_token /*stop*/) override {
        const bool more = refill();
        if (index_) check_index_size();
        if (!more) return {};
        Slice rows = rest_;
        rows.size = std::min(rest_.size, batch_rows_);
        rest_.first += rows.size;
        rest_.size -= rows.size;
        const std::uint64_t line = std::exchange(next_line_, next_line_ + rows.size);
        return split_of([rows = std::move(rows), keep = types_, name = name_, line, index = index_] {
            const Batch batch = import_rows(rows).with_provenance({.input = name, .first_line = line});
            return index ? index->added_to(batch, line - 1) : batch;
        });
    }

    void close() noexcept override {
        rest_ = {};
        ahead_.reset();
        stream_.reset();
    }

private:
    void check(int status) const {
        if (status == 0) return;
        const char* why = stream_->get_last_error(stream_.get());
        throw Error(ErrorCode::input, fmt::format("{} cannot be read: {}", name_,
                                                  why != nullptr ? why : std::generic_category().message(status)));
    }

    void start(const Open& open) {
        close();
        next_line_ = 1;
        ArrowArrayStream stream{};
        open(stream);
        require(stream.release != nullptr, "the Arrow stream has been read already");
        stream_ = take_over(stream);
        ArrowSchema types{};
        check(stream_->get_schema(stream_.get(), &types));
        types_ = take_over(types);
        schema_ = from_arrow(*types_);
        index_ = RangeIndex::from_metadata(metadata_value(*types_, "pandas"), schema_);
    }

    /// Looks one record batch ahead, so that a table in one piece is refused before any of its rows is sent.
    void check_index_size() {
        const std::uint64_t seen = next_line_ - 1 + rest_.size;
        if (read_ahead() ? seen >= index_->size : seen > 0 && seen != index_->size) index_->refuse_other_size(name_);
    }

    /// Whether there is another record batch with rows.
    bool read_ahead() {
        while (stream_ && (!ahead_ || ahead_->length == 0)) {
            ArrowArray array{};
            check(stream_->get_next(stream_.get(), &array));
            if (array.release == nullptr) {
                stream_.reset();
            } else {
                ahead_ = take_over(array);
            }
        }
        return ahead_ && ahead_->length > 0;
    }

    /// Whether there are more rows.
    bool refill() {
        if (rest_.size > 0) return true;
        if (!read_ahead()) return false;
        if (schema_.empty()) throw Error(ErrorCode::input, name_ + " has rows, but no columns");
        const std::shared_ptr<ArrowArray> array = std::exchange(ahead_, nullptr);
        rest_ = {types_.get(), array.get(), static_cast<std::size_t>(array->offset),
                 static_cast<std::size_t>(array->length), array};
        batch_rows_ = rest_.size;
        if (rest_.size <= sample_rows) return true;
        Slice sample = rest_;
        sample.size = sample_rows;
        batch_rows_ = std::clamp<std::size_t>(batch_bytes * sample_rows / approximate_bytes(import_rows(sample)), 1,
                                              most_batch_rows);
        return true;
    }

    Open reopen_;
    std::string name_;
    Schema schema_;  ///< Without the index.
    std::optional<RangeIndex> index_;
    std::shared_ptr<ArrowArrayStream> stream_;
    std::shared_ptr<ArrowSchema> types_;
    std::shared_ptr<ArrowArray> ahead_;
    Slice rest_{};  ///< Of the current record batch.
    std::size_t batch_rows_ = 0;
    std::uint64_t next_line_ = 1;
};

}  // namespace
}  // namespace interchange

std::shared_ptr<Source> read_arrow(ArrowArrayStream& stream, std::string name) {
    const auto move_out = [&](ArrowArrayStream& out) { out = std::exchange(stream, {}); };
    return repeatable(std::make_shared<interchange::StreamSource>(move_out, false, std::move(name)));
}

std::shared_ptr<Source> read_arrow(std::function<void(ArrowArrayStream&)> open, std::string name) {
    require(static_cast<bool>(open), "read_arrow() needs a function");
    return repeatable(std::make_shared<interchange::StreamSource>(open, true, std::move(name)));
}

}  // namespace headrace
