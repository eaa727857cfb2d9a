#include "formats/text/rejected_rows.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <optional>

#include "base/strings.hpp"
#include "headrace/error.hpp"

namespace headrace {
namespace {

/// Reads a reject file as the text that its rows were cut from.
class RejectedRows final : public ByteStream {
public:
    RejectedRows(std::unique_ptr<ByteStream> rejects, std::string name)
        : input_(std::move(rejects)), name_(std::move(name)) {}

    std::optional<std::size_t> read(std::span<char> into, const ReadWait& wait) override {
        if (given_ == text_.size()) {
            text_.clear();
            given_ = 0;
        }
        while (text_.size() - given_ < into.size() && add_line(wait.stop)) {
        }
        const std::size_t count = text_.copy(into.data(), into.size(), given_);
        given_ += count;
        return count;
    }

private:
    /// False at the end.
    bool add_line(const std::stop_token& stop) {
        std::string_view ahead = input_.peek(1, {.stop = stop});
        while (ahead.find('\n') == std::string_view::npos && !input_.sees_end())
            ahead = input_.peek(2 * ahead.size(), {.stop = stop});
        if (ahead.empty()) return false;
        const std::string_view line = ahead.substr(0, ahead.find('\n'));
        ++line_;
        if (!trim(line).empty()) add_reject(nlohmann::json::parse(line, nullptr, false));
        input_.skip(std::min(line.size() + 1, ahead.size()));
        return true;
    }

    void add_reject(const nlohmann::json& reject) {
        const auto refuse = [&](std::string_view why, std::string remedy) {
            return Error(ErrorCode::input, fmt::format("{}: line {} {}", name_, line_, why), std::move(remedy));
        };
        const auto has_text = [&](const char* key) { return reject.contains(key) && reject[key].is_string(); };
        if (!has_text("raw"))
            throw refuse("is not a rejected row", "Each line must be a JSON object with the key raw.");
        if (reject.contains("raw_hex"))
            throw refuse("had bytes that are not UTF-8", "Put the right characters into raw, and remove raw_hex.");
        const std::string header = has_text("header") ? reject["header"].get<std::string>() : "";
        if (!header_ && !header.empty()) text_.append(header).append("\n");
        if (header_.value_or(header) != header)
            throw refuse("has another header than the lines above it",
                         "Give the rejects of each input a file of their own.");
        header_ = header;
        text_.append(reject["raw"].get_ref<const std::string&>()).append("\n");
    }

    Lookahead input_;
    std::string name_;
    std::uint64_t line_ = 0;
    std::optional<std::string> header_;
    std::string text_;
    std::size_t given_ = 0;
};

}  // namespace

std::unique_ptr<ByteStream> rejected_rows(std::unique_ptr<ByteStream> rejects, std::string name) {
    return std::make_unique<RejectedRows>(std::move(rejects), std::move(name));
}

}  // namespace headrace
