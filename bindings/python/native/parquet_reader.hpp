#pragma once

#include <headrace/parquet.hpp>

namespace binding {

/// Arrow's libraries are slow to start, so Parquet is in a module of its own, which offers this in a capsule.
struct ParquetReader {
    static constexpr const char* capsule_name = "headrace._parquet.reader";
    decltype(&headrace::read_parquet) read;
};

}  // namespace binding
