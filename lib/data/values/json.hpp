#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace headrace {

/// The text of each element, or nothing if this is not a JSON array.
[[nodiscard]] std::optional<std::vector<std::string_view>> json_elements(std::string_view json);

struct JsonMember {
    std::string key;
    std::string_view value;  ///< As it is spelt.
};

/// Nothing if this is not a JSON object.
[[nodiscard]] std::optional<std::vector<JsonMember>> json_members(std::string_view json);

/// A string's content, and any other value as it is spelt. Throws BadValue for a string that is not well formed.
[[nodiscard]] std::string json_unquote(std::string_view json);

[[nodiscard]] std::string json_quote(std::string_view text);

[[nodiscard]] bool is_json(std::string_view text);

/// Finds values inside JSON texts, and keeps its memory from one to the next. Use it from one thread at a time.
class JsonFinder {
public:
    JsonFinder();
    ~JsonFinder();

    /// The value, as it is spelt, that those keys or indexes lead to. It is of use until the next call. Nothing if
    /// there is none, or the text is no object or array. Throws BadValue if it starts as one and is not valid.
    [[nodiscard]] std::optional<std::string_view> find(std::string_view json, std::span<const std::string> steps);

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace headrace
