#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "headrace/api.hpp"
#include "headrace/report.hpp"

namespace headrace {

/// A row that could not be loaded.
struct Reject {
    std::string input{};
    std::uint64_t line = 0;  ///< The physical line on which the row starts, or its number; from 1.
    std::string column{};    ///< Empty when no one column is at fault; several are joined by ", ".
    std::string value{};
    std::string error{};
    std::string remedy{};
    std::string raw{};  ///< The record as it was read or, where there was no text, its values as CSV.
    std::string sqlstate{};
    std::string header{};   ///< The line that names the fields of `raw`, if they have names.
    std::string reading{};  ///< How `raw` was read, as JSON, so that Format::rejects can read it alike.
};

enum class ErrorCode {
    usage,        ///< The options or the graph make no sense.
    input,        ///< An input cannot be read, or does not fit its target.
    bad_row,      ///< More rows were bad than the job allows.
    destination,  ///< The destination refused, and would again.
    transient,    ///< A lost connection, a timeout or a deadlock. A job retries these.
    busy,         ///< One more slot cannot be had just now. A job goes on with those that it has.
    in_doubt,     ///< The destination was lost during a commit.
    cancelled,
    node,  ///< A source, operator or sink threw something else; see Failure::cause.
    /// A sink must plan again, as when it widens a column. The run starts again at once, and counts no retry.
    /// Only for a sink that was told PlanContext::can_restart.
    restart,
};

/// The facts of an Error.
struct Failure {
    ErrorCode code = ErrorCode::node;
    std::string message{};  ///< One sentence.
    /// What to try. An option's name is in backticks, and a value for it may follow in quotes: `date_order` "dmy".
    std::string remedy{};
    std::string sqlstate{};
    std::optional<Reject> reject{};
    std::exception_ptr cause{};

    // A Graph fills these in.
    std::string node{};
    std::string effect{};  ///< What became of the data.
    Report report{};
};

/// The one exception that a Graph throws. what() gives the node, message, effect and remedy.
class HEADRACE_API Error : public std::runtime_error {
public:
    explicit Error(Failure failure);
    Error(ErrorCode code, std::string message, std::string remedy = {});
    /// The error for a row that no job will set aside.
    explicit Error(Reject row);

    [[nodiscard]] const Failure& failure() const { return *failure_; }
    [[nodiscard]] ErrorCode code() const { return failure_->code; }
    /// Whether waiting may mend it, so that no row is to blame. Besides what a job retries, that is trouble of the
    /// server's own, such as a full disk, which is worth waiting out only for a program that has no end.
    [[nodiscard]] bool may_pass() const;

private:
    std::shared_ptr<const Failure> failure_;
};

}  // namespace headrace
