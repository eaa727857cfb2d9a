#pragma once

#include <cstddef>
#include <string>

#include "formats/text/parser.hpp"
#include "headrace/schema.hpp"

namespace headrace {

/// One JSON object a line. A value becomes text as it is spelt, so numbers keep every digit; a field whose
/// column takes JSON or an array keeps it as JSON. A key that the schema lacks adds a field to its batch.
class JsonLinesParser final : public Parser {
public:
    struct Setup {
        std::string input{};
        Schema schema{};
        Schema expected{};
        std::string reading{};  ///< For Reject::reading.
        std::size_t max_depth = 0;
        bool all_json = false;       ///< Every new field keeps its values as JSON.
        bool guesses_types = false;  ///< A new field looks like its first value.
    };

    explicit JsonLinesParser(Setup setup) : setup_(std::move(setup)) {}

    /// The type of a field whose column has the type `wanted`.
    [[nodiscard]] static Type type_for(Type wanted) {
        return wanted.list || wanted.kind == Kind::json ? Kind::json : Kind::text;
    }

    [[nodiscard]] Chunk parse(const Range& range, RangeCursor& cursor) const override;

private:
    class Pass;

    Setup setup_;
    BufferPool scratch_;
    BufferPool indexes_;
};

}  // namespace headrace
