#include "headrace/log_text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/strings.hpp"

namespace headrace {
namespace {

constexpr std::string_view stars = "***";

/// A password that is not percent-encoded may hold any sign, so it runs to the last @ of the word.
void hide_in_addresses(std::string& text) {
    for (std::size_t at = 0; (at = text.find(":/", at)) != std::string::npos; at += 2) {
        const std::size_t end = text.rfind('@', text.find_first_of(" \n", at));
        const std::size_t colon = text.find(':', at + 2);
        if (end != std::string::npos && colon < end) text.replace(colon + 1, end - colon - 1, stars);
    }
}

std::size_t end_of_value(const std::string& text, std::size_t start) {
    if (start >= text.size() || text[start] != '\'') return std::min(text.find_first_of(" &\n", start), text.size());
    std::size_t at = start + 1;
    while (at < text.size() && text[at] != '\'') at += text[at] == '\\' ? 2U : 1U;
    return std::min(at + 1, text.size());
}

void hide_in_settings(std::string& text) {
    for (std::size_t equals = 0; (equals = text.find('=', equals + 1)) != std::string::npos;) {
        const std::size_t name_end = text.find_last_not_of(' ', equals - 1) + 1;
        const std::size_t name_start = name_end == 0 ? 0 : text.find_last_of(" &?=", name_end - 1) + 1;
        const std::string name = ascii_lower(std::string_view(text).substr(name_start, name_end - name_start));
        const auto is_in_name = [&](std::string_view word) { return name.find(word) != std::string::npos; };
        if (std::ranges::none_of(std::array{"passw", "pwd", "secret", "token", "key.pem"}, is_in_name)) continue;
        const std::size_t start = std::min(text.find_first_not_of(' ', equals + 1), text.size());
        text.replace(start, end_of_value(text, start) - start, stars);
    }
}

}  // namespace

std::string without_secrets(std::string_view text) {
    std::string hidden(text);
    hide_in_addresses(hidden);
    hide_in_settings(hidden);
    return hidden;
}

std::string plain_text(std::string_view bytes) {
    const std::string escaped = fmt::format("{:?}", bytes);
    std::string text;
    for (std::size_t at = 1; at + 1 < escaped.size(); ++at) {
        if (escaped[at] == '\\' && (escaped[at + 1] == '"' || escaped[at + 1] == '\\')) ++at;
        text += escaped[at];
    }
    return text;
}

}  // namespace headrace
