#include "formats/archives/archive_reader.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>
#include <locale.h>  // NOLINT(modernize-deprecated-headers): uselocale is POSIX

#include <algorithm>
#include <utility>

#include "base/strings.hpp"
#include "base/waiting.hpp"
#include "data/values/numbers.hpp"

namespace headrace {
namespace {

constexpr std::size_t archive_block = std::size_t{128} << 10;

/// libarchive gives names in the thread's locale, and none at all if that cannot spell them.
class Utf8Locale {
public:
    Utf8Locale() {
        static auto* const utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
        earlier_ = uselocale(utf8);
    }
    Utf8Locale(const Utf8Locale&) = delete;
    Utf8Locale& operator=(const Utf8Locale&) = delete;
    ~Utf8Locale() { uselocale(earlier_); }

private:
    locale_t earlier_;
};

/// libarchive reads only the last of several zip archives that were joined, as `cat` does. The directory of that one
/// then ends before the place where its own record stands.
void refuse_joined_zips(const Input& input) {
    constexpr std::string_view end_record = "PK\5\6";
    constexpr std::string_view long_end_record = "PK\6\6";
    constexpr std::size_t end_record_bytes = 22;
    constexpr std::size_t long_records_bytes = 56 + 20;
    constexpr std::size_t longest_comment = 65'535;
    const std::uint64_t size = input.size().value();
    std::string tail(std::min<std::uint64_t>(size, long_records_bytes + end_record_bytes + longest_comment), '\0');
    if (tail.size() < end_record_bytes) return;
    input.open_ranges()(size - tail.size(), tail);
    std::size_t at = tail.rfind(end_record, tail.size() - end_record_bytes);
    if (at == std::string::npos) return;
    const auto field = [&]<class Number>(Number, std::size_t offset) -> std::uint64_t {
        return load<Number>(tail.data() + at + offset);
    };
    std::uint64_t directory_end = field(std::uint32_t(), 12) + field(std::uint32_t(), 16);
    if (at >= long_records_bytes && tail.substr(at - long_records_bytes, 4) == long_end_record) {
        at -= long_records_bytes;
        directory_end = field(std::uint64_t(), 40) + field(std::uint64_t(), 48);
    }
    if (directory_end + end_record_bytes > size - tail.size() + at) return;
    throw Error(ErrorCode::input,
                input.name() + " has extra data before the archive, as if two archives had been joined",
                "Load the files that it was made from.");
}

class MemberStream final : public ByteStream {
public:
    explicit MemberStream(std::shared_ptr<ArchiveReader> reader) : reader_(std::move(reader)) {}

