#pragma once

#include <cstdint>
#include <cstring>
#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kafka/values/json.hpp"

namespace headrace::kafka {

/// Makes what JsonParser would, from the values of a binary format. It writes the JSON text too, since any object may
/// be meant for a json column. Calls throw BadMessage past the parser's limits.
class JsonBuilder {
public:
    /// A member's name, as it is and as JSON spells it.
    struct Name {
        explicit Name(std::string_view name = {});

        std::string plain;
        std::string spelt;  ///< In quotes, with its colon.
    };

    void start();
    /// Names the next value. The name must outlive the result.
    void member(const Name& name) {
        separate();
        write(name.spelt);
        name_ = name.plain;
    }
    /// The same for a name that is only known now. It is copied.
    void member(std::string_view name);

    void null() { scalar("null", Json::Type::null); }
    void boolean(bool value) { scalar(value ? "true" : "false", Json::Type::boolean); }
    void number(std::string_view digits) { scalar(digits, Json::Type::number); }
    void integer(std::int64_t value);
    /// What JSON has no number for becomes a string.
    template <class Float>
    void real(Float value);
    /// The text is copied.
    void string(std::string_view text);

    /// An empty string to spell a value in, which keeps its memory.
    [[nodiscard]] std::string& scratch() { return scratch_.erase(); }

    /// Returns what close() takes.
    [[nodiscard]] std::size_t open(Json::Type type);
    void close(std::size_t opened);
    /// An array of what has been added. It holds until the next start().
    [[nodiscard]] const Json& finish();

private:
    char* room_for(std::size_t bytes) {
        if (size_ + bytes > text_.size()) grow(bytes);
        return text_.data() + size_;
    }
    std::string_view write(std::string_view bytes) {
        char* at = room_for(bytes.size());
        std::memcpy(at, bytes.data(), bytes.size());
        size_ += bytes.size();
        return {at, bytes.size()};
    }
    void separate() {
        if (std::exchange(needs_comma_, false)) write(",");
    }
    void add(std::string_view raw, std::string_view text, Json::Type type) {
        if (nodes_.size() == JsonParser::most_values) refuse_size();
        nodes_.emplace_back(std::exchange(name_, {}), raw, text, 1, type);
        needs_comma_ = true;
    }
    void scalar(std::string_view token, Json::Type type) {
        separate();
        const std::string_view raw = write(token);
        add(raw, raw, type);
    }
    /// Returns it with its quotes.
    std::string_view write_string(std::string_view text);
    [[nodiscard]] std::string_view content_of(std::string_view raw, std::string_view text);
    void grow(std::size_t bytes);
    [[noreturn]] static void refuse_size();

    std::vector<char> text_ = std::vector<char>(1024);
    std::size_t size_ = 0;
    std::vector<Json> nodes_;
    std::deque<std::string> unescaped_;
    std::string scratch_;
    std::string_view name_;
    std::size_t depth_ = 0;
    bool needs_comma_ = false;
};

}  // namespace headrace::kafka
