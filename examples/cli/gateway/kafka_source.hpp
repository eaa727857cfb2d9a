#pragma once

#include <list>
#include <memory>

#include "common/exit_status.hpp"
#include "gateway/admin/control.hpp"

namespace cli {

/// The consumers of --source kafka. It must outlive the controller's answering.
class KafkaSource {
public:
    KafkaSource(const Plan& plan, Controller& controller, Logger& log);

    /// Whether one has failed, or none is left.
    [[nodiscard]] bool has_ended() const;
    [[nodiscard]] ExitStatus finish();

private:
    Logger* log_;
    kafka::Host host_;
    std::list<kafka::Consumer> consumers_;
};

}  // namespace cli
