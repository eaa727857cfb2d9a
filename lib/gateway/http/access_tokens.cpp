#include <fmt/format.h>
#include <openssl/crypto.h>

#include <algorithm>
#include <fstream>
#include <optional>

#include "base/require.hpp"
#include "base/strings.hpp"
#include "headrace/http.hpp"

namespace headrace {
namespace {

/// Spaces and commas separate names, except inside SQL's double quotes.
std::optional<std::vector<std::string>> table_names_in(std::string_view text) {
    std::vector<std::string> names(1);
    bool is_quoted = false;
    for (const char c : text) {
        is_quoted = is_quoted != (c == '"');
        if (is_quoted || (c != ' ' && c != '\t' && c != ',')) {
            if (c == '#' && !is_quoted && names.back().empty()) break;
            names.back() += c;
        } else {
            names.emplace_back();
        }
    }
    std::erase(names, "");
    return is_quoted ? std::nullopt : std::optional(std::move(names));
}

}  // namespace

// No message quotes the file, since any word of it could be a secret.
std::vector<AccessToken> read_tokens(const std::filesystem::path& file) {
    const std::string name = printable(file.string(), 300);
    std::vector<AccessToken> tokens;
    std::ifstream stream(file);
    std::size_t number = 0;
    for (std::string text; std::getline(stream, text);) {
        if (number++ == 0 && text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
        const std::string_view line = trim(text);
        if (line.empty() || line.starts_with('#')) continue;
        const std::string secret(line.substr(0, line.find_first_of(" \t")));
        const std::optional<std::vector<std::string>> tables = table_names_in(line.substr(secret.size()));
        if (!tables) throw Error(ErrorCode::usage, fmt::format("{}: line {}: a quote is not closed", name, number));
        require(std::ranges::find(tokens, secret, &AccessToken::secret) == tokens.end(),
                fmt::format("{}: line {} has the token of an earlier line; list its tables on one", name, number));
        tokens.push_back({.secret = secret, .tables = *tables});
    }
    require(!tokens.empty(), name + " holds no token, or cannot be read");
    return tokens;
}

const AccessToken* find_token(std::span<const AccessToken> tokens, std::string_view authorization) {
    constexpr std::string_view scheme = "bearer ";
    if (!equal_in_any_case(authorization.substr(0, scheme.size()), scheme)) return nullptr;
    const std::string_view given = trim(authorization.substr(scheme.size()));
    const auto found = std::ranges::find_if(tokens, [&](const AccessToken& token) {
        return given.size() == token.secret.size() &&
               CRYPTO_memcmp(given.data(), token.secret.data(), given.size()) == 0;
    });
    return found != tokens.end() ? &*found : nullptr;
}

}  // namespace headrace
