#include "engine/job/reject_lines_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "base/strings.hpp"

namespace headrace {
namespace {

constexpr std::size_t edited_block_bytes = std::size_t{256} << 10;

}  // namespace

RejectLinesFile::RejectLinesFile(std::filesystem::path path)
    : path_(std::move(path)), appending_(open_with(O_WRONLY | O_CREAT | O_APPEND)) {
    if (!appending_) refuse();
    path_ = std::filesystem::absolute(path_);
    if (std::error_code missing; std::filesystem::is_regular_file(path_, missing)) changing_ = open_with(O_RDWR);
}

RejectLinesFile::Descriptor RejectLinesFile::open_with(int flags) const {
    const int opened = open(path_.c_str(), flags | O_CLOEXEC, S_IRUSR | S_IWUSR);
    return {opened < 0 ? nullptr : new int(opened), [](const int* file) { close(*std::unique_ptr<const int>(file)); }};
}

void RejectLinesFile::refuse() const {
    throw Error(ErrorCode::destination, fmt::format("{} cannot be written: {}", printable(path_.string(), 1000),
                                                    std::generic_category().message(errno)));
}

bool RejectLinesFile::has_moved() const {
    struct stat opened{};
    struct stat named{};
    return can_change() && fstat(*changing_, &opened) == 0 &&
           (stat(path_.c_str(), &named) != 0 || named.st_dev != opened.st_dev || named.st_ino != opened.st_ino);
}

RejectPlace RejectLinesFile::append(std::string line) {
    line += '\n';
    for (std::string_view rest = line; !rest.empty();) {
        const ssize_t count = write(*appending_, rest.data(), rest.size());
        if (count < 0 && errno != EINTR) refuse();
        rest.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    }
    line.pop_back();
    return place_of(line, static_cast<std::uint64_t>(lseek(*appending_, 0, SEEK_CUR)) - line.size() - 1);
}

void RejectLinesFile::read(const std::function<void(const RejectLine&)>& take) {
    if (!can_change()) return;
    std::ifstream in(path_);
    std::uint64_t start = 0;
    for (std::string text; std::getline(in, text); start += text.size() + 1) {
        if (const std::optional<RejectLine> line = parse_reject_line(text, start)) take(*line);
        if (in.eof()) append({});
    }
}

std::string RejectLinesFile::line_at(const RejectPlace& place) const {
    std::string line(place.size, '\0');
    const bool is_whole =
        pread(*changing_, line.data(), line.size(), static_cast<off_t>(place.start)) == std::ssize(line);
    return is_whole ? line : "";
}

bool RejectLinesFile::edit(std::vector<RejectPlace> places, const Edit& edit) {
    if (places.empty()) return true;
    // Whole blocks are written back, which must not undo what another run has just changed in them.
    while (flock(*changing_, LOCK_EX) != 0 && errno == EINTR) {
    }
    std::ranges::sort(places, {}, &RejectPlace::start);
    bool is_done = true;
    for (auto first = places.begin(), last = first; is_done && first != places.end(); first = last) {
        const std::uint64_t start = first->start;
        std::size_t size = 0;
        for (; last != places.end() && last->start < start + edited_block_bytes; ++last)
            size = std::max<std::size_t>(size, last->start + last->size - start);
        std::string block = line_at({.start = start, .size = size});
        is_done = !block.empty() && std::all_of(first, last, [&](const RejectPlace& place) {
            return edit(std::span(block).subspan(place.start - start, place.size), place);
        }) && pwrite(*changing_, block.data(), size, static_cast<off_t>(start)) == std::ssize(block);
    }
    flock(*changing_, LOCK_UN);
    return is_done;
}

void RejectLinesFile::flush() const {
    // A pipe or a terminal has nothing to flush.
    if (fsync(*appending_) != 0 && errno != EINVAL) refuse();
}

}  // namespace headrace
