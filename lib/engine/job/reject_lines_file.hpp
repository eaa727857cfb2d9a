#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/job/reject_line.hpp"

namespace headrace {

/// An open reject file, as lines. Other runs may write to it at the same time, and people may edit it.
class RejectLinesFile {
public:
    /// Changes the line, without changing its size, and returns whether it was the one expected there.
    using Edit = std::function<bool(std::span<char> line, const RejectPlace& place)>;

    explicit RejectLinesFile(std::filesystem::path path);

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }
    /// False for a pipe, say. Then only append() and flush() do anything.
    [[nodiscard]] bool can_change() const { return changing_ != nullptr; }
    /// Whether its path leads elsewhere by now, as after `mv`, `rm` or `sed -i`.
    [[nodiscard]] bool has_moved() const;

    RejectPlace append(std::string line);
    /// Calls `take` for each reject, and ends a last line that a crash has torn.
    void read(const std::function<void(const RejectLine&)>& take);
    /// Empty if the file is shorter by now.
    [[nodiscard]] std::string line_at(const RejectPlace& place) const;
    /// Returns whether each line was as expected, and has been written.
    bool edit(std::vector<RejectPlace> places, const Edit& edit);
    void flush() const;

private:
    using Descriptor = std::unique_ptr<const int, void (*)(const int*)>;

    [[nodiscard]] Descriptor open_with(int flags) const;
    [[noreturn]] void refuse() const;

    std::filesystem::path path_;
    Descriptor appending_;
    Descriptor changing_{nullptr, nullptr};
};

}  // namespace headrace
