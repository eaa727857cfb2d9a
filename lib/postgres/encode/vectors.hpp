#pragma once

// The types of pgvector: vector, halfvec and sparsevec.

#include <optional>
#include <string>
#include <string_view>

#include "postgres/encode/cells.hpp"

namespace headrace::pg {

/// From lists, or from text.
[[nodiscard]] Encoder vector_encoder(Type from, Codec to);

/// Lists as the literals of that type.
[[nodiscard]] Column vector_texts(const Column& lists, Codec to);

/// The type's literal for numbers that are written as an array's literal, as NumPy prints them or, for a sparsevec,
/// with their zeros. Nothing for any other text.
[[nodiscard]] std::optional<std::string> plain_vector(std::string_view text, Codec to);

}  // namespace headrace::pg
