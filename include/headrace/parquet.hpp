#pragma once

// In the library headrace::parquet, which needs Arrow C++.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/format.hpp"
#include "headrace/source.hpp"

namespace headrace {

/// For FileOptions::formats, so that Parquet and other formats can share a load.
[[nodiscard]] HEADRACE_API std::shared_ptr<const Format> parquet_format();

/// The same for Arrow's IPC files and streams.
[[nodiscard]] HEADRACE_API std::shared_ptr<const Format> arrow_format();

/// Reads Parquet files, with row groups in parallel. A row's line is its number in its file.
/// Throws at once if a file cannot be read.
[[nodiscard]] HEADRACE_API std::shared_ptr<Source> read_parquet(const std::vector<std::filesystem::path>& paths);

/// A Parquet file that the program reads itself, as from memory or an object store.
struct ParquetInput {
    std::string name{};  ///< What errors call it.
    std::uint64_t size = 0;
    RangeReader read{};
    std::size_t block_bytes = std::size_t{64} << 10;  ///< How much of a column is asked for at a time.
    /// The fields to read, by their exact names; it must have one of them. Empty is all.
    std::vector<std::string> fields{};
};

/// As read_parquet(), but it cannot take a label.
[[nodiscard]] HEADRACE_API std::shared_ptr<Source> read_parquet_input(ParquetInput input);

}  // namespace headrace
