#include "engine/graph/stage.hpp"

#include <utility>

namespace headrace {

Stage::Stage(LaneRoute route, Control& control, std::function<void(Lane&, std::size_t)> feed)
    : route_(std::move(route)), control_(&control), feed_(std::move(feed)) {}

void Stage::grow(std::size_t lanes) {
    const std::scoped_lock lock(mutex_);
    if (!threads_.empty() && running_ == 0) return;
    while (threads_.size() < lanes) {
        threads_.emplace_back([this, number = threads_.size()] { run(number); });
        ++running_;
    }
}

void Stage::run(std::size_t number) {
    control_->guard((*route_.topology)[route_.head].name, [&] {
        Lane lane(route_, number);
        feed_(lane, number);
        if (!control_->failed()) lane.finish();
    });
    const std::scoped_lock lock(mutex_);
    if (--running_ > 0) return;
    for (const auto& [node, inlet] : route_.inlets) inlet->end_stage();
    ended_.notify_all();
}

void Stage::wait() {
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [&] { return running_ == 0; });
}

}  // namespace headrace
