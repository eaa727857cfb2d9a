#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

namespace headrace {

/// Growable bytes that are not zeroed. `padding` more than was asked for may always be read and written, so that
/// hot loops can move whole words.
class Buffer {
public:
    static constexpr std::size_t padding = 128;

    Buffer() = default;
    Buffer(Buffer&& other) noexcept { *this = std::move(other); }
    Buffer& operator=(Buffer&& other) noexcept {
        std::swap(data_, other.data_);
        std::swap(size_, other.size_);
        std::swap(capacity_, other.capacity_);
        return *this;
    }
    ~Buffer();

    [[nodiscard]] char* data() const { return data_; }
    template <class T>
    [[nodiscard]] T* as() const {
        return reinterpret_cast<T*>(data_);
    }
    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] std::size_t capacity() const { return capacity_; }
    [[nodiscard]] std::string_view view() const { return {data_, size_}; }

    /// Makes room for `count` more bytes, and returns where they go. resize() or advance_to() then claims them.
    char* room(std::size_t count) {
        if (data_ == nullptr || size_ + count > capacity_) grow(size_ + count);
        return data_ + size_;
    }
    void advance_to(const char* end) { size_ = static_cast<std::size_t>(end - data_); }
    void resize(std::size_t size) {
        if (data_ == nullptr || size > capacity_) grow(size);
        size_ = size;
    }
    void append(std::string_view bytes) {
        if (bytes.empty()) return;
        std::memcpy(room(bytes.size()), bytes.data(), bytes.size());
        size_ += bytes.size();
    }
    template <class T>
    void push(T value) {
        std::memcpy(room(sizeof value), &value, sizeof value);
        size_ += sizeof value;
    }

private:
    void grow(std::size_t needed);

    char* data_ = nullptr;
    std::size_t size_ = 0;
    std::size_t capacity_ = 0;
};

/// Hands out buffers that come back when their last holder lets go. The allocator would return blocks of this
/// size to the kernel, and every batch would pay for fresh pages. Any thread may use it.
class BufferPool {
public:
    [[nodiscard]] std::shared_ptr<Buffer> take() const;

private:
    struct Shelf {
        std::mutex mutex;
        std::vector<std::unique_ptr<Buffer>> buffers;
        std::size_t bytes = 0;
        std::size_t made = 0;  ///< Those that are lent, too.
    };
    std::shared_ptr<Shelf> shelf_ = std::make_shared<Shelf>();
};

}  // namespace headrace
