#include <fmt/format.h>
#include <zlib-ng.h>
#include <zstd.h>

#include <array>
#include <utility>

#include "headrace/error.hpp"
#include "io/byte_stream.hpp"

namespace headrace {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t packed_block = std::size_t{128} << 10;
constexpr std::uint64_t free_expansion = std::uint64_t{256} << 20;

/// What gzip and zstd have in common: members back to back, each of which must end properly.
class Unpacker : public ByteStream {
public:
    Unpacker(std::unique_ptr<ByteStream> packed, std::string name, std::uint64_t max_expansion)
        : packed_(std::move(packed)), name_(std::move(name)), max_expansion_(max_expansion) {}

    std::optional<std::size_t> read(std::span<char> into, const ReadWait& wait) final {
        while (true) {
            if (!waiting_.empty() || in_member_) {
                const std::size_t before = waiting_.size();
                const std::size_t made = unpack(waiting_, into);
                account(before - waiting_.size(), made);
                if (made > 0) return made;
                if (!waiting_.empty()) continue;
            }
            const std::optional<std::size_t> count = packed_->read({block_.room(packed_block), packed_block}, wait);
            if (count == 0 && in_member_) damaged("it ends too soon");
            if (!count || *count == 0) return count;
            waiting_ = {block_.data(), *count};
        }
    }

protected:
    /// Uses up some of `packed`, and returns how many bytes it made.
    virtual std::size_t unpack(std::string_view& packed, std::span<char> into) = 0;

    [[noreturn]] void damaged(std::string_view why) const {
        throw Error(ErrorCode::input, fmt::format("{}: the compressed data is damaged: {}", name_, why));
    }
    [[nodiscard]] bool in_member() const { return in_member_; }
    void set_in_member(bool inside) { in_member_ = inside; }

private:
    void account(std::size_t used, std::size_t made) {
        used_ += used;
        made_ += made;
        if (max_expansion_ == 0 || made_ <= free_expansion || made_ / max_expansion_ <= used_) return;
        throw Error(ErrorCode::input, fmt::format("{} unpacks to more than {} times its size", name_, max_expansion_),
                    "If it really is that repetitive, raise `max_expansion`.");
    }

    std::unique_ptr<ByteStream> packed_;
    std::string name_;
    std::uint64_t max_expansion_;
    Buffer block_;
    std::string_view waiting_;
    bool in_member_ = false;
    std::uint64_t used_ = 0;
    std::uint64_t made_ = 0;
};

class Gzip final : public Unpacker {
public:
    Gzip(std::unique_ptr<ByteStream> packed, std::string name, std::uint64_t max_expansion)
        : Unpacker(std::move(packed), std::move(name), max_expansion) {
        if (zng_inflateInit2(&stream_, MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
    }
    ~Gzip() override { zng_inflateEnd(&stream_); }

private:
    std::size_t unpack(std::string_view& packed, std::span<char> into) override {
        if (!in_member()) {
            // Archivers pad with zeros, and gzip itself lets that pass.
            packed.remove_prefix(std::min(packed.find_first_not_of('\0'), packed.size()));
            if (packed.empty()) return 0;
            zng_inflateReset(&stream_);
        }
        stream_.next_in = reinterpret_cast<const Bytef*>(packed.data());
        stream_.avail_in = static_cast<uInt>(packed.size());
        stream_.next_out = reinterpret_cast<Bytef*>(into.data());
        stream_.avail_out = static_cast<uInt>(into.size());
        const int status = zng_inflate(&stream_, Z_NO_FLUSH);
        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
            damaged(stream_.msg != nullptr ? stream_.msg : zng_zError(status));
        }
        set_in_member(status != Z_STREAM_END);
        packed.remove_prefix(packed.size() - stream_.avail_in);
        return into.size() - stream_.avail_out;
    }

    zng_stream stream_{};
};

class Zstd final : public Unpacker {
public:
    using Unpacker::Unpacker;

private:
    std::size_t unpack(std::string_view& packed, std::span<char> into) override {
        if (!context_) throw std::bad_alloc();
        ZSTD_inBuffer in{.src = packed.data(), .size = packed.size(), .pos = 0};
        ZSTD_outBuffer out{.dst = into.data(), .size = into.size(), .pos = 0};
        const std::size_t status = ZSTD_decompressStream(context_.get(), &out, &in);
        if (ZSTD_isError(status) != 0) damaged(ZSTD_getErrorName(status));
        set_in_member(status != 0);
        packed.remove_prefix(in.pos);
        return out.pos;
    }

    std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

}  // namespace

bool starts_as_gzip(std::string_view bytes) {
    return bytes.starts_with("\x1F\x8B");
}

bool starts_as_zstd(std::string_view bytes) {
    // pzstd starts with a frame to be skipped.
    return bytes.starts_with("\x28\xB5\x2F\xFD") || bytes.starts_with("\x50\x2A\x4D\x18");
}

std::unique_ptr<ByteStream> unpacked(std::unique_ptr<ByteStream> stream, const std::string& name,
                                     std::uint64_t max_expansion, const std::stop_token& stop) {
    auto ahead = std::make_unique<Lookahead>(std::move(stream));
    (void)ahead->peek(2, {.stop = stop});
    const std::string_view magic = ahead->peek(6, {.stop = stop, .limit = std::chrono::seconds(1)});
    if (starts_as_zstd(magic)) return std::make_unique<Zstd>(std::move(ahead), name, max_expansion);
    if (starts_as_gzip(magic)) return std::make_unique<Gzip>(std::move(ahead), name, max_expansion);

    struct Foreign {
        std::string_view magic, what, remedy;
    };
    constexpr std::string_view unpack = "Unpack it first, or pipe it in. Only gzip and zstd are unpacked on the way.";
    for (const Foreign& foreign : std::array<Foreign, 5>{{
             {"PK\x03\x04", "a zip archive or a spreadsheet", "Unpack it, or save the sheet as CSV."},
             {"\xD0\xCF\x11\xE0", "a spreadsheet", "Save the sheet as CSV."},
             {"\xFD\x37\x7A\x58\x5A\0"sv, "packed with xz", unpack},
             {"BZh91A", "packed with bzip2", unpack},
             {"PAR1\x15", "a Parquet file", "Save it as a file of its own, unpacked, and load that."},
         }}) {
        if (magic.starts_with(foreign.magic)) {
            throw Error(ErrorCode::input, fmt::format("{} is {}", name, foreign.what), std::string(foreign.remedy));
        }
    }
    return ahead;
}

}  // namespace headrace
