#include "kafka/running/failure_location.hpp"

#include <algorithm>
#include <headrace/options.hpp>

#include <headrace/kafka/decoding.hpp>
#include "kafka/text.hpp"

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

BatchSizer::Failure locate(const Error& error, const std::deque<MessageRun>& pieces, bool are_changes) {
    std::optional<ReadPosition> named;
    if (const std::optional<MessageFailure> decode_error = decode_error_in(error)) {
        named = {decode_error->partition, decode_error->offset};
    } else if (const std::optional<Reject>& row = error.failure().reject; row && is_digits(row->input)) {
        named = {std::stoi(row->input), static_cast<std::int64_t>(row->line)};
    }
    BatchSizer::Failure failure{.mendable = are_changes && !named && error.failure().sqlstate.starts_with("23")};
    for (const MessageRun& piece : pieces) {
        if (named && !failure.named && piece.end().partition == named->partition &&
            piece.count_before(named->offset) < piece.size())
            failure.named = failure.uncommitted + piece.count_before(named->offset);
        failure.uncommitted += piece.size();
    }
    return failure;
}

MessageFailure locate_failure(const Error& error, const std::deque<MessageRun>& pieces,
                              const std::vector<std::shared_ptr<const TargetTable>>& tables) {
    const auto first = std::ranges::find_if(pieces, [](const MessageRun& piece) { return piece.size() > 0; });
    return failure_of(first->batch(), 0, fault_of(error, tables));
}

}  // namespace kafka
