#include "headrace/kafka/fault.hpp"

#include <fmt/format.h>

#include "headrace/kafka/message_run.hpp"

namespace headrace::kafka {
namespace {

constexpr std::size_t longest_shown = 120;

}  // namespace

MessageFailure failure_of(const Batch& messages, std::size_t message, Fault fault) {
    const std::int64_t offset = messages.column(MessageRun::message_offset).values<std::int64_t>()[message];
    return {.fault = std::move(fault),
            .partition = {std::string(messages.column(MessageRun::topic_name).text(message)),
                          messages.column(MessageRun::partition_number).values<std::int32_t>()[message]},
            .offset = offset,
            .skip_to = offset + 1,
            .has_message = true,
            .key = std::string(messages.column(MessageRun::key).text(message)),
            .value = std::string(messages.column(MessageRun::value).text(message))};
}

std::string shown(std::string_view text) {
    return fmt::format("{:?}{}", text.substr(0, longest_shown), text.size() > longest_shown ? "..." : "");
}

std::string bytea(std::string_view bytes) {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string text = "\\x";
    text.reserve(2 + (2 * bytes.size()));
    for (const char c : bytes) text.append({digits[static_cast<unsigned char>(c) >> 4], digits[c & 15]});
    return text;
}

std::string describe(const MessageFailure& failed_message) {
    const Fault& fault = failed_message.fault;
    const auto& [topic, number] = failed_message.partition;
    std::string place;
    if (!topic.empty()) place += ", topic " + topic;
    if (number >= 0) place += fmt::format(", partition {}", number);
    if (failed_message.offset >= 0) place += fmt::format(", offset {}", failed_message.offset);
    if (!fault.table.empty()) place += ", table " + fault.table;
    if (!fault.column.empty()) place += ", column " + fault.column;
    if (!place.empty()) place[0] = ':';
    return plain_text(fmt::format("{}{}: {}", fault.error_class, place, fault.reason));
}

}  // namespace headrace::kafka
