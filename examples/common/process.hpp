#pragma once

#include <filesystem>
#include <headrace/log.hpp>
#include <stop_token>
#include <string>
#include <string_view>

namespace cli {

/// One line, after the time.
void log_to_standard_error(headrace::LogLevel level, std::string_view text);

/// The first signal asks for an end, and the second makes one. Call it before there are other threads.
[[nodiscard]] std::stop_token stop_on_signals();

[[nodiscard]] std::string host_name();

/// Or each batch's buffers would go back to the kernel, and come again page by page.
void keep_freed_buffers();

[[nodiscard]] std::filesystem::path beside_this_program(const char* name);

}  // namespace cli
