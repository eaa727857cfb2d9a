#pragma once

#include <arrow/filesystem/filesystem.h>

#include <memory>
#include <string>

#include "headrace/input.hpp"

namespace headrace {

[[nodiscard]] bool is_store_scheme(const std::string& scheme);
[[nodiscard]] bool is_google_scheme(const std::string& scheme);

/// A client for the bucket or container of an address, with its vendor's usual credentials. Throws Error.
[[nodiscard]] std::shared_ptr<arrow::fs::FileSystem> store_client(const Place::Address& address);

/// The address's path as that client takes it: the bucket or container, and the key.
[[nodiscard]] std::string path_in_store(const Place::Address& address);

}  // namespace headrace
