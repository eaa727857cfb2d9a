#include "postgres/encode/composite_times.hpp"

#include <algorithm>

#include "base/strings.hpp"
#include "data/batch/cells.hpp"

namespace headrace::pg {
namespace {

/// Takes a value off the front of `rest`, up to the first of `ends` that is neither quoted nor escaped.
std::string take_unquoted(std::string_view& rest, std::string_view ends) {
    std::string content;
    std::size_t at = 0;
    for (bool is_quoted = false; at < rest.size() && (is_quoted || ends.find(rest[at]) == std::string_view::npos);
         ++at) {
        const bool is_escape =
            at + 1 < rest.size() && (rest[at] == '\\' || (is_quoted && rest.substr(at, 2) == R"("")"));
        if (!is_escape && rest[at] == '"') {
            is_quoted = !is_quoted;
        } else {
            content += rest[is_escape ? ++at : at];
        }
    }
    rest.remove_prefix(at);
    return content;
}

}  // namespace

bool holds_times(const ColumnType& type) {
    return type.time_range || type.codec == Codec::date || type.codec == Codec::timestamp ||
           type.codec == Codec::timestamptz ||
           std::ranges::any_of(type.members, [](const TypeMember& member) { return holds_times(member.type); });
}

std::optional<std::string> with_plain_attributes(std::string_view literal, const ColumnType& type,
                                                 const RespellPart& respell) {
    std::string_view rest = trim(literal);
    if (!type.array && !rest.starts_with('(')) return std::nullopt;
    const ColumnType element = type.array ? type.element() : ColumnType();
    std::string whole;
    bool has_changed = false;
    for (std::size_t place = 0; !rest.empty() && (type.array || place < type.members.size()); ++place) {
        whole += rest.front();
        rest.remove_prefix(1);
        const char* const start = rest.data();
        const std::string content = take_unquoted(rest, type.array ? ",{}" : ",)");
        const ColumnType& part = type.array ? element : type.members[place].type;
        std::optional<std::string> other;
        if (!content.empty() && holds_times(part))
            other =
                part.codec == Codec::composite ? with_plain_attributes(content, part, respell) : respell(content, part);
        has_changed = has_changed || other;
        other ? append_array_element(whole, *other) : void(whole.append(start, rest.data()));
    }
    return has_changed ? std::optional(whole.append(rest)) : std::nullopt;
}

}  // namespace headrace::pg
