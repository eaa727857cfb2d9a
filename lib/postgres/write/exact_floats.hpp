#pragma once

// Greenplum reads a float into a wider type first. So it rounds twice, and misses the nearest float if the text lies
// almost halfway between two. These functions spell such a value with more digits, and leave the others short.

#include "headrace/batch.hpp"

namespace headrace::pg {

/// Writes at most `longest_spelling` bytes, and returns their end.
template <class Float>
char* write_exact_float(char* at, Float number);

/// For texts that are floats, or array literals of them. One that is neither stays as it is.
template <class Float>
[[nodiscard]] Column with_exact_floats(const Column& texts, bool are_arrays);

}  // namespace headrace::pg
