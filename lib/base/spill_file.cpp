#include "base/spill_file.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "headrace/error.hpp"

namespace headrace {
namespace {

constexpr std::size_t most_unspilled_bytes = std::size_t{1} << 20;

[[noreturn]] void no_room_to_spill() {
    throw Error(ErrorCode::input,
                "a temporary file could not be kept in " + std::filesystem::temp_directory_path().string(),
                "Make room there, or set TMPDIR.");
}

}  // namespace

void SpillFile::append(std::string_view bytes) {
    tail_.append(bytes);
    if (tail_.size() < most_unspilled_bytes) return;
    if (!file_) {
        std::string path = std::filesystem::temp_directory_path() / "headrace-XXXXXX";
        const int made = mkstemp(path.data());
        if (made < 0) no_room_to_spill();
        unlink(path.c_str());
        file_.reset(fdopen(made, "w+"));
    }
    if (!file_ || std::fwrite(tail_.data(), tail_.size(), 1, file_.get()) != 1 || std::fflush(file_.get()) != 0)
        no_room_to_spill();
    written_ += tail_.size();
    tail_.clear();
}

std::string SpillFile::read(std::uint64_t offset, std::size_t count) const {
    std::string bytes(offset < written_ ? std::min<std::uint64_t>(count, written_ - offset) : 0, '\0');
    if (!bytes.empty() &&
        pread(fileno(file_.get()), bytes.data(), bytes.size(), static_cast<off_t>(offset)) != std::ssize(bytes))
        no_room_to_spill();
    if (bytes.size() < count) bytes.append(tail_, offset + bytes.size() - written_, count - bytes.size());
    return bytes;
}

}  // namespace headrace
