#include "headrace/error.hpp"

#include <fmt/format.h>

#include <utility>

#include "base/sqlstate.hpp"
#include "base/strings.hpp"

namespace headrace {
namespace {

std::string describe(const Failure& failure) {
    // A row's message starts with its input, which says more than the node's name does.
    const bool name_node = !failure.node.empty() && !failure.reject && !failure.message.starts_with(failure.node);
    std::string text = name_node ? failure.node + ": " + failure.message : failure.message;
    if (!failure.effect.empty()) text += "\n  " + failure.effect;
    if (!failure.remedy.empty()) text += "\n  " + failure.remedy;
    return text;
}

Failure failure_of(Reject row) {
    std::string message = fmt::format("{}: line {}: ", row.input, row.line);
    if (!row.column.empty()) message += fmt::format("column \"{}\": ", row.column);
    message += printable(row.error, 1000);
    if (!row.value.empty() && row.error.find(row.value) == std::string::npos) {
        message += fmt::format(" (the value is {})", in_quotes(row.value));
    }
    std::string remedy = row.remedy.empty() ? "Correct the row, or set such rows aside with `max_errors`." : row.remedy;
    std::string sqlstate = row.sqlstate;
    return {.code = ErrorCode::bad_row,
            .message = std::move(message),
            .remedy = std::move(remedy),
            .sqlstate = std::move(sqlstate),
            .reject = std::move(row)};
}

}  // namespace

Error::Error(Failure failure)
    : std::runtime_error(describe(failure)), failure_(std::make_shared<const Failure>(std::move(failure))) {}

Error::Error(ErrorCode code, std::string message, std::string remedy)
    : Error(Failure{.code = code, .message = std::move(message), .remedy = std::move(remedy)}) {}

Error::Error(Reject row) : Error(failure_of(std::move(row))) {}

bool Error::may_pass() const {
    return code() == ErrorCode::transient || code() == ErrorCode::busy || code() == ErrorCode::in_doubt ||
           cause_of(failure_->sqlstate) == Cause::server;
}

}  // namespace headrace
