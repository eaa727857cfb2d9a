#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "formats/csv/delimited_parser.hpp"
#include "formats/text/parser.hpp"
#include "formats/text/record_splitter.hpp"
#include "headrace/files.hpp"
#include "headrace/source.hpp"

namespace headrace {

/// One input, looked into and ready to be cut and parsed.
struct TextInput {
    Schema schema{};  ///< Empty if the input has no row and no header.
    std::unique_ptr<RecordSplitter> splitter{};
    std::shared_ptr<const Parser> parser{};
    std::uint64_t reading = 0;        ///< A hash of its header, and of the options that decide what its rows mean.
    std::uint64_t lines_skipped = 0;  ///< Above the header.
    bool small = false;               ///< All of it fits one range.
};

/// A range that an earlier run has committed, as its checkpoint describes it.
struct CommittedRange {
    std::uint64_t offset = 0;
    std::size_t size = 0;
    std::uint64_t hash = 0;
    bool hashes_text = false;  ///< The hash is of the range's text too, and not of the reading alone.
};

/// What is known about an input apart from its bytes.
struct TextOrigin {
    std::string name{};
    std::string hint = Format::automatic;  ///< What its extension suggests.
    std::optional<CommittedRange> committed{};
};

/// What the options say, with nothing sniffed.
[[nodiscard]] Dialect dialect_of(const FileOptions& file);
/// The same for a layout, which has no schema yet.
[[nodiscard]] DelimitedLayout layout_of(const FileOptions& file, const Dialect& dialect);

[[nodiscard]] TextInput open_text(std::unique_ptr<ByteStream> bytes, const TextOrigin& origin,
                                  const FileOptions& options, const SourceContext& context, std::size_t range_bytes);

}  // namespace headrace
