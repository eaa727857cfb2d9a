#include "formats/parquet/arrow_file.hpp"

#include <arrow/buffer.h>
#include <arrow/memory_pool.h>

#include <algorithm>

namespace headrace {
namespace {

class ArrowFile final : public arrow::io::RandomAccessFile {
public:
    explicit ArrowFile(std::shared_ptr<const ParquetInput> input) : input_(std::move(input)) {}

    arrow::Status Close() override { return {}; }
    [[nodiscard]] bool closed() const override { return false; }
    [[nodiscard]] arrow::Result<std::int64_t> Tell() const override { return position_; }
    arrow::Result<std::int64_t> GetSize() override { return static_cast<std::int64_t>(input_->size); }
    arrow::Status Seek(std::int64_t position) override {
        position_ = position;
        return {};
    }

    arrow::Result<std::int64_t> Read(std::int64_t wanted, void* out) override {
        const std::int64_t count = available(wanted);
        if (count > 0)
            input_->read(static_cast<std::uint64_t>(position_),
                         {static_cast<char*>(out), static_cast<std::size_t>(count)});
        position_ += count;
        return count;
    }

    arrow::Result<std::shared_ptr<arrow::Buffer>> Read(std::int64_t wanted) override {
        auto made = arrow::AllocateBuffer(available(wanted), arrow::system_memory_pool());
        ARROW_RETURN_NOT_OK(made.status());
        std::shared_ptr<arrow::Buffer> bytes = *std::move(made);
        ARROW_RETURN_NOT_OK(Read(bytes->size(), bytes->mutable_data()));
        return bytes;
    }

private:
    [[nodiscard]] std::int64_t available(std::int64_t wanted) const {
        const auto size = static_cast<std::int64_t>(input_->size);
        return position_ < 0 ? 0 : std::max<std::int64_t>(std::min(wanted, size - position_), 0);
    }

    std::shared_ptr<const ParquetInput> input_;
    std::int64_t position_ = 0;
};

}  // namespace

void refuse_joined_files(const ParquetInput& input, std::uint64_t unused_bytes, std::string_view magic) {
    // The first file has as many bytes as are unused, less any that the second does not use by itself.
    constexpr std::uint64_t most_unused_bytes = 1 << 20;
    constexpr std::uint64_t smallest_file = 32;
    if (unused_bytes < smallest_file) return;
    const std::uint64_t first = unused_bytes - std::min(unused_bytes, most_unused_bytes);
    std::string bytes(std::min(unused_bytes + magic.size(), input.size) - first, '\0');
    input.read(first, bytes);
    if (bytes.find(std::string(magic).append(magic)) == std::string::npos) return;
    throw Error(ErrorCode::input, input.name + " is several files that were joined, and only one of them could be read",
                "Load the files that it was made from.");
}

std::shared_ptr<arrow::io::RandomAccessFile> arrow_file_of(std::shared_ptr<const ParquetInput> input) {
    return std::make_shared<ArrowFile>(std::move(input));
}

}  // namespace headrace
