#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "reject_file/reject_line.hpp"

namespace headrace {

/// Where a line is in its file.
struct RejectPlace {
    std::uint64_t start = 0;
    std::size_t size = 0;
};

/// An open reject file, as lines. Other runs may write to it at the same time, and people may edit it.
class RejectLinesFile {
public:
    explicit RejectLinesFile(std::filesystem::path path);

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }
    /// False for a pipe, say. Then only append() and flush() do anything.
    [[nodiscard]] bool can_change() const { return changing_ != nullptr; }
    /// Whether its path leads elsewhere by now, as after `mv`, `rm` or `sed -i`.
    [[nodiscard]] bool has_moved() const;

    RejectPlace append(std::string line);
    /// Calls `take` for each line, and ends a last line that a crash has torn.
    void read(const std::function<void(std::span<char> line, const RejectPlace& place)>& take);
    /// `edit` is given an index into `places`, and says whether the line is the one expected there. Returns whether
    /// all were.
    bool edit(std::span<const RejectPlace> places, const std::function<bool(LineStatus&, std::size_t)>& edit);
    /// Calls `edit` for each line that has a status.
    void edit_all(const std::function<void(LineStatus&)>& edit);
    void flush() const;

private:
    using Descriptor = std::unique_ptr<const int, void (*)(const int*)>;

    [[nodiscard]] static Descriptor owning(int descriptor);
    [[nodiscard]] Descriptor open_to_append() const;
    [[nodiscard]] std::shared_ptr<void> lock() const;
    void write_at(std::uint64_t start, std::string_view text) const;
    [[noreturn]] void refuse() const;

    std::filesystem::path path_;
    Descriptor appending_;
    Descriptor changing_{nullptr, nullptr};
};

}  // namespace headrace
