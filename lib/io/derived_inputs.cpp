#include "io/derived_inputs.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/buffer.hpp"
#include "base/spill_file.hpp"
#include "headrace/error.hpp"

namespace headrace {
namespace {

constexpr std::size_t saved_block = std::size_t{256} << 10;

class NamedInput : public Input {
public:
    NamedInput(std::string path, std::string name) : path_(std::move(path)), name_(std::move(name)) {}

    [[nodiscard]] std::string path() const final { return path_; }
    [[nodiscard]] std::string name() const final { return name_; }

private:
    std::string path_;
    std::string name_;
};

/// Passes every call on to another input.
class ForwardedInput : public Input {
public:
    explicit ForwardedInput(std::shared_ptr<const Input> inner) : inner_(std::move(inner)) {}

    [[nodiscard]] std::string path() const final { return inner_->path(); }
    [[nodiscard]] std::string name() const final { return inner_->name(); }
    [[nodiscard]] std::optional<std::uint64_t> size() const final { return inner_->size(); }
    [[nodiscard]] std::string version() const final { return inner_->version(); }
    [[nodiscard]] bool is_remote() const final { return inner_->is_remote(); }
    [[nodiscard]] RangeReader open_ranges() const final { return inner_->open_ranges(); }
    [[nodiscard]] std::unique_ptr<ByteStream> open(std::uint64_t offset) const override { return inner_->open(offset); }

private:
    std::shared_ptr<const Input> inner_;
};

/// A stream for whichever thread takes it first.
class SpareStream {
public:
    explicit SpareStream(std::unique_ptr<ByteStream> stream) : stream_(std::move(stream)) {}

    [[nodiscard]] std::unique_ptr<ByteStream> take() const {
        const std::scoped_lock lock(mutex_);
        return std::move(stream_);
    }

private:
    mutable std::mutex mutex_;
    mutable std::unique_ptr<ByteStream> stream_;
};

class StreamInput final : public NamedInput {
public:
    StreamInput(std::string path, std::string name, std::unique_ptr<ByteStream> bytes)
        : NamedInput(std::move(path), std::move(name)), bytes_(std::move(bytes)) {}

    [[nodiscard]] std::optional<std::uint64_t> size() const override { return std::nullopt; }
    [[nodiscard]] std::unique_ptr<ByteStream> open(std::uint64_t offset) const override {
        std::unique_ptr<ByteStream> bytes = offset == 0 ? bytes_.take() : nullptr;
        if (!bytes) throw Error(ErrorCode::input, name() + " can be read only once, from its start");
        return bytes;
    }

private:
    SpareStream bytes_;
};

class OpenedInput final : public ForwardedInput {
public:
    OpenedInput(std::shared_ptr<const Input> input, std::unique_ptr<ByteStream> opened)
        : ForwardedInput(std::move(input)), opened_(std::move(opened)) {}

    [[nodiscard]] std::unique_ptr<ByteStream> open(std::uint64_t offset) const override {
        std::unique_ptr<ByteStream> bytes = offset == 0 ? opened_.take() : nullptr;
        return bytes ? std::move(bytes) : ForwardedInput::open(offset);
    }

private:
    SpareStream opened_;
};

class CountedInput final : public ForwardedInput {
public:
    using Total = std::shared_ptr<std::atomic<std::uint64_t>>;

    CountedInput(std::shared_ptr<const Input> input, Total total)
        : ForwardedInput(std::move(input)), total_(std::move(total)) {}

    [[nodiscard]] std::unique_ptr<ByteStream> open(std::uint64_t offset) const override {
        return std::make_unique<Stream>(ForwardedInput::open(offset), total_);
    }

private:
    class Stream final : public ByteStream {
    public:
        Stream(std::unique_ptr<ByteStream> inner, Total total) : inner_(std::move(inner)), total_(std::move(total)) {}

        std::optional<std::size_t> read(std::span<char> into, const ReadWait& wait) override {
            const std::optional<std::size_t> count = inner_->read(into, wait);
            *total_ += count.value_or(0);
            return count;
        }

    private:
        std::unique_ptr<ByteStream> inner_;
        Total total_;
    };

    Total total_;
};

class SavedInput final : public NamedInput {
public:
    SavedInput(const Input& input, const std::stop_token& stop) : NamedInput(input.path(), input.name()) {
        const std::unique_ptr<ByteStream> bytes = input.open(0);
        Buffer block;
        const std::span<char> room(block.room(saved_block), saved_block);
        while (const std::size_t count = bytes->read(room, {.stop = stop}).value_or(0))
            file_->append({block.data(), count});
    }

    [[nodiscard]] std::optional<std::uint64_t> size() const override { return file_->size(); }
    [[nodiscard]] std::unique_ptr<ByteStream> open(std::uint64_t offset) const override {
        return std::make_unique<Stream>(file_, std::min(offset, file_->size()));
    }

private:
    class Stream final : public ByteStream {
    public:
        Stream(std::shared_ptr<const SpillFile> file, std::uint64_t offset) : file_(std::move(file)), offset_(offset) {}

        std::optional<std::size_t> read(std::span<char> into, const ReadWait& /*wait*/) override {
            const auto count = static_cast<std::size_t>(std::min<std::uint64_t>(into.size(), file_->size() - offset_));
            return file_->read(std::exchange(offset_, offset_ + count), count).copy(into.data(), count);
        }

    private:
        std::shared_ptr<const SpillFile> file_;
        std::uint64_t offset_;
    };

    std::shared_ptr<SpillFile> file_ = std::make_shared<SpillFile>();
};

}  // namespace

std::shared_ptr<const Input> stream_input(std::string path, std::string name, std::unique_ptr<ByteStream> bytes) {
    return std::make_shared<StreamInput>(std::move(path), std::move(name), std::move(bytes));
}

std::shared_ptr<const Input> opened_input(std::shared_ptr<const Input> input, std::unique_ptr<ByteStream> opened) {
    return std::make_shared<OpenedInput>(std::move(input), std::move(opened));
}

std::shared_ptr<const Input> counted_input(std::shared_ptr<const Input> input,
                                           std::shared_ptr<std::atomic<std::uint64_t>> total) {
    return std::make_shared<CountedInput>(std::move(input), std::move(total));
}

std::shared_ptr<const Input> saved_input(const Input& input, const std::stop_token& stop) {
    return std::make_shared<SavedInput>(input, stop);
}

}  // namespace headrace
