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

std::shared_ptr<arrow::io::RandomAccessFile> arrow_file_of(std::shared_ptr<const ParquetInput> input) {
    return std::make_shared<ArrowFile>(std::move(input));
}

}  // namespace headrace
