#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/error.hpp"

namespace headrace {

/// One JSON object, on one line: input, line, column, error, remedy, sqlstate and raw.
/// Bytes that are not UTF-8 become U+FFFD, and then raw_hex has the record as it was.
[[nodiscard]] HEADRACE_API std::string to_json(const Reject& reject);

struct RejectFileOptions {
    /// Under a label, what earlier runs wrote is kept until finish(). Otherwise the file starts empty.
    std::string label{};
    std::vector<std::filesystem::path> inputs{};  ///< It refuses to overwrite one of these.
};

/// A file of rejected rows, to be fed from JobOptions::on_reject. Use it from one thread at a time.
class HEADRACE_API RejectFile {
public:
    explicit RejectFile(std::filesystem::path path, RejectFileOptions options = {});

    /// Writes at once, so that the row is there before its neighbours commit.
    void write(const Reject& reject);
    /// After a successful run, leaves each rejected row of the label once; only this run's, unless it resumed.
    void finish(const Report& report);

private:
    void check() const;

    std::filesystem::path path_;
    std::string label_;
    std::uintmax_t earlier_bytes_ = 0;
    std::ofstream out_;
};

}  // namespace headrace
