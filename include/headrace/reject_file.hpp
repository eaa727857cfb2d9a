#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/error.hpp"

namespace headrace {

/// One JSON object, on one line: input, line, column, error, remedy, sqlstate, raw and, if it has them, header and
/// reading. Bytes that are not UTF-8 become U+FFFD, and then raw_hex has the record as it was.
[[nodiscard]] HEADRACE_API std::string to_json(const Reject& reject);

struct RejectFileOptions {
    /// Is noted in each row.
    std::string label{};
    std::vector<std::filesystem::path> inputs{};  ///< It refuses to write to, or inside, one of these.
};

/// A file of rejected rows, to be fed from JobOptions::on_reject. Use it from one thread at a time.
/// It only ever grows, and a new one is for its owner's eyes alone. A row that an earlier run has put there is not
/// added again.
class HEADRACE_API RejectFile {
public:
    explicit RejectFile(std::filesystem::path path, RejectFileOptions options = {});

    /// Writes at once, so that the row is there before its neighbours commit.
    void write(const Reject& reject);
    /// After a successful run, waits until its rejects are on the disk, as its other rows are.
    void finish(const Report& report);

private:
    [[noreturn]] void refuse() const;
    void read_earlier_rows();

    std::filesystem::path path_;
    std::string label_;
    std::string run_;
    std::unique_ptr<const int, void (*)(const int*)> descriptor_{nullptr, nullptr};
    bool has_written_ = false;
    std::unordered_set<std::uint64_t> earlier_;
};

}  // namespace headrace
