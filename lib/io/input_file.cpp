#include "io/input_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <future>
#include <system_error>

#include "base/hash.hpp"
#include "base/strings.hpp"
#include "base/waiting.hpp"

namespace headrace {
namespace {

constexpr int poll_milliseconds = 50;
constexpr int pipe_bytes = 1 << 20;
constexpr std::uint64_t fingerprint_threads = 4;
constexpr std::size_t fingerprint_block = std::size_t{256} << 10;

[[noreturn]] void cannot_read(const std::string& name, int error) {
    throw Error(ErrorCode::input, fmt::format("{} cannot be read: {}", name, std::generic_category().message(error)));
}

FileVersion version_of(const struct stat& status) {
    constexpr std::int64_t nanoseconds = 1'000'000'000;
    return {.inode = status.st_ino,
            .size = status.st_size,
            .written = (status.st_mtim.tv_sec * nanoseconds) + status.st_mtim.tv_nsec};
}

[[noreturn]] void refuse_changed_file(const std::string& name) {
    throw Error(ErrorCode::input, name + " has changed while it was being loaded",
                "Load it once its writer has finished. To load a file that grows, pipe it in.");
}

class FileStream final : public ByteStream {
public:
    /// Without an `offset`, the descriptor is a pipe or a terminal.
    FileStream(int descriptor, std::string name, std::optional<std::uint64_t> offset, FileVersion version,
               std::uint64_t& bytes_read)
        : descriptor_(descriptor),
          name_(std::move(name)),
          offset_(offset),
          version_(version),
          bytes_read_(&bytes_read) {
        if (descriptor_ < 0) cannot_read(name_, errno);
        if (offset_) {
            posix_fadvise(descriptor_, 0, 0, POSIX_FADV_SEQUENTIAL);
        } else {
            fcntl(descriptor_, F_SETPIPE_SZ, pipe_bytes);
        }
    }
    ~FileStream() override { close(descriptor_); }

    std::optional<std::size_t> read(std::span<char> into, const Patience& patience) override {
        while (true) {
            if (patience.stop.stop_requested()) throw_cancelled();
            if (!offset_ && !wait(patience)) return std::nullopt;
            const ssize_t count = offset_ ? pread(descriptor_, into.data(), into.size(), static_cast<off_t>(*offset_))
                                          : ::read(descriptor_, into.data(), into.size());
            if (count >= 0) {
                // The look comes after the read, since a writer sets the time before it writes.
                if (struct stat status{}; offset_ && fstat(descriptor_, &status) == 0 && version_of(status) != version_)
                    refuse_changed_file(name_);
                if (offset_) *offset_ += static_cast<std::uint64_t>(count);
                *bytes_read_ += static_cast<std::uint64_t>(count);
                return static_cast<std::size_t>(count);
            }
            if (errno != EINTR && errno != EAGAIN) cannot_read(name_, errno);
        }
    }

private:
    [[nodiscard]] bool wait(const Patience& patience) const {
        const Clock::time_point start = Clock::now();
        if (patience.deadline && start >= *patience.deadline) return false;
        pollfd readable{.fd = descriptor_, .events = POLLIN, .revents = 0};
        while (poll(&readable, 1, poll_milliseconds) <= 0) {
            if (patience.stop.stop_requested()) throw_cancelled();
            if (patience.limit && Clock::now() - start >= *patience.limit) return false;
        }
        return true;
    }

    int descriptor_;
    std::string name_;
    std::optional<std::uint64_t> offset_;
    FileVersion version_;
    std::uint64_t* bytes_read_;
};

/// A sum over blocks, so that it does not matter how they are shared out.
std::uint64_t hash_blocks(const InputFile& file, std::uint64_t first, std::uint64_t end, const std::stop_token& stop) {
    std::uint64_t bytes_read = 0;
    Lookahead stream(file.open(bytes_read, first * fingerprint_block));
    std::uint64_t sum = 0;
    for (std::uint64_t index = first; index < end; ++index) {
        const std::string_view block = stream.peek(fingerprint_block, {.stop = stop});
        sum += hash_number(hash_bytes(block), index + 1);
        stream.skip(block.size());
    }
    return sum;
}

}  // namespace

InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), name_(path_ == "-" ? "standard input" : printable(path_.string(), 1000)) {
    struct stat status{};
    const bool standard = path_ == "-";
    if ((standard ? fstat(STDIN_FILENO, &status) : stat(path_.c_str(), &status)) != 0) cannot_read(name_, errno);
    if (S_ISDIR(status.st_mode)) cannot_read(name_, EISDIR);
    if (!standard && faccessat(AT_FDCWD, path_.c_str(), R_OK, AT_EACCESS) != 0) cannot_read(name_, errno);
    if (!S_ISREG(status.st_mode)) return;
    if (standard)
        start_ = static_cast<std::uint64_t>(std::clamp<off_t>(lseek(STDIN_FILENO, 0, SEEK_CUR), 0, status.st_size));
    size_ = static_cast<std::uint64_t>(status.st_size) - start_;
    version_ = version_of(status);
}

void InputFile::check_unchanged() const {
    struct stat status{};
    if ((path_ == "-" ? fstat(STDIN_FILENO, &status) : stat(path_.c_str(), &status)) != 0) cannot_read(name_, errno);
    if (version_of(status) != version_) refuse_changed_file(name_);
}

std::unique_ptr<ByteStream> InputFile::open(std::uint64_t& bytes_read, std::uint64_t from) const {
    // Without O_NONBLOCK, opening a named pipe would wait for its writer, and could not be cancelled.
    const int descriptor = path_ == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                        : ::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return std::make_unique<FileStream>(descriptor, name_, size_ ? std::optional(start_ + from) : std::nullopt,
                                        version_, bytes_read);
}

std::vector<InputFile> input_files(const std::vector<std::filesystem::path>& paths) {
    if (paths.empty()) throw Error(ErrorCode::usage, "there is no file to read");
    return {paths.begin(), paths.end()};
}

std::string name_of(const std::vector<InputFile>& files) {
    return files.size() == 1 ? files[0].name() : fmt::format("{} and {} more", files[0].name(), files.size() - 1);
}

std::string fingerprint_of(const std::vector<InputFile>& files, const std::stop_token& stop) {
    std::uint64_t bytes = 0;
    std::uint64_t hash = 0;
    for (const InputFile& file : files) {
        const std::uint64_t blocks = (file.size().value_or(0) + fingerprint_block - 1) / fingerprint_block;
        const std::uint64_t share =
            std::max<std::uint64_t>((blocks + fingerprint_threads - 1) / fingerprint_threads, 16);
        std::vector<std::future<std::uint64_t>> parts;
        for (std::uint64_t first = 0; first < blocks; first += share) {
            parts.push_back(std::async(first == 0 ? std::launch::deferred : std::launch::async, hash_blocks,
                                       std::cref(file), first, std::min(first + share, blocks), std::cref(stop)));
        }
        std::uint64_t sum = 0;
        for (std::future<std::uint64_t>& part : parts) sum += part.get();
        hash = hash_number(sum, hash);
        bytes += file.size().value_or(0);
    }
    return fmt::format("{}:{:016x}", bytes, hash);
}

}  // namespace headrace
