#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "headrace/files.hpp"
#include "new_files/survey.hpp"

namespace headrace::new_files {

/// Reads each of some files as one split. All rows of a file therefore go to one transaction, which can note the file
/// in the ledger, and lanes open and sniff the files side by side. The files and the options must outlive it.
class WholeFiles final : public Source {
public:
    WholeFiles(std::span<const ListedFile> files, const FileOptions& options);

    [[nodiscard]] std::string name() const override { return "the new files"; }
    [[nodiscard]] Schema schema() const override { return schema_; }
    SourceInfo open(const SourceContext& context) override;
    [[nodiscard]] Split next_split(std::stop_token stop) override;
    void close() noexcept override { opened_.clear(); }

    // Any thread may call the others.

    /// The file that a reject's input is, or is in.
    [[nodiscard]] std::optional<std::size_t> index_of(std::string input) const;
    /// Counts a reject, and returns how many its file has had.
    std::uint64_t count(const Reject& reject);
    /// For the checkpoints of a transaction.
    [[nodiscard]] std::vector<LedgerEntry> entries_of(std::span<const Checkpoint> checkpoints) const;
    /// The first file whose reading has failed.
    [[nodiscard]] std::optional<std::size_t> unreadable() const;

private:
    struct Tally {
        std::atomic<std::uint64_t> records = 0;
        std::atomic<std::uint64_t> rejects = 0;
    };

    [[nodiscard]] std::shared_ptr<Source> open_file(std::size_t index, const std::stop_token& stop) const;
    template <class Call>
    auto reading(std::size_t index, Call call);

    std::span<const ListedFile> files_;
    const FileOptions* options_;
    std::map<std::string, std::size_t> by_name_;
    std::vector<Tally> tallies_;
    std::atomic<std::size_t> unreadable_;

    // These belong to one attempt.
    SourceContext context_;
    Schema schema_;
    std::vector<bool> is_committed_;
    std::map<std::size_t, std::shared_ptr<Source>> opened_;  ///< For their schema, before any split.
    std::size_t next_ = 0;
};

/// Throws if the file is no longer as it was listed.
void check_version(const ListedFile& file);

}  // namespace headrace::new_files
