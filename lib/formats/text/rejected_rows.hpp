#pragma once

#include <memory>
#include <string>

#include "io/byte_stream.hpp"

namespace headrace {

/// Turns a reject file back into what its rows were read from: their header, if they had one, and then each `raw`.
[[nodiscard]] std::unique_ptr<ByteStream> rejected_rows(std::unique_ptr<ByteStream> rejects, std::string name);

}  // namespace headrace
