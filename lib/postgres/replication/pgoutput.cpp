#include "postgres/replication/pgoutput.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "headrace/error.hpp"

namespace headrace::pg {

std::string lsn_text(Lsn position) {
    return fmt::format("{:X}/{:X}", position >> 32U, position & 0xFFFFFFFFU);
}

void refuse_message() {
    throw Error(ErrorCode::input, "the server sent a message that is not pgoutput's");
}

std::string_view MessageCursor::bytes(std::size_t count) {
    if (count > rest_.size()) refuse_message();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
}

std::uint64_t MessageCursor::number(std::size_t width) {
    std::uint64_t value = 0;
    for (const char byte : bytes(width)) value = (value << 8U) | static_cast<unsigned char>(byte);
    return value;
}

std::string MessageCursor::name() {
    std::string text(bytes(rest_.find('\0')));
    rest_.remove_prefix(1);
    return text;
}

Relation MessageCursor::relation() {
    Relation relation{.oid = static_cast<std::uint32_t>(number(4)), .schema = name(), .name = name()};
    relation.has_full_identity = letter() == 'f';
    for (std::uint64_t count = number(2); count > 0; --count) {
        const bool is_key = (number(1) & 1U) != 0;
        relation.columns.push_back({.name = name(),
                                    .is_key = is_key,
                                    .type = static_cast<std::uint32_t>(number(4)),
                                    .modifier = static_cast<std::int32_t>(number(4))});
    }
    return relation;
}

void MessageCursor::tuple(std::vector<Datum>& row) {
    if (number(2) != row.size()) refuse_message();
    for (Datum& datum : row) {
        const char state = letter();
        if (state != 'n' && state != 'u' && state != 't') refuse_message();
        datum = {.state = static_cast<Datum::State>(state), .text = state == 't' ? bytes(number(4)) : ""};
    }
}

std::string status_message(Lsn position, bool wants_reply) {
    std::string message = "r";
    // What is written, what is flushed, what is applied, and a clock that only the server's views would show.
    for (const std::uint64_t number : {position, position, position, std::uint64_t{0}}) {
        for (int shift = 56; shift >= 0; shift -= 8) message += static_cast<char>(number >> shift);
    }
    return message + (wants_reply ? '\1' : '\0');
}

}  // namespace headrace::pg
