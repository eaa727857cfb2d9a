#include "headrace/schema.hpp"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "base/names.hpp"
#include "base/strings.hpp"
#include "headrace/error.hpp"

namespace headrace {

std::string Type::name() const {
    static constexpr std::array names{"boolean", "int16",     "int32",       "int64",   "float32", "float64",
                                      "decimal", "text",      "bytes",       "json",    "uuid",    "date",
                                      "time",    "timestamp", "timestamptz", "interval"};
    std::string text = names.at(static_cast<std::size_t>(kind));
    if (kind == Kind::decimal) text += fmt::format("({})", scale);
    return list ? "list of " + text : text;
}

Schema::Schema(std::vector<Field> fields, Match match)
    : fields_(std::make_shared<const std::vector<Field>>(std::move(fields))), match_(match) {}

const std::vector<Field>& Schema::fields() const {
    static const std::vector<Field> none;
    return fields_ ? *fields_ : none;
}

std::optional<std::size_t> Schema::find(std::string_view name) const {
    for (std::size_t i = 0; i < size(); ++i) {
        if (fields()[i].name == name) return i;
    }
    for (const auto key_of : {name_key, loose_name_key}) {
        const std::string key = key_of(name);
        std::optional<std::size_t> found;
        for (std::size_t i = 0; i < size(); ++i) {
            if (key_of(fields()[i].name) != key) continue;
            if (found) return std::nullopt;
            found = i;
        }
        if (found) return found;
    }
    return std::nullopt;
}

std::size_t Schema::index_of(std::string_view name) const {
    if (const auto index = find(name)) return *index;
    std::string names;
    for (const Field& field : fields()) names += (names.empty() ? "" : ", ") + field.name;
    throw Error(ErrorCode::usage,
                fmt::format("there is no field {} among: {}", in_quotes(name), printable(names, 500)));
}

bool Schema::operator==(const Schema& other) const {
    return match_ == other.match_ && (fields_ == other.fields_ || fields() == other.fields());
}

}  // namespace headrace
