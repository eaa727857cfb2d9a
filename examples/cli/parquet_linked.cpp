#include <headrace/parquet.hpp>

#include "load.hpp"

namespace cli {

std::shared_ptr<headrace::Source> parquet_source(const LoadCommand& command) {
    return headrace::read_parquet(command.files);
}

}  // namespace cli
