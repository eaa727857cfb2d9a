#pragma once

// Arrow's extension types whose stored form is not their value.

#include <optional>
#include <string_view>

#include "data/arrow/slice.hpp"

namespace headrace::interchange {

/// The value of a key in a schema's metadata, or an empty text.
[[nodiscard]] std::string_view metadata_value(const ArrowSchema& schema, std::string_view key);

/// A type whose values Arrow holds as bytes.
struct Encoded {
    std::string_view name;
    Kind kind;
    bool is_number = false;       ///< It travels as text only because no Kind is wide enough.
    std::string_view declared{};  ///< PostgreSQL's counterpart, if the kind does not show it.
    /// Null if the bytes are just what `kind` stores.
    void (*decode)(std::string_view bytes, ColumnBuilder& out) = nullptr;
};

/// Null for any other type. Throws BadValue for one that would be loaded as something that it is not.
[[nodiscard]] const Encoded* encoding_of(const ArrowSchema& schema);

[[nodiscard]] Column import_encoded(const Slice& slice, const Encoded& encoded);

}  // namespace headrace::interchange
