#include "engine/job/tuner.hpp"
#include "base/gauge.hpp"

#include <catch2/generators/catch_generators.hpp>

#include <algorithm>
#include <cmath>

#include "support.hpp"

namespace headrace::test {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

/// Runs a tuner against a made-up server, with a sample every 2 seconds that is off by up to 4%.
struct Simulation {
    std::function<double(double slots)> speed;
    std::size_t slots = 1;
    double clients = 64;
    bool may_add = true;
    std::size_t changes = 0;
    Tuner tuner{};
    Clock::time_point now{};
    std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed)

    void run(seconds time) {
        for (const Clock::time_point end = now + time; now < end; now += seconds(2)) {
            const double busy = std::min(clients, static_cast<double>(slots));
            const double noise = 0.96 + (static_cast<double>(random() % 81) / 1000);
            const std::size_t advice =
                tuner.advise({.sample = {.rows_a_second = noise * speed(busy), .busy_slots = busy},
                              .slots = slots,
                              .most_slots = 31,
                              .may_add = may_add,
                              .now = now});
            changes += std::exchange(slots, advice) != advice ? 1 : 0;
        }
    }
};

double four_cores(double slots) {
    return 1000 * std::min(slots, 4.0) * (1 - (slots / 100));
}

double sleepy(double slots) {
    return 50 * slots;
}

}  // namespace

TEST_CASE("the tuner comes near the best number of slots from either side, and then rests", "[tuner]") {
    const bool sleeps = GENERATE(false, true);
    Simulation server{.speed = sleeps ? sleepy : four_cores, .slots = GENERATE(std::size_t{1}, std::size_t{32})};
    server.random.seed(GENERATE(1U, 2U, 3U, 4U, 5U));
    server.run(seconds(26));
    CHECK(server.speed(static_cast<double>(server.slots)) >= 0.9 * server.speed(sleeps ? 31 : 4));
    CHECK(server.slots <= 31);
    server.changes = 0;
    server.run(seconds(40));
    CHECK(server.changes == 0);
    server.run(seconds(3600));
    CHECK(server.changes <= 36);
}

TEST_CASE("the tuner follows a change of the load, but adds no slot against the mark", "[tuner]") {
    Simulation server{.speed = four_cores, .may_add = false};
    server.run(seconds(30));
    CHECK(server.changes == 0);
    server.may_add = true;
    server.run(seconds(20));
    CHECK(server.slots == 4);
    server.speed = sleepy;
    server.run(seconds(24));
    CHECK(server.slots == 31);
    server.clients = 1;
    server.run(seconds(20));
    CHECK(server.slots == 2);
}

TEST_CASE("a gauge gives the mean of its last three seconds", "[tuner]") {
    const Clock::time_point start(seconds(1000));
    Gauge gauge;
    gauge.set(1, start);
    CHECK(std::lround(gauge.percent(start + milliseconds(750))) == 25);
    CHECK(std::lround(gauge.percent(start + seconds(600))) == 100);
    gauge.set(0, start + milliseconds(1500));
    CHECK(std::lround(gauge.percent(start + milliseconds(3750))) == 26);
    CHECK(gauge.percent(start + seconds(5)) == 0);
}

TEST_CASE("the pace of slots that all commit at the same moment is their true rate", "[tuner]") {
    ThroughputMeter pace;
    std::optional<ThroughputMeter::Sample> sample;
    Clock::time_point now(seconds(1000));
    for (; !sample; now += milliseconds(1300)) {
        for (int slot = 0; slot < 8; ++slot) pace.enter(now);
        for (int slot = 0; slot < 8 && !sample; ++slot) sample = pace.leave(now, now + milliseconds(1300), 130);
    }
    CHECK(std::lround(sample->rows_a_second) == 800);
    CHECK(std::lround(sample->busy_slots) == 8);
}

}  // namespace headrace::test
