#pragma once

// The fields of a rejected row, as Reject::reading has them. Reject files store this, so its form must not change.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/schema.hpp"

namespace headrace {

/// What one row's value adds to its field.
struct ValueNote {
    std::string_view zone{};               ///< In place of Field::zone. It is only written.
    std::optional<std::int32_t> offset{};  ///< See clocks.hpp.
    bool is_absent = false;
};

/// Writes a field of sampled text about which nothing is known as its name, and any other as an object.
class FieldsJson {
public:
    void add(const Field& field, const ValueNote& note = {});
    /// The members `match` and `fields` of a reading.
    [[nodiscard]] std::string members(Match match) const;

private:
    std::string list_;
};

struct StoredFields {
    Schema schema{};
    std::vector<ValueNote> notes{};
};

/// Throws nlohmann::json::exception or BadValue if the reading is damaged.
[[nodiscard]] StoredFields fields_of_reading(std::string_view reading);

}  // namespace headrace
