#include "gateway/influx/point_request.hpp"

#include <fmt/format.h>

#include "base/buffer.hpp"

namespace headrace {

Schema PointRequest::Part::schema(Kind time, std::vector<std::size_t>& order) const {
    std::vector<Field> fields{{.name = "time", .type = time}};
    fields.reserve(measurement.keys.size() + 1);
    order.resize(measurement.keys.size());
    for (const bool tags : {true, false}) {
        for (std::size_t i = 0; i < order.size(); ++i) {
            const influx::Measurement::Key& key = measurement.keys[i];
            if (key.is_tag != tags) continue;
            order[i] = fields.size();
            fields.push_back({.name = key.name, .looks_like = key.kind});
        }
    }
    return Schema(std::move(fields), Match::by_name);
}

Schema PointRequest::Part::schema() const {
    std::vector<std::size_t> order;
    return schema(Kind::timestamptz, order);
}

void parse_points(Pending& pending, std::uint64_t max_errors) {
    std::string& body = pending.request.body;
    const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
    influx::Points points = influx::parse(
        pending.rows(), {.precision = pending.request.precision, .now = now.count(), .max_rejects = max_errors});
    if (points.rejects.size() > max_errors) {
        const Reject& first = points.rejects.front();
        throw Refused(Receipt::Status::malformed,
                      fmt::format("too many lines are bad, so none was loaded; line {}: {}", first.line, first.error));
    }
    if (!points.unescaped.empty()) {
        body.reserve(body.size() + points.unescaped.size() + Buffer::padding);
        body += points.unescaped;
    }
    pending.points = std::make_shared<PointRequest>();
    PointRequest& request = *pending.points;
    request.lines = points.lines;
    pending.lines = points.rejects.size();
    for (influx::Measurement& each : points.measurements) {
        pending.lines += each.points.size();
        request.bytes += (each.cells.size() * sizeof(each.cells[0])) + (each.points.size() * sizeof(each.points[0])) +
                         (each.keys.size() * sizeof(each.keys[0]));
        request.parts.push_back({.measurement = std::move(each)});
    }
    for (const Reject& reject : points.rejects)
        request.bytes += sizeof(Reject) + reject.error.size() + reject.raw.size();
    request.rejects = std::move(points.rejects);
}

}  // namespace headrace
