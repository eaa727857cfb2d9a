#pragma once

#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>

#include "base/current_error.hpp"

namespace headrace {

/// How one attempt at a run ends. Any thread may use it.
///
/// A bad row stops the reading, but gives rows on their way a moment to reach the destination, so that the
/// earliest bad row is the one reported. Any other failure stops everything at once.
class Control {
public:
    [[nodiscard]] std::stop_token reading() const { return reading_.get_token(); }
    [[nodiscard]] std::stop_token writing() const { return writing_.get_token(); }
    [[nodiscard]] bool failed() const { return reading_.stop_requested(); }
    [[nodiscard]] std::optional<Error> error() const;

    void fail(const Error& error);
    void cancel();

    /// Runs `work`, and fails the attempt if it throws.
    template <class Work>
    void guard(const std::string& node, Work&& work) {
        try {
            std::forward<Work>(work)();
        } catch (...) {
            fail(current_error(node));
        }
    }

    /// Decides for the final commit, unless the attempt has failed. Until end_commit(), nothing stops a slot.
    [[nodiscard]] bool begin_commit();
    void end_commit();

private:
    std::stop_source reading_;
    std::stop_source writing_;
    mutable std::mutex mutex_;
    std::optional<Error> error_;
    bool committing_ = false;
    bool has_committed_ = false;
    std::jthread grace_;
};

}  // namespace headrace
