#include <iconv.h>

#include <cerrno>
#include <map>

#include "base/strings.hpp"
#include "headrace/error.hpp"
#include "io/byte_stream.hpp"

namespace headrace {
namespace {

constexpr std::size_t block_bytes = std::size_t{64} << 10;

/// PostgreSQL's name for an encoding, as iconv spells it.
std::string iconv_name(const std::string& encoding) {
    static const std::map<std::string, std::string> names{{"", "UTF-8"},
                                                          {"utf8", "UTF-8"},
                                                          {"unicode", "UTF-8"},
                                                          {"sqlascii", "UTF-8"},
                                                          {"latin7", "ISO-8859-13"},
                                                          {"latin8", "ISO-8859-14"},
                                                          {"latin9", "ISO-8859-15"},
                                                          {"latin10", "ISO-8859-16"},
                                                          {"koi8r", "KOI8-R"},
                                                          {"koi8", "KOI8-R"},
                                                          {"koi8u", "KOI8-U"},
                                                          {"sjis", "CP932"},
                                                          {"uhc", "CP949"},
                                                          {"eucjp", "EUC-JP"},
                                                          {"euckr", "EUC-KR"},
                                                          {"euccn", "EUC-CN"},
                                                          {"euctw", "EUC-TW"},
                                                          {"utf16", "UTF-16"},
                                                          {"utf16le", "UTF-16LE"},
                                                          {"utf16be", "UTF-16BE"},
                                                          {"eucjis2004", "EUC-JISX0213"},
                                                          {"shiftjis2004", "SHIFT_JISX0213"}};
    std::string key = ascii_lower(encoding);
    std::erase_if(key, [](char c) { return c == '-' || c == '_'; });
    if (const auto known = names.find(key); known != names.end()) return known->second;
    if (key.starts_with("iso8859")) return "ISO-8859-" + key.substr(7);
    if (key.size() > 3 && key.starts_with("win") && is_digit(key[3])) return "CP" + key.substr(3);
    return encoding;
}

using Converter = std::unique_ptr<void, decltype(&iconv_close)>;

Converter open_converter(const std::string& encoding) {
    iconv_t converter = iconv_open("UTF-8", iconv_name(encoding).c_str());
    if (reinterpret_cast<std::intptr_t>(converter) == -1) {
        throw Error(ErrorCode::usage, "there is no encoding " + in_quotes(encoding),
                    "Give `encoding` a name such as LATIN1, WIN1252, SJIS or UTF-16.");
    }
    return {converter, iconv_close};
}

/// Converts a stream to UTF-8 block by block. A character that a block cuts in two waits for the next.
class Transcoder final : public ByteStream {
public:
    Transcoder(std::unique_ptr<ByteStream> inner, const std::string& encoding)
        : inner_(std::move(inner)),
          converter_(open_converter(encoding)),
          unit_(iconv_name(encoding).starts_with("UTF-16") ? 2 : (iconv_name(encoding).starts_with("UTF-32") ? 4 : 1)) {
    }

    std::optional<std::size_t> read(std::span<char> into, const ReadWait& wait) override {
        while (used_ == converted_.size()) {
            if (ended_) return 0;
            const std::optional<std::size_t> count = inner_->read({raw_.room(block_bytes), block_bytes}, wait);
            if (!count) return count;
            ended_ = *count == 0;
            raw_.resize(raw_.size() + *count);
            convert();
        }
        const std::size_t count = converted_.view().copy(into.data(), into.size(), used_);
        used_ += count;
        return count;
    }

private:
    void convert() {
        converted_.resize(used_ = 0);
        char* in = raw_.data();
        std::size_t in_left = raw_.size();
        std::size_t out_left = (4 * in_left) + 16;
        char* out = converted_.room(out_left);
        while (iconv(converter_.get(), &in, &in_left, &out, &out_left) == static_cast<std::size_t>(-1)) {
            if (errno == EINVAL && !ended_) break;  // The rest of this character is in the next block.
            const std::size_t bad = std::min(unit_, in_left);
            in += bad;
            in_left -= bad;
            *out++ = '\xFF';
            --out_left;
        }
        if (ended_) iconv(converter_.get(), nullptr, nullptr, &out, &out_left);
        converted_.advance_to(out);
        std::memmove(raw_.data(), in, in_left);
        raw_.resize(in_left);
    }

    std::unique_ptr<ByteStream> inner_;
    Converter converter_;
    std::size_t unit_;
    Buffer raw_;
    Buffer converted_;
    std::size_t used_ = 0;
    bool ended_ = false;
};

}  // namespace

std::string declared_encoding(Lookahead& input, const std::stop_token& stop) {
    using namespace std::string_view_literals;
    const std::string_view first = input.peek(1, {.stop = stop});
    if (first.empty() || "\xEF\xFE\xFF\0"sv.find(first[0]) == std::string_view::npos) return {};
    const std::string_view start = input.peek(4, {.stop = stop});
    if (start.starts_with("\xFF\xFE\0\0"sv) || start.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32";
    if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF")) return "UTF-16";
    return start.starts_with("\xEF\xBB\xBF") ? "UTF-8" : "";
}

bool is_utf8_encoding(const std::string& encoding) {
    return iconv_name(encoding) == "UTF-8";
}

void check_encoding(const std::string& encoding) {
    if (!is_utf8_encoding(encoding)) open_converter(encoding);
}

std::unique_ptr<ByteStream> as_utf8(std::unique_ptr<ByteStream> stream, const std::string& encoding) {
    return std::make_unique<Transcoder>(std::move(stream), encoding);
}

}  // namespace headrace
