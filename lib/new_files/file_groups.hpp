#pragma once

#include <functional>
#include <optional>
#include <span>
#include <stop_token>
#include <unordered_set>
#include <vector>

#include "headrace/graph.hpp"
#include "new_files/survey.hpp"

namespace headrace::new_files {

/// Loads files in groups, each of which is one run of a graph. A group that fails because of its rows is divided, until
/// the files at fault stand alone. One thread uses it. What it is given must outlive it.
class FileGroups {
public:
    /// `run` runs a graph to its end, and accounts for its report.
    FileGroups(const LoadOptions& options, Survey& survey, std::function<Report(Graph&)> run, Log log);

    /// Throws for a failure that is no file's own.
    void load(std::vector<ListedFile> files, Ledger& ledger, const std::stop_token& stop);

private:
    struct Failed {
        Error error;
        std::optional<std::size_t> suspect{};
    };

    [[nodiscard]] std::optional<Failed> load_whole(std::span<const ListedFile> files, const Ledger& ledger);
    [[nodiscard]] std::optional<Failed> load_large(const ListedFile& file, const Ledger& ledger,
                                                   const std::stop_token& stop);
    [[nodiscard]] PostgresOptions sink_options() const;
    void run_harmless_init_sql(const std::stop_token& stop);
    void pass_on(const Reject& reject);

    const LoadOptions* options_;
    Survey* survey_;
    std::function<Report(Graph&)> run_;
    Log log_;
    bool has_initialized_ = false;  ///< The init SQL has committed.
    /// The hashes of the rejects that have been passed on, since the parts of a group find them again.
    std::unordered_set<std::uint64_t> passed_on_;
};

}  // namespace headrace::new_files
