#include "io/remote/ranged_input.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <future>

#include "base/buffer.hpp"
#include "base/strings.hpp"
#include "base/waiting.hpp"
#include "headrace/backoff.hpp"

namespace headrace {
namespace {

constexpr unsigned most_request_failures = 6;
constexpr std::uint64_t whole_input_bytes = std::uint64_t{1} << 20;
/// A reader may only want to see what kind of input it is.
constexpr std::uint64_t first_range_bytes = std::uint64_t{32} << 10;
constexpr std::uint64_t largest_range_bytes = std::uint64_t{2} << 20;
constexpr std::size_t most_ranges_ahead = 16;

class ReadAhead final : public ByteStream {
public:
    ReadAhead(std::shared_ptr<const RangedInput> input, std::uint64_t offset)
        : input_(std::move(input)),
          size_(input_->size().value_or(0)),
          asked_(std::min(offset, size_)),
          range_bytes_(size_ <= whole_input_bytes ? size_ : first_range_bytes) {}
    ~ReadAhead() override { abandoned_.request_stop(); }

    std::optional<std::size_t> read(std::span<char> into, const ReadWait& wait) override {
        if (rest_.empty() && !take_next(wait.stop)) return 0;
        const std::size_t count = rest_.copy(into.data(), into.size());
        rest_.remove_prefix(count);
        return count;
    }

private:
    /// The ranges grow as the reader goes on. More are asked for at once only while it has to wait for them, since
    /// ranges that lie ready cost memory and gain nothing.
    bool take_next(const std::stop_token& stop) {
        current_.reset();
        if (ahead_.empty() || ahead_.front().wait_for(std::chrono::seconds(0)) != std::future_status::ready)
            window_ = std::min(window_ + 1, most_ranges_ahead);
        while (ahead_.size() < window_ && asked_ < size_) {
            const auto count = static_cast<std::size_t>(std::min(range_bytes_, size_ - asked_));
            ahead_.push_back(std::async(std::launch::async, [this, count, offset = asked_] {
                std::shared_ptr<Buffer> range = buffers_.take();
                range->resize(count);
                input_->fetch(offset, {range->data(), count}, abandoned_.get_token());
                return range;
            }));
            asked_ += count;
            range_bytes_ = std::clamp(2 * range_bytes_, whole_input_bytes, largest_range_bytes);
        }
        if (ahead_.empty()) return false;
        while (ahead_.front().wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
            if (stop.stop_requested()) throw_cancelled();
        }
        std::future<std::shared_ptr<Buffer>> next = std::move(ahead_.front());
        ahead_.pop_front();
        current_ = next.get();
        rest_ = current_->view();
        return true;
    }

    std::shared_ptr<const RangedInput> input_;
    std::uint64_t size_;
    std::uint64_t asked_;
    std::uint64_t range_bytes_;
    std::size_t window_ = 0;
    std::stop_source abandoned_;
    BufferPool buffers_;
    std::shared_ptr<Buffer> current_;
    std::string_view rest_;
    std::deque<std::future<std::shared_ptr<Buffer>>> ahead_;  ///< It is last, since its threads use the others.
};

}  // namespace

void with_retries(const std::string& name, const std::stop_token& stop,
                  const std::function<void(unsigned& failures)>& request) {
    const Backoff backoff{.first = std::chrono::milliseconds(100), .longest = std::chrono::seconds(4)};
    for (unsigned failures = 0;;) {
        try {
            return request(failures);
        } catch (const RequestFailed& failure) {
            if (++failures > most_request_failures)
                throw Error(ErrorCode::input,
                            fmt::format("{} cannot be read: {}", name, printable(failure.what(), 500)));
        }
        if (!backoff.wait(failures, stop)) throw_cancelled();
    }
}

std::unique_ptr<ByteStream> RangedInput::open(std::uint64_t offset) const {
    return std::make_unique<ReadAhead>(shared_from_this(), offset);
}

RangeReader RangedInput::open_ranges() const {
    return [this](std::uint64_t offset, std::span<char> into) {
        if (!into.empty()) fetch(offset, into, {});
    };
}

}  // namespace headrace
