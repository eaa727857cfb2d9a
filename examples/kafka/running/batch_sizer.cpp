#include "kafka/running/batch_sizer.hpp"

#include <algorithm>

namespace kafka {
namespace {

constexpr std::size_t each_length_up_to = 16;
constexpr std::size_t doubled_up_to = 1024;
/// Bad messages tend to come together, and each costs the work since the last commit.
constexpr std::size_t growth = 4;

}  // namespace

void BatchSizer::committed(std::size_t messages) {
    reaching_ = false;
    suspects_ -= std::min(suspects_, messages);
    if (suspects_ > 0) {
        stride_ = std::max<std::size_t>(suspects_ / 2, 1);
    } else {
        stride_ = stride_ > unlimited / growth ? unlimited : stride_ * growth;
    }
}

bool BatchSizer::reach_further(const Failure& failure) {
    if (!failure.mendable || failure.uncommitted < stride_) return false;
    stride_ = stride_ < each_length_up_to ? stride_ + 1 : (stride_ < doubled_up_to ? stride_ * 2 : unlimited);
    return reaching_ = true;
}

bool BatchSizer::failed(const Failure& failure) {
    if (reaching_ || (is_searching() && failure.uncommitted == 1)) {
        if (reach_further(failure)) return false;
        stride_ = 1;
        suspects_ = 0;
        reaching_ = false;
        return true;
    }
    suspects_ = failure.named ? *failure.named + 1 : failure.uncommitted;
    stride_ = std::max<std::size_t>(failure.named.value_or(suspects_ / 2), 1);
    return false;
}

}  // namespace kafka
