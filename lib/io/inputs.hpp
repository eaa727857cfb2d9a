#pragma once

#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/error.hpp"
#include "headrace/input.hpp"

namespace headrace {

using Inputs = std::vector<std::shared_ptr<Input>>;

/// Throws if one cannot be read.
[[nodiscard]] Inputs file_inputs(const std::vector<std::filesystem::path>& paths);
/// The bytes must outlive it.
[[nodiscard]] std::shared_ptr<Input> borrowed_input(std::string path, std::string_view bytes);
/// A file that a folder holds. If it cannot be read, only refresh() and open() say so.
[[nodiscard]] std::shared_ptr<Input> listed_file_input(std::filesystem::path path);
/// In lower case, with its dot, and without that of a compression after it.
[[nodiscard]] std::string extension_of(std::string_view path);
[[nodiscard]] inline std::string extension_of(const Input& input) {
    return extension_of(input.path());
}

[[noreturn]] inline void refuse_changed_while_read(const std::string& name) {
    throw Error(ErrorCode::input, name + " has changed while it was being loaded",
                "Load it once its writer has finished. To load a file that grows, pipe it in.");
}

/// A hash of every byte of inputs that have a size. Labels store it, so it must never change.
[[nodiscard]] std::string fingerprint_of(const Inputs& inputs, const std::stop_token& stop);

}  // namespace headrace
