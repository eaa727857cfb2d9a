#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/buffer.hpp"
#include "headrace/input.hpp"

namespace headrace {

/// Bytes that must outlive it.
class MemoryStream final : public ByteStream {
public:
    explicit MemoryStream(std::string_view bytes) : bytes_(bytes) {}

    [[nodiscard]] std::optional<std::size_t> read(std::span<char> into, const ReadWait& /*wait*/) override {
        const std::size_t count = bytes_.copy(into.data(), into.size());
        bytes_.remove_prefix(count);
        return count;
    }

private:
    std::string_view bytes_;
};

/// Adds what it reads to a total, which must outlive it.
class CountingStream final : public ByteStream {
public:
    CountingStream(std::unique_ptr<ByteStream> inner, std::uint64_t& total)
        : inner_(std::move(inner)), total_(&total) {}

    std::optional<std::size_t> read(std::span<char> into, const ReadWait& wait) override {
        const std::optional<std::size_t> count = inner_->read(into, wait);
        *total_ += count.value_or(0);
        return count;
    }

private:
    std::unique_ptr<ByteStream> inner_;
    std::uint64_t* total_;
};

/// A stream that can be looked into, and given bytes back.
class Lookahead final : public ByteStream {
public:
    explicit Lookahead(std::unique_ptr<ByteStream> inner) : inner_(std::move(inner)) {}

    [[nodiscard]] std::optional<std::size_t> read(std::span<char> into, const ReadWait& wait) override;

    /// The bytes to come: at least `count`, unless the input or the wait ends. Padded as a Buffer is.
    std::string_view peek(std::size_t count, const ReadWait& wait);
    /// Whether what has been peeked at is all that is left.
    [[nodiscard]] bool sees_end() const { return ended_; }
    void skip(std::size_t count) { used_ += count; }
    void give_back(std::string_view bytes);

private:
    std::unique_ptr<ByteStream> inner_;
    Buffer ahead_;
    std::size_t used_ = 0;
    bool ended_ = false;
};

[[nodiscard]] bool starts_as_gzip(std::string_view bytes);
[[nodiscard]] bool starts_as_zstd(std::string_view bytes);

/// Whether they start as gzip, zstd, xz or bzip2 do.
[[nodiscard]] bool starts_as_packed(std::string_view bytes);

/// Throws if so few bytes, `used`, should not unpack to so many, `made`.
void check_expansion(const std::string& name, std::uint64_t used, std::uint64_t made, std::uint64_t max_expansion);

/// Unpacks the stream if it is packed.
[[nodiscard]] std::unique_ptr<ByteStream> unpacked(std::unique_ptr<ByteStream> stream, const std::string& name,
                                                   std::uint64_t max_expansion, const std::stop_token& stop);
/// The same, where only text will do. It refuses the kinds of binary file that it knows, by name.
[[nodiscard]] std::unique_ptr<ByteStream> unpacked_text(std::unique_ptr<ByteStream> stream, const std::string& name,
                                                        std::uint64_t max_expansion, const std::stop_token& stop);

/// The encoding that a byte order mark declares, or nothing.
[[nodiscard]] std::string declared_encoding(Lookahead& input, const std::stop_token& stop);
[[nodiscard]] bool is_utf8_encoding(const std::string& encoding);
/// Throws unless the encoding is known.
void check_encoding(const std::string& encoding);
/// A byte that the encoding does not allow comes out as 0xFF, which fails just its own row.
[[nodiscard]] std::unique_ptr<ByteStream> as_utf8(std::unique_ptr<ByteStream> stream, const std::string& encoding);

}  // namespace headrace
