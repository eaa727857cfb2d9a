#include "base/buffer.hpp"

#include <algorithm>
#include <cstdlib>
#include <new>

namespace headrace {
namespace {

constexpr std::size_t largest_kept = std::size_t{4} << 20;
/// A wide table takes one for each column of each batch on its way.
constexpr std::size_t most_bytes_kept = std::size_t{32} << 20;

}  // namespace

Buffer::~Buffer() {
    std::free(data_);
}

void Buffer::grow(std::size_t needed) {
    const std::size_t capacity = std::max(needed, capacity_ + (capacity_ / 2));
    // realloc moves a large block by remapping it, so a long row is never held twice.
    void* grown = std::realloc(data_, capacity + padding);
    if (grown == nullptr) throw std::bad_alloc();
    data_ = static_cast<char*>(grown);
    capacity_ = capacity;
}

std::shared_ptr<Buffer> BufferPool::take() const {
    std::unique_ptr<Buffer> buffer;
    {
        const std::scoped_lock lock(shelf_->mutex);
        if (!shelf_->buffers.empty()) {
            buffer = std::move(shelf_->buffers.back());
            shelf_->buffers.pop_back();
            shelf_->bytes -= buffer->capacity();
        } else if (shelf_->buffers.capacity() < ++shelf_->made) {
            // So that giving one back cannot throw.
            shelf_->buffers.reserve(2 * shelf_->made);
        }
    }
    if (!buffer) buffer = std::make_unique<Buffer>();
    buffer->resize(0);
    return {buffer.release(), [shelf = shelf_](Buffer* used) {
                std::unique_ptr<Buffer> back(used);
                const std::scoped_lock lock(shelf->mutex);
                if (back->capacity() <= largest_kept && shelf->bytes < most_bytes_kept) {
                    shelf->bytes += back->capacity();
                    shelf->buffers.push_back(std::move(back));
                } else {
                    --shelf->made;
                }
            }};
}

}  // namespace headrace
