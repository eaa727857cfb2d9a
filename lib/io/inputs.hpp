#pragma once

#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/input.hpp"

namespace headrace {

using Inputs = std::vector<std::shared_ptr<Input>>;

/// Throws if one cannot be read.
[[nodiscard]] Inputs file_inputs(const std::vector<std::filesystem::path>& paths);
/// The bytes must outlive it.
[[nodiscard]] std::shared_ptr<Input> borrowed_input(std::string path, std::string_view bytes);
/// In lower case, with its dot, and without that of gzip or zstd after it.
[[nodiscard]] std::string extension_of(const Input& input);
/// A hash of every byte of inputs that have a size. Labels store it, so it must never change.
[[nodiscard]] std::string fingerprint_of(const Inputs& inputs, const std::stop_token& stop);

}  // namespace headrace
