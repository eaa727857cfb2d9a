#pragma once

#include "headrace/source.hpp"

namespace headrace {

class SourceAccess {
public:
    /// Lets the default Source::next_split() hand out its one split again.
    static void rewind(Source& source) { source.handed_out_ = false; }
};

}  // namespace headrace
