// Arrow's IPC files and streams. They are here because they need the same library as Parquet.

#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/ipc/reader.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "formats/parquet/arrow_file.hpp"
#include "headrace/arrow.hpp"
#include "headrace/parquet.hpp"

namespace headrace {
namespace {

constexpr std::int64_t most_record_batch_bytes = std::int64_t{512} << 20;
constexpr std::string_view file_magic = "ARROW1";

/// Bounds what one record batch unpacks to. Batches may outlive their reader, so the pool itself keeps nothing, and the
/// count is that of the thread which reads.
class BoundedPool final : public arrow::ProxyMemoryPool {
public:
    BoundedPool() : ProxyMemoryPool(arrow::system_memory_pool()) {}

    static BoundedPool* instance() {
        static auto* const pool = new BoundedPool();
        return pool;
    }
    static std::int64_t& room() {
        thread_local std::int64_t bytes = 0;
        return bytes;
    }

    arrow::Status Allocate(std::int64_t size, std::int64_t alignment, std::uint8_t** out) override {
        if (size > room()) return arrow::Status::Invalid("a record batch unpacks to more than 512 MiB");
        room() -= size;
        return ProxyMemoryPool::Allocate(size, alignment, out);
    }
};

/// Arrow checks little of what it reads, and the batches' consumers trust their offsets.
class CheckedBatches final : public arrow::RecordBatchReader {
public:
    explicit CheckedBatches(std::shared_ptr<const ParquetInput> input) : input_(input) {
        arrow::ipc::IpcReadOptions options;
        options.memory_pool = BoundedPool::instance();
        options.use_threads = false;
        BoundedPool::room() = most_record_batch_bytes;
        std::string magic(std::min<std::uint64_t>(input->size, 6), '\0');
        input->read(0, magic);
        if (magic == file_magic) {
            file_ = checked(arrow::ipc::RecordBatchFileReader::Open(arrow_file_of(watched()), options));
        } else {
            bytes_ = arrow_file_of(std::move(input));
            stream_ = checked(arrow::ipc::RecordBatchStreamReader::Open(bytes_, options));
        }
    }

    [[nodiscard]] std::shared_ptr<arrow::Schema> schema() const override {
        return file_ ? file_->schema() : stream_->schema();
    }

    arrow::Status ReadNext(std::shared_ptr<arrow::RecordBatch>* batch) override {
        BoundedPool::room() = most_record_batch_bytes;
        batch->reset();
        if (stream_) {
            *batch = next_of_stream();
        } else if (next_ < file_->num_record_batches()) {
            *batch = checked(file_->ReadRecordBatch(next_++));
        } else {
            refuse_joined_files(*input_, footer_ - *read_until_, file_magic);
        }
        if (*batch) check((*batch)->ValidateFull());
        return {};
    }

    void check(const arrow::Status& status) const {
        if (status.ok()) return;
        const std::string& why = status.message();
        throw Error(ErrorCode::input,
                    fmt::format("{} cannot be read as Arrow: {}", input_->name, why.substr(0, why.find('\n'))));
    }

private:
    template <class T>
    T checked(arrow::Result<T> result) const {
        check(result.status());
        return std::move(result).ValueUnsafe();
    }

    /// The file, which notes how far its record batches reach. Arrow does not tell.
    std::shared_ptr<const ParquetInput> watched() {
        std::array<char, 4> length{};
        const std::uint64_t tail = length.size() + file_magic.size();
        if (input_->size >= tail) input_->read(input_->size - tail, length);
        footer_ = input_->size - std::min(input_->size, tail + std::bit_cast<std::uint32_t>(length));
        ParquetInput file = *input_;
        file.read = [input = input_, footer = footer_, until = read_until_](std::uint64_t at, std::span<char> into) {
            if (at + into.size() <= footer) *until = std::max<std::uint64_t>(*until, at + into.size());
            input->read(at, into);
        };
        return std::make_shared<const ParquetInput>(std::move(file));
    }

    std::shared_ptr<arrow::RecordBatch> next_of_stream() {
        if (has_ended_) return {};
        if (checked(bytes_->Tell()) == checked(bytes_->GetSize()))
            check(arrow::Status::Invalid(
                "it lacks the mark that ends a stream, so it is cut short or still being written"));
        std::shared_ptr<arrow::RecordBatch> batch = checked(stream_->Next());
        has_ended_ = !batch;
        if (has_ended_ && checked(bytes_->Tell()) < checked(bytes_->GetSize()))
            check(arrow::Status::Invalid("more follows the end of its stream"));
        return batch;
    }

    std::shared_ptr<const ParquetInput> input_;
    std::uint64_t footer_ = 0;  ///< Where that of a file starts.
    std::shared_ptr<std::uint64_t> read_until_ = std::make_shared<std::uint64_t>();
    bool has_ended_ = false;
    std::shared_ptr<arrow::io::RandomAccessFile> bytes_;  ///< Of a stream.
    std::shared_ptr<arrow::ipc::RecordBatchFileReader> file_;
    std::shared_ptr<arrow::RecordBatchReader> stream_;
    int next_ = 0;
};

class IpcFormat final : public Format {
public:
    [[nodiscard]] std::string name() const override { return "arrow"; }
    [[nodiscard]] bool needs_ranges() const override { return true; }

    [[nodiscard]] std::shared_ptr<Source> read(std::shared_ptr<const Input> input,
                                               const FormatContext& /*context*/) const override {
        ParquetInput file{.name = input->name(), .size = input->size().value()};
        file.read = [input, ranges = input->open_ranges()](std::uint64_t offset, std::span<char> into) {
            ranges(offset, into);
        };
        const auto batches = std::make_shared<CheckedBatches>(std::make_shared<const ParquetInput>(std::move(file)));
        ArrowArrayStream stream{};
        batches->check(arrow::ExportRecordBatchReader(batches, &stream));
        return read_arrow(stream, input->name());
    }
};

}  // namespace

std::shared_ptr<const Format> arrow_format() {
    return std::make_shared<IpcFormat>();
}

}  // namespace headrace
