#pragma once

#include <memory>
#include <utility>

#include "headrace/operator.hpp"

namespace headrace {

template <class T, class... Args>
[[nodiscard]] OperatorFactory factory_of(Args... args) {
    return [... kept = std::move(args)]() -> std::unique_ptr<Operator> { return std::make_unique<T>(kept...); };
}

}  // namespace headrace
