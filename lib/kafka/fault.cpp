#include "headrace/kafka/fault.hpp"

#include <fmt/format.h>

#include "headrace/kafka/message_run.hpp"

namespace headrace::kafka {
namespace {

constexpr std::size_t longest_shown = 120;

}  // namespace

MessageFailure failure_of(const Batch& messages, std::size_t message, Fault fault) {
    const auto offset = static_cast<std::int64_t>(messages.line(message));
    return {.fault = std::move(fault),
            .partition = std::stoi(messages.provenance().input),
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

std::string describe(const MessageFailure& failed_message, std::string_view topic) {
    const Fault& fault = failed_message.fault;
    std::string text = fmt::format("{}: topic {}", fault.error_class, topic);
    if (failed_message.partition >= 0) text += fmt::format(", partition {}", failed_message.partition);
    if (failed_message.offset >= 0) text += fmt::format(", offset {}", failed_message.offset);
    if (!fault.table.empty()) text += ", table " + fault.table;
    if (!fault.column.empty()) text += ", column " + fault.column;
    return plain_text(text + ": " + fault.reason);
}

}  // namespace headrace::kafka
