#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace headrace::avro {

/// Throws Damaged if there is no such codec.
void check_codec(const std::string& codec);

/// The records of one block of a container file. Throws Damaged, also if they have more than `most_bytes`.
[[nodiscard]] std::string unpack_block(const std::string& codec, std::string_view packed, std::size_t most_bytes);

}  // namespace headrace::avro
