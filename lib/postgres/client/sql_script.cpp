#include "postgres/client/sql_script.hpp"

#include <algorithm>
#include <vector>

#include "base/strings.hpp"
#include "headrace/error.hpp"

namespace headrace::pg {
namespace {

bool is_in_word(char c) {
    const auto byte = static_cast<unsigned char>(c);
    return byte >= 0x80 || c == '_' || (c >= '0' && c <= '9') || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
}

std::size_t after(std::string_view text, std::string_view end, std::size_t from) {
    const std::size_t at = text.find(end, from);
    return at == std::string_view::npos ? text.size() : at + end.size();
}

/// Comments of this kind nest.
std::size_t block_comment_size(std::string_view text) {
    std::size_t at = 2;
    for (int depth = 1; depth > 0 && at < text.size();) {
        const std::string_view pair = text.substr(at, 2);
        depth += static_cast<int>(pair == "/*") - static_cast<int>(pair == "*/");
        at += pair == "/*" || pair == "*/" ? 2U : 1U;
    }
    return at;
}

/// For E'...', in which a backslash protects the next character.
std::size_t escaped_string_size(std::string_view text) {
    std::size_t at = 2;
    while (at < text.size() && (text[at] != '\'' || text.substr(at, 2) == "''"))
        at += text[at] == '\\' || text[at] == '\'' ? 2U : 1U;
    return std::min(at + 1, text.size());
}

/// The size of the comment, string, name, word or single character that the text starts with.
std::size_t token_size(std::string_view text) {
    if (text.starts_with("--")) return std::min(text.find_first_of("\r\n"), text.size());
    if (text.starts_with("/*")) return block_comment_size(text);
    if (text.starts_with("E'") || text.starts_with("e'")) return escaped_string_size(text);
    if (text[0] == '\'' || text[0] == '"') return after(text, text.substr(0, 1), 1);
    if (text[0] != '$' && !is_in_word(text[0])) return 1;
    std::size_t end = 1;
    while (end < text.size() && (is_in_word(text[end]) || (text[end] == '$' && text[0] != '$'))) ++end;
    const bool opens_dollar_quote = text[0] == '$' && end < text.size() && text[end] == '$';
    return opens_dollar_quote ? after(text, text.substr(0, end + 1), end + 1) : end;
}

/// Takes the next statement off the script, and gives its words in lower case.
std::vector<std::string> take_statement(std::string_view& script) {
    std::vector<std::string> words;
    // Semicolons also stand inside a rule's parentheses, and in a function's BEGIN ATOMIC ... END.
    int parentheses = 0;
    int blocks = 0;
    while (!script.empty()) {
        const std::string_view token = script.substr(0, token_size(script));
        script.remove_prefix(token.size());
        if (token == ";" && parentheses <= 0 && blocks == 0) break;
        parentheses += static_cast<int>(token == "(") - static_cast<int>(token == ")");
        if (!is_in_word(token[0])) continue;
        const bool follows_begin = !words.empty() && words.back() == "begin";
        const std::string& word = words.emplace_back(ascii_lower(token));
        if ((follows_begin && word == "atomic") || (blocks > 0 && word == "case")) ++blocks;
        if (blocks > 0 && word == "end") --blocks;
    }
    return words;
}

}  // namespace

std::string as_one_transaction(std::string_view script) {
    std::string kept;
    while (!script.empty()) {
        const std::string_view rest = script;
        std::vector<std::string> words = take_statement(script);
        words.resize(3);
        const std::string& verb = words[0];
        const bool undoes = verb == "abort" || (verb == "rollback" && words[1] != "to" && words[2] != "to");
        if (undoes || (verb == "prepare" && words[1] == "transaction")) {
            throw Error(ErrorCode::usage,
                        "`init_sql` runs in the load's transaction, and cannot roll it back or prepare it",
                        "Use a savepoint to undo a part of it.");
        }
        const bool commits = verb == "end" || (verb == "commit" && words[1] != "prepared");
        if (!commits && verb != "begin" && verb != "start") kept += rest.substr(0, rest.size() - script.size());
    }
    return kept;
}

}  // namespace headrace::pg
