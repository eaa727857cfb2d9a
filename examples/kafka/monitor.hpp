#pragma once

#include <cstdint>
#include <headrace/http.hpp>
#include <mutex>
#include <string>

#include "kafka/running/consumer.hpp"

namespace kafka {

/// Serves the metrics and probes of a process's consumers. Any thread may use it.
class Monitor {
public:
    Monitor(const std::string& address, std::uint16_t port);

    [[nodiscard]] std::uint16_t port() const { return server_.port(); }
    void show(Overview overview);

private:
    [[nodiscard]] Overview overview() const;

    mutable std::mutex mutex_;
    Overview overview_{.trouble = "it is starting"};
    headrace::MonitorServer server_;
};

}  // namespace kafka
