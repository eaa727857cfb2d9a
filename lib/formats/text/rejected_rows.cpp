#include "formats/text/rejected_rows.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <optional>
#include <utility>

#include "base/strings.hpp"
#include "headrace/error.hpp"

namespace headrace {
namespace {

using Json = nlohmann::json;

constexpr std::string_view before_delimiter = " delimiter=";

/// At least the next whole line that is not blank, unless the input ends before.
std::string_view peek_line(Lookahead& input, const std::stop_token& stop) {
    std::string_view ahead = input.peek(1, {.stop = stop});
    while (ahead.find('\n', ahead.find_first_not_of(" \t\r\n")) == std::string_view::npos && !input.sees_end())
        ahead = input.peek(2 * ahead.size(), {.stop = stop});
    return ahead;
}

std::string text_in(const Json& reject, const char* key) {
    return reject.contains(key) && reject[key].is_string() ? reject[key].get<std::string>() : "";
}

/// What the rows of one member share.
struct RowSource {
    std::string input;
    std::string header;
    std::string dialect;
    bool operator==(const RowSource&) const = default;
};

/// Reads a reject file one row ahead.
class RejectReader {
public:
    struct Row {
        RowSource source;
        std::string raw;
    };

    RejectReader(std::unique_ptr<ByteStream> rejects, std::string name)
        : input_(std::make_unique<Lookahead>(std::move(rejects))), name_(std::move(name)) {}

    /// Null at the end.
    [[nodiscard]] const Row* peek(const std::stop_token& stop) {
        if (line_ == 0) decode(stop);
        while (!next_) {
            const std::string_view ahead = peek_line(*input_, stop);
            if (ahead.empty()) return nullptr;
            const std::string_view line = ahead.substr(0, ahead.find('\n'));
            ++line_;
            if (!trim(line).empty()) next_ = row_of(Json::parse(line, nullptr, false));
            input_->skip(std::min(line.size() + 1, ahead.size()));
        }
        return &*next_;
    }

    /// Nothing unless the next row is from there.
    [[nodiscard]] std::optional<Row> take_from(const RowSource& source, const std::stop_token& stop) {
        const Row* row = peek(stop);
        return row != nullptr && row->source == source ? std::exchange(next_, std::nullopt) : std::nullopt;
    }

private:
    /// An editor may have saved the file in another encoding.
    void decode(const std::stop_token& stop) {
        const std::string declared = declared_encoding(*input_, stop);
        if (!is_utf8_encoding(declared)) input_ = std::make_unique<Lookahead>(as_utf8(std::move(input_), declared));
    }

    [[nodiscard]] Row row_of(const Json& reject) const {
        const auto refuse = [&](std::string_view why, std::string remedy) {
            return Error(ErrorCode::input, fmt::format("{}: line {} {}", name_, line_, why), std::move(remedy));
        };
        if (!reject.contains("raw") || !reject["raw"].is_string())
            throw refuse("is not a rejected row", "Each line must be a JSON object with the key raw.");
        if (reject.contains("raw_hex"))
            throw refuse("had bytes that are not UTF-8", "Put the right characters into raw, and remove raw_hex.");
        return {.source = {.input = text_in(reject, "input"),
                           .header = text_in(reject, "header"),
                           .dialect = text_in(reject, "dialect")},
                .raw = text_in(reject, "raw")};
    }

    std::unique_ptr<Lookahead> input_;
    std::string name_;
    std::uint64_t line_ = 0;
    std::optional<Row> next_;
};

/// The text of one member.
class RejectedRows final : public ByteStream {
public:
    RejectedRows(std::shared_ptr<RejectReader> reader, RowSource source)
        : reader_(std::move(reader)), source_(std::move(source)) {
        text_ = Json{{"dialect", source_.dialect}, {"header", !source_.header.empty()}}.dump() + '\n';
        if (!source_.header.empty()) text_ += source_.header + '\n';
    }

    std::optional<std::size_t> read(std::span<char> into, const ReadWait& wait) override {
        if (given_ == text_.size()) {
            text_.clear();
            given_ = 0;
        }
        while (text_.size() - given_ < into.size()) {
            const std::optional<RejectReader::Row> row = reader_->take_from(source_, wait.stop);
            if (!row) break;
            text_.append(row->raw).append("\n");
        }
        const std::size_t count = text_.copy(into.data(), into.size(), given_);
        given_ += count;
        return count;
    }

private:
    std::shared_ptr<RejectReader> reader_;
    RowSource source_;
    std::string text_;
    std::size_t given_ = 0;
};

}  // namespace

std::string dialect_text(const DelimitedLayout& layout) {
    const Dialect& dialect = layout.dialect;
    std::string text = dialect.syntax == Syntax::text ? "text" : "csv";
    if (dialect.syntax == Syntax::csv) {
        if (dialect.quote == '\0') text += " no-quotes";
        if (dialect.quote == '\'') text += " single-quotes";
        if (dialect.backslash_escapes) text += " backslashes";
        if (layout.trim) text += " trim";
        if (std::ranges::find(layout.null_as, "\\N") != layout.null_as.end()) text += " null-marks";
    }
    return text.append(before_delimiter).append(dialect.delimiter);
}

Members reject_members(std::unique_ptr<ByteStream> rejects, std::string name) {
    return [reader = std::make_shared<RejectReader>(std::move(rejects), std::move(name))](
               const std::stop_token& stop) -> std::optional<Member> {
        const RejectReader::Row* first = reader->peek(stop);
        if (first == nullptr) return std::nullopt;
        return Member{.path = first->source.input, .bytes = std::make_unique<RejectedRows>(reader, first->source)};
    };
}

void take_reading_of_rejects(Lookahead& member, FileOptions& options, const std::stop_token& stop) {
    const std::string_view ahead = peek_line(member, stop);
    const std::string_view line = ahead.substr(0, ahead.find('\n'));
    const Json reading = Json::parse(line, nullptr, false);
    if (!reading.is_object()) throw Error(ErrorCode::usage, "the format rejects is only for files");
    member.skip(std::min(line.size() + 1, ahead.size()));
    options.format = Format::automatic;
    options.keep_lines = true;
    options.skip_lines = std::nullopt;
    options.encoding = options.json_path = "";
    if (reading.value("header", Json()) == false) options.header = false;

    const std::string text = text_in(reading, "dialect");
    const std::size_t words_end = text.find(before_delimiter);
    if (words_end == std::string::npos || words_end + before_delimiter.size() == text.size()) return;
    const auto says = [&](const char* word) { return text.find(word) < words_end; };
    if (!options.delimiter) options.delimiter = text.substr(words_end + before_delimiter.size());
    options.format = says("text") ? Format::text : Format::csv;
    if (says("text")) return;
    if (!options.quote) options.quote = says("no-quotes") ? '\0' : (says("single-quotes") ? '\'' : '"');
    if (!options.escape) options.escape = says("backslashes") ? '\\' : '"';
    if (!options.trim) options.trim = says("trim");
    if (options.null_as.words.empty()) options.null_as = says("null-marks") ? NullWords{"", "\\N"} : NullWords("");
}

}  // namespace headrace
