#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/buffer.hpp"

namespace headrace {

/// How long a read may wait for a pipe.
struct Patience {
    std::stop_token stop{};
    std::optional<std::chrono::milliseconds> limit{};                 ///< For a pipe that has gone quiet.
    std::optional<std::chrono::steady_clock::time_point> deadline{};  ///< Even for one that keeps trickling.
};

class ByteStream {
public:
    ByteStream() = default;
    ByteStream(const ByteStream&) = delete;
    ByteStream& operator=(const ByteStream&) = delete;
    virtual ~ByteStream() = default;

    /// How many bytes it read: 0 at the end, and nothing if patience ran out first.
    [[nodiscard]] virtual std::optional<std::size_t> read(std::span<char> into, const Patience& patience) = 0;
};

/// Bytes that must outlive it.
class MemoryStream final : public ByteStream {
public:
    explicit MemoryStream(std::string_view bytes) : bytes_(bytes) {}

    [[nodiscard]] std::optional<std::size_t> read(std::span<char> into, const Patience& /*patience*/) override {
        const std::size_t count = bytes_.copy(into.data(), into.size());
        bytes_.remove_prefix(count);
        return count;
    }

private:
    std::string_view bytes_;
};

/// A stream that can be looked into, and given bytes back.
class Lookahead final : public ByteStream {
public:
    explicit Lookahead(std::unique_ptr<ByteStream> inner) : inner_(std::move(inner)) {}

    [[nodiscard]] std::optional<std::size_t> read(std::span<char> into, const Patience& patience) override;

    /// The bytes to come: at least `count`, unless the input or the patience ends. Padded as a Buffer is.
    std::string_view peek(std::size_t count, const Patience& patience);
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

/// Unpacks the stream if it starts as gzip or zstd does, and refuses other kinds of binary file by name.
[[nodiscard]] std::unique_ptr<ByteStream> unpacked(std::unique_ptr<ByteStream> stream, const std::string& name,
                                                   std::uint64_t max_expansion, const std::stop_token& stop);

[[nodiscard]] bool is_utf8_encoding(const std::string& encoding);
/// Throws unless the encoding is known.
void check_encoding(const std::string& encoding);
/// A byte that the encoding does not allow comes out as 0xFF, which fails just its own row.
[[nodiscard]] std::unique_ptr<ByteStream> as_utf8(std::unique_ptr<ByteStream> stream, const std::string& encoding);

}  // namespace headrace
