#include "gateway/grpc_calls.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <mxgate.pb.h>
#include <unistd.h>

namespace cli {
namespace {

using Status = headrace::Receipt::Status;

std::string refusal(api::Code code, const std::string& why) {
    api::DataReply reply;
    reply.set_code(code);
    reply.set_msg(why);
    return reply.SerializeAsString();
}

template <class Message>
std::string table_of(const Message& message) {
    return message.schema().empty() ? message.table() : message.schema() + '.' + message.table();
}

api::Code code_of(const headrace::Receipt& receipt) {
    switch (receipt.status) {
        case Status::committed:
            return receipt.rows_loaded + receipt.rows_skipped == 0 && !receipt.rejects.empty()
                       ? api::CODE_ALL_ROWS_FAILED
                       : api::CODE_OK;
        case Status::malformed:
        case Status::too_large:
        case Status::key_reused: return api::CODE_INVALID_REQUEST;
        case Status::no_table:
        case Status::forbidden: return api::CODE_INVALID_TABLE;
        case Status::busy: return api::CODE_NOT_READY;
        case Status::timed_out: return api::CODE_TIMEOUT;
        default: return api::CODE_ERROR;
    }
}

/// A client refuses a reply of over 4 MiB, and would take that for a failure. So reasons are cut to fit, and then rows.
void add_error_lines(api::DataReply& answer, const std::vector<headrace::Reject>& rejects) {
    constexpr std::size_t reply_bytes = 4'000'000;
    constexpr std::size_t bytes_beside_reason = 12;
    const std::size_t listed = std::min(rejects.size(), reply_bytes / bytes_beside_reason);
    for (const headrace::Reject& reject : std::span(rejects).first(listed)) {
        std::size_t size = std::min(reject.error.size(), (reply_bytes / listed) - bytes_beside_reason);
        while (size > 0 && (reject.error[size] & 0xC0) == 0x80) --size;
        (*answer.mutable_error_lines())[static_cast<std::int64_t>(reject.line)] = reject.error.substr(0, size);
    }
    if (listed < rejects.size())
        answer.set_msg(fmt::format("{} rows were rejected, of which the first {} are listed", rejects.size(), listed));
}

void fill(api::MetadataReply::Table& table, const headrace::TableInfo& info) {
    const bool deduplicates = info.on_conflict == headrace::OnConflict::deduplicate;
    std::vector<std::string> sent;
    std::vector<std::string> typed;
    std::vector<std::string> keys;
    for (const headrace::TableInfo::Column& known : info.columns) {
        api::MetadataReply::Column& column = *table.add_columns();
        column.set_type(known.type);
        column.set_name(known.sql_name);
        column.set_num(known.number);
        column.set_is_not_null(known.not_null);
        column.set_is_set_default(!known.default_field.empty());
        column.set_default_(known.default_field);
        column.set_is_serial(known.serial);
        column.set_is_excluded(known.excluded);
        column.set_is_upsert_key(known.key && !deduplicates);
        column.set_is_deduplicate_key(known.key && deduplicates);
        if (known.key) keys.push_back(known.sql_name);
        if (known.serial || known.excluded) continue;
        sent.push_back(known.sql_name);
        typed.push_back(known.sql_name + ' ' + known.type);
    }
    table.set_schema(info.schema);
    table.set_table(info.name);
    table.set_projection(fmt::format("{}", fmt::join(typed, ", ")));
    table.set_insert_projection(fmt::format("{}", fmt::join(sent, ", ")));
    table.set_select_projection(table.insert_projection());
    table.set_unique_key_clause(fmt::format("{}", fmt::join(keys, ", ")));
    table.set_delimiter(info.delimiter == '\0' ? "off" : std::string{info.delimiter});
}

}  // namespace

std::string not_ready(const std::string& why) {
    return refusal(api::CODE_NOT_READY, why);
}

std::string invalid_request(const std::string& why) {
    return refusal(api::CODE_INVALID_REQUEST, why);
}

void send_data(headrace::Gateway& gateway, std::string_view message, headrace::Request request, std::string sender,
               Reply reply) {
    api::DataRequest data;
    if (const bool is_read = data.ParseFromString(message); !is_read || data.table().empty()) {
        const std::string why = is_read ? "the request names no table" : "the message cannot be read";
        gateway.log_refusal(sender, why);
        return reply(invalid_request(why));
    }
    request.table = table_of(data);
    request.body = std::move(*data.mutable_data());
    request.encoding = "UTF8";
    gateway.submit(std::move(request),
                   [&gateway, sender = std::move(sender), reply = std::move(reply)](const headrace::Receipt& receipt) {
                       if (receipt.status != Status::committed) gateway.log_refusal(sender, receipt.message);
                       api::DataReply answer;
                       answer.set_code(code_of(receipt));
                       answer.set_msg(answer.code() == api::CODE_ALL_ROWS_FAILED
                                          ? "every row was rejected: " + receipt.rejects[0].error
                                          : receipt.message);
                       answer.set_tuple_count(static_cast<std::int64_t>(receipt.rows_loaded));
                       add_error_lines(answer, receipt.rejects);
                       reply(answer.SerializeAsString());
                   });
}

std::string job_metadata(headrace::Gateway& gateway, std::string_view message,
                         const std::vector<std::string>& allowed_tables, Logger& log) {
    api::MetadataRequest request;
    if (!request.ParseFromString(message) || request.table().empty())
        return invalid_request("the request names no table");
    try {
        const headrace::TableInfo info = gateway.describe(table_of(request), allowed_tables);
        if (info.format == headrace::Format::text)
            log.warn(fmt::format("a client asks about {:?}; the Java SDK sends CSV, and needs --format csv",
                                 table_of(request)));
        api::MetadataReply reply;
        fill(*reply.mutable_metadata(), info);
        return reply.SerializeAsString();
    } catch (const headrace::Error& error) {
        return refusal(error.code() == headrace::ErrorCode::input ? api::CODE_INVALID_TABLE : api::CODE_NOT_READY,
                       error.failure().message);
    } catch (const std::exception& error) {
        return refusal(api::CODE_ERROR, error.what());
    }
}

std::string process_status(const Plan& plan, const Logger& log, std::time_t started) {
    api::StatusReply reply;
    api::StatusReply::Process& process = *reply.mutable_status();
    std::error_code ignored;
    process.set_pid(getpid());
    process.set_launch_at(local_time(started));
    process.set_up_for(std::time(nullptr) - started);
    process.set_binary_path(std::filesystem::read_symlink("/proc/self/exe", ignored).string());
    process.set_log_path(log.file().string());
    process.set_config_path(plan.config_file.string());
    return reply.SerializeAsString();
}

}  // namespace cli
