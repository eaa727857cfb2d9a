#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/error.hpp"

namespace headrace {

/// One JSON object, on one line: input, line, column, error, remedy, sqlstate, raw and, if it has them, header and
/// reading. Bytes that are not UTF-8 become U+FFFD, and then raw_hex has the record as it was.
[[nodiscard]] HEADRACE_API std::string to_json(const Reject& reject);

class RejectWriter;

struct RejectFileOptions {
    std::string label{};                          ///< Is noted in each row that write() is given.
    std::vector<std::filesystem::path> inputs{};  ///< It refuses to write to, or inside, one of these.
    std::function<Reject(Reject)> reword{};  ///< Lets a program spell the options that a message names its own way.
};

/// A file of rejected rows, which Format::rejects can load. No row is ever taken out, and a new file is for its owner's
/// eyes alone. Any number of jobs may have it as their JobOptions::reject_file. They note each row's table, and what
/// became of the rows around it. A job that loads the file notes in it which rows have loaded.
class HEADRACE_API RejectFile {
public:
    explicit RejectFile(std::filesystem::path path, RejectFileOptions options = {});
    RejectFile(RejectFile&&) noexcept;
    RejectFile& operator=(RejectFile&&) noexcept;
    ~RejectFile();

    // These are for a program that picks the rows itself, from one thread at a time.

    /// Writes at once, so that the row is there before its neighbours commit.
    void write(const Reject& reject);
    /// After a successful run, notes that the table lacks these rows, and waits until they are on the disk.
    void finish(const Report& report);

private:
    friend class RejectWriter;
    std::unique_ptr<RejectWriter> writer_;
};

}  // namespace headrace
