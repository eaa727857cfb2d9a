#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/waiting.hpp"
#include "headrace/options.hpp"
#include "new_files/ledger.hpp"

namespace headrace::new_files {

/// A file as a listing has shown it.
struct ListedFile {
    std::shared_ptr<Input> input{};
    std::string key{};  ///< What the ledger calls it.
    std::string version{};
};

/// Finds out which files are to be loaded, without reading them, unless one has a new version and its old size.
/// It remembers what has become of each, so that a further look costs only the listing. One thread uses it.
class Survey {
public:
    /// The options must outlive it.
    Survey(std::vector<std::filesystem::path> addresses, const LoadOptions& options, Log log);

    /// Lists the files, and returns those that are not settled, in order.
    [[nodiscard]] std::vector<ListedFile> list(const std::stop_token& stop);
    /// Those of them that the ledger lacks. The others are settled.
    [[nodiscard]] std::vector<ListedFile> unknown(std::vector<ListedFile> files, Ledger& ledger, bool may_write,
                                                  const std::stop_token& stop);
    /// Takes out those that may still be written, and returns how long it is until all could be quiet.
    Clock::duration keep_quiet(std::vector<ListedFile>& files);

    void note_loaded(const ListedFile& file);
    void note_failed(const ListedFile& file, const Error& error);

    /// Fills in what is known of the files of the last listing.
    void describe(Report& report) const;

private:
    struct State {
        enum class Is { waiting, known, loaded, changed, failed };
        std::string version{};
        Is is = Is::waiting;
        Clock::time_point since = Clock::now();
        std::string name{};  ///< These two are for a problem.
        std::string error{};
    };

    void note_problem(const ListedFile& file, State::Is problem, std::string error);
    [[nodiscard]] static bool has_same_content(const ListedFile& file, const LedgerEntry& entry,
                                               const std::stop_token& stop);

    std::vector<std::filesystem::path> addresses_;
    const LoadOptions* options_;
    Log log_;
    std::unordered_map<std::string, State> states_;  ///< By key, for the files of the last listing.
    std::uint64_t loaded_ = 0;
};

}  // namespace headrace::new_files
