#pragma once

#include <hwy/targets.h>

#include <cstdint>

namespace headrace::test {

/// While it lives, the kernels use no better instruction set.
class OnlyTarget {
public:
    explicit OnlyTarget(std::int64_t target) {
        hwy::SetSupportedTargetsForTest(hwy::SupportedTargets() & ~(target - 1));
    }
    OnlyTarget(const OnlyTarget&) = delete;
    OnlyTarget& operator=(const OnlyTarget&) = delete;
    ~OnlyTarget() { hwy::SetSupportedTargetsForTest(0); }
};

}  // namespace headrace::test