    std::optional<std::size_t> read(std::span<char> into, const ReadWait& wait) override {
        return reader_->read(into, wait.stop);
    }

private:
    std::shared_ptr<ArchiveReader> reader_;
};

}  // namespace

template <class Call>
std::int64_t ArchiveReader::from_library(void* self, Call call) noexcept {
    auto& reader = *static_cast<ArchiveReader*>(self);
    try {
        if (reader.stop_.stop_requested()) throw_cancelled();
        return call(reader);
    } catch (...) {
        reader.failure_ = std::current_exception();
        return ARCHIVE_FATAL;
    }
}

ArchiveReader::ArchiveReader(std::shared_ptr<const Input> input, Kind kind, std::stop_token stop)
    : input_(std::move(input)),
      kind_(kind),
      stop_(std::move(stop)),
      block_(archive_block),
      archive_(archive_read_new(), archive_read_free) {
    if (!archive_) throw std::bad_alloc();
    archive_read_set_callback_data(archive_.get(), this);
    archive_read_set_read_callback(archive_.get(), [](archive*, void* self, const void** bytes) -> la_ssize_t {
        return from_library(self, [&](ArchiveReader& reader) {
            if (!reader.stream_) reader.stream_ = reader.input_->open(static_cast<std::uint64_t>(reader.offset_));
            *bytes = reader.block_.data();
            const auto count =
                static_cast<std::int64_t>(reader.stream_->read(reader.block_, {.stop = reader.stop_}).value_or(0));
            reader.offset_ += count;
            reader.block_bytes_ = static_cast<std::size_t>(count);
            return count;
        });
    });
    if (kind_ == Kind::tar) {
        archive_read_support_format_tar(archive_.get());
    } else {
        refuse_joined_zips(*input_);
        // Only the directory at its end says which files a zip archive has, and that it is whole.
        archive_read_support_format_zip_seekable(archive_.get());
        archive_read_set_seek_callback(archive_.get(), [](archive*, void* self, la_int64_t by, int from) -> la_int64_t {
            return from_library(self, [&](ArchiveReader& reader) {
                const auto size = static_cast<std::int64_t>(reader.input_->size().value());
                const std::int64_t to = by + (from == SEEK_END ? size : (from == SEEK_CUR ? reader.offset_ : 0));
                if (std::exchange(reader.offset_, std::clamp<std::int64_t>(to, 0, size)) != to) reader.stream_.reset();
                return reader.offset_;
            });
        });
    }
    const Utf8Locale locale;
    if (archive_read_open1(archive_.get()) == ARCHIVE_OK) return;
    if (failure_) std::rethrow_exception(failure_);
    throw Error(ErrorCode::input, fmt::format("{} is not a whole {} archive: it is damaged, or ends too soon",
                                              input_->name(), kind_ == Kind::zip ? "zip" : "tar"));
}

ArchiveReader::~ArchiveReader() = default;

void ArchiveReader::check(std::int64_t status) const {
    if (failure_) std::rethrow_exception(failure_);
    if (status >= 0) return;
    const char* why = archive_error_string(archive_.get());
    throw Error(ErrorCode::input, fmt::format("{}: the archive is damaged: {}", input_->name(),
                                              printable(trim(why != nullptr ? why : "it ends too soon"), 300)));
}

/// libarchive takes a tar archive that is cut between two files for a whole one, and stops before the checksum of the
/// compression around it.
void ArchiveReader::check_end() {
    if (archive_filter_bytes(archive_.get(), 0) <= archive_read_header_position(archive_.get()))
        throw Error(ErrorCode::input, input_->name() + ": the archive is damaged: it ends too soon");
    const auto unused =
        std::min(static_cast<std::size_t>(offset_ - archive_filter_bytes(archive_.get(), 0)), block_bytes_);
    for (std::string_view rest(block_.data() + block_bytes_ - unused, unused);;) {
        if (rest.find_first_not_of('\0') != std::string_view::npos)
            throw Error(ErrorCode::input,
                        input_->name() + ": more follows the end of the archive, as if two had been joined");
        rest = {block_.data(), stream_->read(block_, {.stop = stop_}).value_or(0)};
        if (rest.empty()) return;
    }
}

std::optional<std::string> ArchiveReader::next(std::stop_token stop) {
    stop_ = std::move(stop);
    const Utf8Locale locale;
    while (true) {
        archive_entry* entry = nullptr;
        const int status = archive_read_next_header(archive_.get(), &entry);
        // A warning here is about a name or an attribute, and not about the content.
        check(status == ARCHIVE_WARN ? ARCHIVE_OK : status);
        if (status == ARCHIVE_EOF) break;
        const char* given = archive_entry_pathname(entry);
        std::string path = given != nullptr ? given : "unnamed";
        const bool is_link = archive_entry_hardlink(entry) != nullptr;
        if (is_link || archive_entry_is_encrypted(entry) != 0) {
            throw Error(ErrorCode::input,
                        fmt::format("{}/{} {}", input_->name(), printable(path, 1000),
                                    is_link ? "is a hard link to another file of the archive" : "has a password"),
                        "Unpack the archive, and load its folder.");
        }
        if (archive_entry_filetype(entry) == AE_IFREG) return path;
    }
    if (kind_ == Kind::tar) check_end();
    return std::nullopt;
}

std::size_t ArchiveReader::read(std::span<char> into, std::stop_token stop) {
    stop_ = std::move(stop);
    const la_ssize_t count = archive_read_data(archive_.get(), into.data(), into.size());
    check(count);
    return static_cast<std::size_t>(count);
}

std::unique_ptr<ByteStream> member_stream(std::shared_ptr<ArchiveReader> reader) {
    return std::make_unique<MemberStream>(std::move(reader));
}

}  // namespace headrace
