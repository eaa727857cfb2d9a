#pragma once

#include <string>
#include <string_view>

namespace headrace::pg {

/// A user's script without the statements that begin and commit transactions, so that it can run inside ours.
/// Throws for a script that rolls back or prepares a transaction, since it would then mean something else.
[[nodiscard]] std::string as_one_transaction(std::string_view script);

}  // namespace headrace::pg
