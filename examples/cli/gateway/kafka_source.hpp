#pragma once

#include <headrace/gateway.hpp>
#include <list>
#include <optional>

#include "common/exit_status.hpp"
#include "gateway/admin/control.hpp"

namespace cli {

/// The consumers of --source kafka. Each answers to the controls of its table's job, which itself has no rows.
class KafkaSource {
public:
    KafkaSource(const Plan& plan, headrace::Gateway& gateway, Logger& log);

    /// Pauses or resumes them with the job, and adds their figures to its view.
    void follow(const headrace::Job& job, JobView& view);
    /// Whether one has failed, or none is left.
    [[nodiscard]] bool has_ended() const;
    [[nodiscard]] ExitStatus finish();

private:
    struct Feed {
        Feed(headrace::Job table, const kafka::Host& host, const std::string& name)
            : job(std::move(table)), consumer(host, name, true) {}
        headrace::Job job;
        kafka::Consumer consumer;
    };

    Logger* log_;
    kafka::Host host_;
    std::list<Feed> feeds_;
};

}  // namespace cli
