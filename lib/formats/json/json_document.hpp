#pragma once

// Reads the rows of JSON documents of any size, by rewriting them as JSON Lines on the way.

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "headrace/input.hpp"

namespace headrace {

/// Throws a usage Error unless it is a path such as data.items, $.pages[*].rows or results[0].
void check_json_path(const std::string& path);

/// The rows of one or more documents: the elements of an array at the path, or an object that stands there.
/// A row keeps the line on which it starts. If the row before is on that line or a later one, it takes the next.
[[nodiscard]] std::unique_ptr<ByteStream> as_json_lines(std::unique_ptr<ByteStream> documents, std::string name,
                                                        const std::string& path, std::size_t max_depth);

/// The path of the first array of objects in the start of an object, which is likely to hold the rows.
[[nodiscard]] std::optional<std::string> likely_json_path(std::string_view start);

}  // namespace headrace
