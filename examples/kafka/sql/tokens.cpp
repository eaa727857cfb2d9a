#include "kafka/sql/tokens.hpp"

#include <fmt/format.h>

#include <cctype>
#include <ranges>

#include "kafka/library.hpp"
#include "kafka/text.hpp"

namespace kafka {
namespace {

bool is_in_word(char c) {
    const auto byte = static_cast<unsigned char>(c);
    return byte >= 0x80 || std::isalnum(byte) != 0 || std::string_view("_.-/$@:").find(c) != std::string_view::npos;
}

std::string_view past_space(std::string_view text) {
    while (true) {
        text = text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
        const std::string_view closer =
            text.starts_with("/*") ? "*/" : (text.starts_with("--") || text.starts_with('#') ? "\n" : "");
        if (closer.empty()) return text;
        const std::size_t end = text.find(closer);
        text.remove_prefix(end == std::string_view::npos ? text.size() : end + closer.size());
    }
}

}  // namespace

Tokens::Token Tokens::read(std::string_view text) {
    const char first = text.front();
    if (first != '\'' && first != '"' && first != '`') {
        const auto length = static_cast<std::size_t>(std::ranges::find_if_not(text, is_in_word) - text.begin());
        const std::string_view raw = text.substr(0, text.starts_with("\\G") ? 2 : std::max<std::size_t>(length, 1));
        return {length > 0 ? Token::Kind::word : Token::Kind::sign, std::string(raw), raw};
    }
    std::string content;
    for (std::size_t at = 1; at < text.size(); ++at) {
        if (text[at] == first && (++at == text.size() || text[at] != first))
            return {Token::Kind::string, content, text.substr(0, at)};
        content += text[at];
    }
    wrong("a quote is never closed");
}

std::vector<Tokens> Tokens::of_script(std::string_view script) {
    if (script.starts_with("\xEF\xBB\xBF")) script.remove_prefix(3);
    std::vector<Tokens> statements(1);
    for (script = past_space(script); !script.empty(); script = past_space(script)) {
        Token token = read(script);
        script.remove_prefix(token.raw.size());
        if (token.raw == ";" || token.raw == "\\G") {
            statements.back().vertical_ = token.raw != ";";
            statements.emplace_back();
        } else {
            statements.back().tokens_.push_back(std::move(token));
        }
    }
    std::erase_if(statements, [](const Tokens& statement) { return statement.at_end(); });
    return statements;
}

bool Tokens::skip(std::string_view words) {
    std::size_t at = next_;
    for (const auto word : std::views::split(words, ' ')) {
        if (at == tokens_.size() || lower(tokens_[at++].raw) != lower({word.begin(), word.end()})) return false;
    }
    next_ = at;
    return true;
}

void Tokens::expect(std::string_view words) {
    if (!skip(words)) refuse(words);
}

std::string Tokens::take(std::string_view what) {
    if (at_end() || tokens_[next_].kind == Token::Kind::sign) refuse(what);
    return tokens_[next_++].text;
}

void Tokens::expect_end() const {
    if (!at_end()) refuse("the end of the statement");
}

void Tokens::refuse(std::string_view expected) const {
    wrong(fmt::format("expected {}, {}", expected,
                      at_end() ? "but the statement ends" : "not " + shown(tokens_[next_].text)));
}

std::string Tokens::take_all(std::string_view from, std::string_view to) {
    next_ = tokens_.size();
    std::string text;
    const char* copied = tokens_.front().raw.data();
    for (const Token& token : tokens_) {
        text.append(copied, token.raw.data()).append(lower(token.raw) == from ? to : token.raw);
        copied = token.raw.data() + token.raw.size();
    }
    return text;
}

}  // namespace kafka
