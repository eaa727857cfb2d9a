#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/options.hpp"

namespace headrace {

/// A running load of new files. Any thread may use it. Destroying it cancels the run, and waits for that.
class HEADRACE_API NewFilesRun {
public:
    NewFilesRun(NewFilesRun&&) noexcept;
    NewFilesRun& operator=(NewFilesRun&&) noexcept;
    ~NewFilesRun();

    /// Waits for the end. If some files could not be loaded or have changed, it throws Error, whose report lists
    /// them; the others are then in the table. A run that follows ends well when it is cancelled.
    Report wait();
    /// Whether the run ended within that time.
    [[nodiscard]] bool wait_for(std::chrono::milliseconds time);
    /// Rolls back the files that are not committed. Returns at once.
    void cancel();
    [[nodiscard]] Report progress() const;

private:
    class HEADRACE_HIDDEN State;
    friend NewFilesRun load_new_files(std::vector<std::filesystem::path> addresses, LoadOptions options, Log log);
    explicit NewFilesRun(std::unique_ptr<State> state);

    std::unique_ptr<State> state_;
};

/// Starts to load those files at the addresses, as find_inputs() takes them, that the table has not had yet.
/// Each loads whole or not at all, in the transaction that notes it in the table headrace.files.
/// JobOptions::max_errors holds for each file by itself.
[[nodiscard]] HEADRACE_API NewFilesRun load_new_files(std::vector<std::filesystem::path> addresses, LoadOptions options,
                                                      Log log = {});

/// The files that such a load would take now. It changes nothing.
[[nodiscard]] HEADRACE_API std::vector<std::shared_ptr<Input>> find_new_files(
    const std::vector<std::filesystem::path>& addresses, const LoadOptions& options, const Log& log = {});

}  // namespace headrace
