#pragma once

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/graph/lane.hpp"
#include "engine/job/control.hpp"

namespace headrace {

/// The threads that run one route.
class Stage {
public:
    /// `feed` brings a lane its rows, and returns at their end.
    Stage(LaneRoute route, Control& control, std::function<void(Lane&, std::size_t number)> feed);

    /// Starts lanes until there are this many, unless the stage has ended. Any thread may call it.
    void grow(std::size_t lanes);
    void wait();

    [[nodiscard]] std::size_t head() const { return route_.head; }

private:
    void run(std::size_t number);

    LaneRoute route_;
    Control* control_;
    std::function<void(Lane&, std::size_t)> feed_;
    std::mutex mutex_;
    std::condition_variable ended_;
    std::size_t running_ = 0;
    std::vector<std::jthread> threads_;
};

}  // namespace headrace
