#include "kafka/running/failure_location.hpp"

#include <algorithm>
#include <headrace/options.hpp>

#include <headrace/kafka/decoding.hpp>

namespace kafka {
namespace {

using headrace::Error;
using headrace::ErrorCode;
using headrace::Reject;

std::optional<MessageFailure> decode_error_in(const Error& error) {
    if (!error.failure().cause) return std::nullopt;
    try {
        std::rethrow_exception(error.failure().cause);
    } catch (const DecodeError& decode_error) {
        return decode_error.failed_message;
    } catch (...) {
        return std::nullopt;
    }
}

bool is_bad_key(const Reject& row, const TargetTable& table) {
    const std::vector<std::string>& key = table.key_names();
    return std::ranges::find(key, row.column) != key.end() &&
           (row.sqlstate.empty() || row.sqlstate.starts_with("22") || row.sqlstate == "23502");
}

Fault fault_of(const Error& error, const std::vector<std::shared_ptr<const TargetTable>>& tables) {
    if (const std::optional<MessageFailure> decode_error = decode_error_in(error)) return decode_error->fault;
    const headrace::Failure& failure = error.failure();
    Fault fault{failure.code == ErrorCode::bad_row ? error_class::insertion : error_class::database, failure.message};
    if (failure.code == ErrorCode::input && failure.node == "decoder") fault.error_class = error_class::settings;
    for (const std::shared_ptr<const TargetTable>& table : tables)
        fault.table += (fault.table.empty() ? "" : " or ") + table->name();
    if (!failure.reject) return fault;
    const Reject& row = *failure.reject;
    fault.column = row.column;
    fault.reason = row.error;
    // Other remedies are about files and rejects.
    const auto is_about_values = [](const headrace::Option* option) {
        return option->group == headrace::Option::Group::values || option->name == "null_as";
    };
    if (std::ranges::any_of(headrace::options_in(row.remedy), is_about_values))
        fault.reason = row.error + ". " + row.remedy;
    if (row.sqlstate == "P0002") fault.reason += "; the setting skip_missing_rows drops such changes";
    if (tables.size() == 1 && is_bad_key(row, *tables.front())) fault.error_class = error_class::invalid_key;
    return fault;
}

}  // namespace

bool breaks_foreign_key(const Error& error) {
    const headrace::Failure& failure = error.failure();
    return (failure.reject ? failure.reject->sqlstate : failure.sqlstate) == "23503";
}

BatchSizer::Failure locate(const Error& error, const std::deque<MessageRun>& pieces, std::uint64_t first_line,
                           bool are_changes) {
    const std::optional<MessageFailure> undecoded = decode_error_in(error);
    const std::optional<Reject>& row = error.failure().reject;
    BatchSizer::Failure failure{.mendable =
                                    are_changes && !undecoded && !row && error.failure().sqlstate.starts_with("23")};
    for (const MessageRun& piece : pieces) {
        for (std::size_t index = 0; undecoded && index < piece.size(); ++index) {
            const Delivery message = piece.message(index);
            if (message.offset == undecoded->offset && *message.partition == undecoded->partition)
                failure.named = failure.uncommitted + index;
        }
        failure.uncommitted += piece.size();
    }
    if (row && row->line >= first_line && row->line - first_line < failure.uncommitted)
        failure.named = row->line - first_line;
    return failure;
}

MessageFailure locate_failure(const Error& error, const std::deque<MessageRun>& pieces,
                              const std::vector<std::shared_ptr<const TargetTable>>& tables) {
    const auto first = std::ranges::find_if(pieces, [](const MessageRun& piece) { return piece.size() > 0; });
    return failure_of(first->batch(), 0, fault_of(error, tables));
}

}  // namespace kafka
