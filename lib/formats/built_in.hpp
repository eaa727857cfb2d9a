#pragma once

#include <span>
#include <string_view>

#include "headrace/input.hpp"

namespace headrace {

/// A format other than text that is known without the library that reads it.
struct BuiltInFormat {
    const char* name;
    const char* title;    ///< As in "x is a Parquet file".
    const char* library;  ///< The CMake target's and the module's name. Null if the core reads it.
    bool (*recognises)(const Input& input, std::string_view start);
    const char* media_type = "";
};

[[nodiscard]] std::span<const BuiltInFormat> built_in_formats();
[[nodiscard]] const BuiltInFormat* built_in_format(std::string_view name);

}  // namespace headrace
