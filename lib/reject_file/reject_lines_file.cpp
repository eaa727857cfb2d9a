#include "reject_file/reject_lines_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <numeric>
#include <system_error>
#include <vector>

#include "base/strings.hpp"

namespace headrace {
namespace {

constexpr std::size_t edited_block_bytes = std::size_t{256} << 10;

bool is_file_at(int descriptor, const std::filesystem::path& path) {
    struct stat opened{};
    struct stat named{};
    return fstat(descriptor, &opened) == 0 && stat(path.c_str(), &named) == 0 && S_ISREG(named.st_mode) &&
           named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

}  // namespace

RejectLinesFile::RejectLinesFile(std::filesystem::path path) : path_(std::move(path)), appending_(open_to_append()) {
    if (!appending_) refuse();
    path_ = std::filesystem::absolute(path_);
    if (std::error_code missing; std::filesystem::is_regular_file(path_, missing))
        changing_ = owning(open(path_.c_str(), O_RDWR | O_CLOEXEC));
}

RejectLinesFile::Descriptor RejectLinesFile::owning(int descriptor) {
    return {descriptor < 0 ? nullptr : new int(descriptor),
            [](const int* file) { close(*std::unique_ptr<const int>(file)); }};
}

RejectLinesFile::Descriptor RejectLinesFile::open_to_append() const {
    // With an offset of its own, what the program prints to the same file would overwrite the rows.
    for (const int output : {STDOUT_FILENO, STDERR_FILENO}) {
        if (is_file_at(output, path_)) return owning(fcntl(output, F_DUPFD_CLOEXEC, 0));
    }
    return owning(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR));
}

void RejectLinesFile::refuse() const {
    throw Error(ErrorCode::destination, fmt::format("{} cannot be written: {}", printable(path_.string(), 1000),
                                                    std::generic_category().message(errno)));
}

bool RejectLinesFile::has_moved() const {
    return can_change() && !is_file_at(*changing_, path_);
}

RejectPlace RejectLinesFile::append(std::string line) {
    line += '\n';
    for (std::string_view rest = line; !rest.empty();) {
        const ssize_t count = write(*appending_, rest.data(), rest.size());
        if (count < 0 && errno != EINTR) refuse();
        rest.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    }
    return {.start = static_cast<std::uint64_t>(lseek(*appending_, 0, SEEK_CUR)) - line.size(),
            .size = line.size() - 1};
}

void RejectLinesFile::read(const std::function<void(std::span<char>, const RejectPlace&)>& take) {
    if (!can_change()) return;
    std::ifstream in(path_);
    std::uint64_t start = 0;
    for (std::string line; std::getline(in, line); start += line.size() + 1) {
        take(line, {.start = start, .size = line.size()});
        if (in.eof()) append({});
    }
}

/// Whole lines are written back, which must not undo what another run has just changed in them.
std::shared_ptr<void> RejectLinesFile::lock() const {
    while (flock(*changing_, LOCK_EX) != 0 && errno == EINTR) {
    }
    return {nullptr, [file = *changing_](void*) { flock(file, LOCK_UN); }};
}

void RejectLinesFile::write_at(std::uint64_t start, std::string_view text) const {
    if (pwrite(*changing_, text.data(), text.size(), static_cast<off_t>(start)) != std::ssize(text)) refuse();
}

bool RejectLinesFile::edit(std::span<const RejectPlace> places,
                           const std::function<bool(LineStatus&, std::size_t)>& edit) {
    if (places.empty()) return true;
    std::vector<std::size_t> order(places.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::size_t index) { return places[index].start; });
    const std::shared_ptr<void> locked = lock();
    for (auto first = order.begin(); first != order.end();) {
        const std::uint64_t start = places[*first].start;
        std::string block;
        auto last = first;
        for (; last != order.end() && places[*last].start < start + edited_block_bytes; ++last)
            block.resize(std::max<std::size_t>(block.size(), places[*last].start + places[*last].size - start));
        if (pread(*changing_, block.data(), block.size(), static_cast<off_t>(start)) != std::ssize(block)) return false;
        for (; first != last; ++first) {
            const RejectPlace& place = places[*first];
            std::optional<LineStatus> line = LineStatus::of(std::span(block).subspan(place.start - start, place.size));
            if (!line || !edit(*line, *first)) return false;
        }
        write_at(start, block);
    }
    return true;
}

void RejectLinesFile::edit_all(const std::function<void(LineStatus&)>& edit) {
    if (!can_change()) return;
    const std::shared_ptr<void> locked = lock();
    std::ifstream in(path_);
    std::uint64_t start = 0;
    for (std::string text; std::getline(in, text); start += text.size() + 1) {
        std::optional<LineStatus> line = LineStatus::of(text);
        if (!line) continue;
        edit(*line);
        if (line->has_changed()) write_at(start, text);
    }
}

void RejectLinesFile::flush() const {
    // A pipe or a terminal has nothing to flush.
    if (fsync(*appending_) != 0 && errno != EINVAL) refuse();
}

}  // namespace headrace
