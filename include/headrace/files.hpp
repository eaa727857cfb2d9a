#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/format.hpp"
#include "headrace/input.hpp"
#include "headrace/source.hpp"

namespace headrace {

// NOLINTBEGIN(*-explicit-*): an option is written as its plain value
/// What separates fields: one character, such as ';', or a longer text, such as "||".
struct Delimiter {
    Delimiter(char character) : text(1, character) {}
    Delimiter(const char* characters) : text(characters) {}
    Delimiter(std::string characters) : text(std::move(characters)) {}
    bool operator==(const Delimiter&) const = default;

    std::string text;
};

/// The fields that mean NULL: one, as in "NA", or several, as in {"NA", "-"}.
struct NullWords {
    NullWords() = default;
    NullWords(const char* word) : words{word} {}
    NullWords(std::string word) : words{std::move(word)} {}
    NullWords(std::initializer_list<std::string> several) : words(several) {}

    std::vector<std::string> words;
};
// NOLINTEND(*-explicit-*)

/// How to read inputs. What is not given is worked out from the start of each input, and
/// listed in Report::decisions. An input that could be read in two ways is refused.
struct FileOptions {
    std::string format = Format::automatic;  ///< The name of one that is built in, or among `formats`.
    std::optional<Delimiter> delimiter{};
    /// The character that encloses fields. '\0' says that there is none, so that quotes are data.
    std::optional<char> quote{};
    /// What stands before a quote inside a quoted field: a backslash, or a second quote.
    std::optional<char> escape{};
    /// Whether the first line, after titles and comments, names the fields.
    std::optional<bool> header{};
    /// Exactly so many lines stand above the header or, without one, above the first row.
    std::optional<std::size_t> skip_lines{};
    /// Lines that start with this are comments.
    std::optional<std::string> comment{};
    /// Every line below the header is a row, even one that looks like a comment, a second header or a total.
    bool keep_lines = false;
    /// The whole, unquoted fields that mean NULL. Without any: the empty field, or \N in the text format.
    NullWords null_as{};
    /// Those fields mean NULL also in quotes, as in files that quote everything.
    bool quoted_nulls = false;
    /// Whether to drop the spaces around each field, outside quotes.
    std::optional<bool> trim{};
    /// A PostgreSQL name such as LATIN1 or WIN1252, or an iconv name such as UTF-16. Empty is what the byte order
    /// mark declares, or else UTF-8.
    std::string encoding{};

    /// The name, or the number from 1, of a workbook's sheet. Empty is the only one that has rows or fits the table.
    std::string sheet{};
    /// Where a JSON document has its rows, as in data.items or pages[*].rows.
    std::string json_path{};
    /// A pattern such as *.csv for the files of an archive that are to be read. Empty is all.
    std::string members{};

    /// The longest record; at most 1 GiB. It is also how soon an unclosed quote is noticed.
    std::size_t max_row_bytes = std::size_t{64} << 20;
    /// The deepest nesting in a line of JSON.
    std::size_t max_json_depth = 1000;
    /// Past its first 256 MiB, how many times its own size a compressed file may unpack to. 0 is no limit.
    std::uint64_t max_expansion = 1000;

    Formats formats{};
    /// For addresses other than this machine's files. A later one outranks an earlier.
    std::vector<std::shared_ptr<const Place>> places{};
};

/// Adds Parquet, Arrow, zip, tar, xlsx, the web and the object stores, from the libraries headrace-*.so in that folder,
/// which are installed beside the command. They are slow to start, so each is loaded only once an input needs it.
HEADRACE_API void add_modules(FileOptions& options, const std::filesystem::path& folder);

/// The inputs at some addresses, each of which is a file, "-" for standard input, a folder, a pattern with *, ** or ?,
/// or an address of one of the options' `places`. Those of one address are in the order of their paths.
/// Hidden and marker files are left out. Throws if an address has no input, or is a Delta, Iceberg or Hudi table.
[[nodiscard]] HEADRACE_API std::vector<std::shared_ptr<Input>> find_inputs(
    const std::vector<std::filesystem::path>& addresses, const FileOptions& options = {},
    const std::stop_token& stop = {});

/// Reads the inputs one after the other, each by its own format and in parallel ranges. What is packed with gzip,
/// zstd, xz or bzip2 is unpacked.
[[nodiscard]] HEADRACE_API std::shared_ptr<Source> read_inputs(std::vector<std::shared_ptr<Input>> inputs,
                                                               FileOptions options = {});

/// The same for what find_inputs() finds. Throws at once if a file cannot be read.
[[nodiscard]] HEADRACE_API std::shared_ptr<Source> read_files(const std::vector<std::filesystem::path>& paths,
                                                              FileOptions options = {});

[[nodiscard]] HEADRACE_API std::shared_ptr<Source> read_file(const std::filesystem::path& path,
                                                             FileOptions options = {});

/// Reads delimited rows that come in pieces, such as messages: each value holds whole rows of these fields, in UTF-8,
/// with no header. In one of the options' `formats`, it is an input of its own, whose fields go by name.
/// A row's line, and a reject's, is the index of its piece. The chunk has at most one batch.
[[nodiscard]] HEADRACE_API Chunk parse_pieces(const Column& pieces, const std::vector<std::string>& fields,
                                              const FileOptions& options = {});

}  // namespace headrace
