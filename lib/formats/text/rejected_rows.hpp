#pragma once

// A reject file is read as an archive is: each run of rows from one input is a member. So every row is read with the
// header, the dialect and the folders of the input that it came from.

#include <memory>
#include <string>

#include "formats/csv/delimited_parser.hpp"
#include "headrace/files.hpp"
#include "io/byte_stream.hpp"

namespace headrace {

/// What was worked out from a whole input, for its rejects to keep: they may be too few to show it themselves.
[[nodiscard]] std::string dialect_text(const DelimitedLayout& layout);

/// Each member has its input's path. Its text is one line for take_reading_of_rejects(), and then what the rows were
/// read from: their header, if they had one, and each `raw`.
[[nodiscard]] Members reject_members(std::unique_ptr<ByteStream> rejects, std::string name);

/// Takes a member's first line. That fills what the options leave open, and sets aside those that fit only the whole
/// input, such as its encoding and the lines above its header.
void take_reading_of_rejects(Lookahead& member, FileOptions& options, const std::stop_token& stop);

}  // namespace headrace
