#pragma once

#include <cstdint>
#include <deque>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/recognise.hpp"
#include "io/inputs.hpp"

namespace headrace {

/// Goes through the inputs of a load in order, and through the files of each archive among them. It serves one attempt
/// at a run, and one thread at a time. The inputs and the options must outlive it.
class InputWalk {
public:
    struct Step {
        std::shared_ptr<const Input> input{};    ///< Ready for its format.
        std::shared_ptr<const Format> format{};  ///< Null for text.
        std::size_t index = 0;                   ///< Of the input that it is, or is in.
        /// Its numbers in the load and in its archives, as in "000002:000017:". Labels store these.
        std::string prefix{};
        bool is_member = false;
    };

    InputWalk(const Inputs& inputs, const FileOptions& options) : inputs_(&inputs), options_(&options) {}

    /// The step before must have been read to its end, unless it is no member.
    [[nodiscard]] std::optional<Step> next(const std::stop_token& stop);
    /// How many bytes of archives have been read since the last call.
    [[nodiscard]] std::uint64_t take_archive_bytes();

private:
    struct OpenArchive {
        std::shared_ptr<const Input> input;
        Members members;
        std::string prefix;
        std::size_t count = 0;
    };
    /// What an input of the load has given, and what its members at any depth have unpacked to.
    struct Expansion;

    [[nodiscard]] Recognised next_input(const std::stop_token& stop);
    [[nodiscard]] std::shared_ptr<const Input> next_member(const std::stop_token& stop);
    [[nodiscard]] bool is_wanted(const std::string& member) const;

    const Inputs* inputs_;
    const FileOptions* options_;
    std::size_t next_ = 0;
    std::deque<std::future<Recognised>> ahead_;  ///< Remote inputs are looked into side by side.
    std::vector<OpenArchive> archives_;          ///< From the outermost in.
    std::shared_ptr<Expansion> expansion_;
    std::uint64_t archive_bytes_ = 0;  ///< Of those that have ended.
    std::uint64_t reported_bytes_ = 0;
};

}  // namespace headrace
