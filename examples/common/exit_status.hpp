#pragma once

#include <exception>
#include <headrace/error.hpp>

namespace cli {

enum ExitStatus { all_loaded = 0, failed = 1, wrong_usage = 2, loaded_with_rejects = 3 };

[[nodiscard]] inline ExitStatus status_after(const std::exception& error) {
    const auto* known = dynamic_cast<const headrace::Error*>(&error);
    return known != nullptr && known->code() == headrace::ErrorCode::usage ? wrong_usage : failed;
}

}  // namespace cli
