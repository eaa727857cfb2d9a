#include "gateway/http/metrics.hpp"

#include <fmt/format.h>

#include <array>
#include <iterator>

#include "gateway/core.hpp"

namespace headrace::net {
namespace {

struct TableFigures {
    std::string label;
    Report report;
    JobStatus status;
    Latency latency;
};

std::string table_label(const std::string& name) {
    std::string label = "table=\"";
    for (const char c : name) label += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
    return label + '"';
}

double in_seconds(std::chrono::duration<double> time) {
    return time.count();
}

class Page {
public:
    void family(std::string_view name, std::string_view type, std::string_view help) {
        name_ = name;
        fmt::format_to(std::back_inserter(text_), "# HELP headrace_{0} {1}\n# TYPE headrace_{0} {2}\n", name, help,
                       type);
    }

    template <class Number>
    void sample(Number value, std::string_view labels = {}, std::string_view suffix = {}) {
        fmt::format_to(std::back_inserter(text_), "headrace_{}{}{}{}{} {}\n", name_, suffix, labels.empty() ? "" : "{",
                       labels, labels.empty() ? "" : "}", value);
    }

    [[nodiscard]] std::string text() && { return std::move(text_); }

private:
    std::string text_;
    std::string_view name_;
};

void add_tables(Page& page, const std::vector<TableFigures>& tables) {
    const auto each = [&](std::string_view name, std::string_view help, auto value) {
        page.family(name, name.ends_with("_total") ? "counter" : "gauge", help);
        for (const TableFigures& table : tables) page.sample(value(table.report, table.status), table.label);
    };
    using R = const Report&;
    using S = const JobStatus&;
    each("rows_loaded_total", "Rows that were committed.", [](R report, S) { return report.rows_loaded; });
    each("rows_rejected_total", "Bad rows that were set aside.", [](R report, S) { return report.rows_rejected; });
    each("rows_skipped_total", "Rows that a trigger or an operator dropped.",
         [](R report, S) { return report.rows_skipped; });
    each("rows_unknown_total", "Rows in commits whose result was lost.",
         [](R report, S) { return report.rows_unknown; });
    each("bytes_loaded_total", "Bytes of the requests that were committed.",
         [](R, S status) { return status.bytes_loaded; });
    each("commits_total", "Transactions that were committed.", [](R report, S) { return report.commits; });
    each("rows_waiting", "Rows that were received and have no answer yet.",
         [](R, S status) { return status.rows_waiting; });
    each("slots", "Transactions that may run at once.",
         [](R, S status) { return std::min(status.slots, status.max_slots); });
    each("slots_busy", "Transactions that are running.", [](R, S status) { return status.busy_slots; });
    each("source_pressure_ratio", "The share of the last 3 s in which requests waited.",
         [](R, S status) { return status.pressure / 100; });
    each("paused", "1 while the job is paused.", [](R, S status) { return status.paused ? 1 : 0; });
}

void add_stages(Page& page, const std::vector<TableFigures>& tables) {
    static constexpr std::array stages{std::pair("queue", &Timing::queue), std::pair("begin", &Timing::begin),
                                       std::pair("encode", &Timing::encode), std::pair("copy", &Timing::copy),
                                       std::pair("commit", &Timing::commit)};
    page.family("stage_seconds", "summary",
                "The time of each stage of a transaction; quantiles are of the last minute.");
    for (const TableFigures& table : tables) {
        for (const auto& [name, stage] : stages) {
            const std::string labels = fmt::format("{},stage=\"{}\"", table.label, name);
            const Latency& latency = table.latency;
            for (const auto& [rank, timing] :
                 {std::pair(0.5, latency.p50), std::pair(0.9, latency.p90), std::pair(0.99, latency.p99)}) {
                const std::string value =
                    latency.transactions > 0 ? fmt::format("{}", in_seconds(timing.*stage)) : "NaN";
                page.sample(value, fmt::format("{},quantile=\"{}\"", labels, rank));
            }
            page.sample(in_seconds(table.status.timing.*stage), labels, "_sum");
            page.sample(table.report.commits, labels, "_count");
        }
    }
}

}  // namespace

std::string metrics_of(const HttpSite& site) {
    GatewayCore& core = GatewayCore::of(*site.gateway);
    std::vector<TableFigures> tables;
    const std::vector<TableJob*> listed = core.directory().listed();
    std::vector<const RequestJob*> jobs(listed.begin(), listed.end());
    if (core.directory().point_job().has_had_requests()) jobs.push_back(&core.directory().point_job());
    for (const RequestJob* table : jobs) {
        const Job job = table->job();
        tables.push_back({.label = table_label(table->label()),
                          .report = job.report(),
                          .status = job.status(),
                          .latency = job.latency()});
    }
    Page page;
    add_tables(page, tables);
    add_stages(page, tables);

    static constexpr std::array outcomes{"committed",  "malformed", "no_table",  "forbidden", "too_large",
                                         "key_reused", "busy",      "timed_out", "failed",    "unknown"};
    const Answers& answers = core.context().answers;
    static_assert(outcomes.size() == std::tuple_size_v<decltype(answers.given)>);
    page.family("requests_total", "counter", "Requests from any source, by what became of them.");
    for (std::size_t i = 0; i < outcomes.size(); ++i)
        page.sample(answers.given.at(i).load(), fmt::format("outcome=\"{}\"", outcomes.at(i)));
    page.family("queue_bytes", "gauge", "Memory that requests hold or have reserved.");
    page.sample(core.context().budget->held());
    page.family("queue_limit_bytes", "gauge", "The limit on that.");
    page.sample(core.context().budget->limit());
    page.family("http_connections", "gauge", "Open HTTP connections.");
    page.sample(site.connections.load());
    page.family("database_up", "gauge", "1 if the database answered the last heartbeat.");
    page.sample(core.heartbeat().hears_server() ? 1 : 0);
    return std::move(page).text();
}

}  // namespace headrace::net
