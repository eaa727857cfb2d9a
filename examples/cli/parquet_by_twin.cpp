#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "load.hpp"

namespace cli {

std::shared_ptr<headrace::Source> parquet_source(const LoadCommand& command) {
    const std::filesystem::path twin =
        std::filesystem::read_symlink("/proc/self/exe").replace_filename("headrace-parquet");
    execv(twin.c_str(), command.arguments);
    throw headrace::Error(headrace::ErrorCode::input,
                          fmt::format("Parquet is read by {}, which cannot be run: {}", twin.string(),
                                      std::generic_category().message(errno)),
                          "Build headrace with -DHEADRACE_PARQUET=ON.");
}

}  // namespace cli
