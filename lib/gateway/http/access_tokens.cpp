#include <fmt/format.h>
#include <openssl/crypto.h>

#include <algorithm>
#include <fstream>
#include <optional>

#include "base/require.hpp"
#include "base/strings.hpp"
#include "gateway/reading/body.hpp"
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

const AccessToken* token_with(std::span<const AccessToken> tokens, std::string_view secret) {
    const auto found = std::ranges::find_if(tokens, [&](const AccessToken& token) {
        return secret.size() == token.secret.size() &&
               CRYPTO_memcmp(secret.data(), token.secret.data(), secret.size()) == 0;
    });
    return found != tokens.end() ? &*found : nullptr;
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
    const std::size_t space = std::min(authorization.find(' '), authorization.size());
    const std::string scheme = ascii_lower(authorization.substr(0, space));
    std::string given(trim(authorization.substr(space)));
    if (scheme == "bearer") return token_with(tokens, given);
    if (scheme != "token" && scheme != "basic") return nullptr;
    if (scheme == "basic") {
        given = from_base64(given).value_or("");
    } else if (const AccessToken* whole = token_with(tokens, given)) {
        return whole;
    }
    // The token is the password, whoever the user is.
    const std::size_t colon = given.find(':');
    return colon != std::string::npos ? token_with(tokens, std::string_view(given).substr(colon + 1)) : nullptr;
}

}  // namespace headrace
