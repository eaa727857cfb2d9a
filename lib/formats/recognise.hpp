#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "formats/delimited_parser.hpp"
#include "headrace/files.hpp"
#include "headrace/source.hpp"

namespace headrace {

struct Recognised {
    DelimitedLayout layout{};    ///< Its schema is empty if the text has no record.
    std::size_t data_start = 0;  ///< Past the header, and any title above it.
    bool has_header = false;
};

/// Works out the delimiter, the header and the fields from the start of an input, and from the columns that its
/// sink expects. Throws where two readings are equally good. `head` is padded as a Buffer is.
[[nodiscard]] Recognised recognise(std::string_view head, const std::string& input, Dialect dialect,
                                   const FileOptions& options, const SourceContext& context);

}  // namespace headrace
