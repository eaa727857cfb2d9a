// Every cell and point of the line protocol lies within its text, and every line is accounted for.

#include "gateway/influx/line_protocol.hpp"

#include <algorithm>

#include "reading.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-identifier-naming)
    using namespace headrace;
    std::vector<char> bytes(size + 1, '\n');
    std::copy_n(data, size, bytes.begin());
    const std::string_view text(bytes.data(), bytes.size());
    const influx::Points points = influx::parse(text, {.precision = std::chrono::seconds(1), .max_rejects = size + 1});
    fuzz::require(std::cmp_equal(points.lines, std::ranges::count(text, '\n')));
    for (const influx::Measurement& measurement : points.measurements) {
        for (const auto& [key, start, end] : measurement.cells)
            fuzz::require(key < measurement.keys.size() && start <= end &&
                          end <= text.size() + points.unescaped.size());
        for (const influx::Measurement::Point& point : measurement.points)
            fuzz::require(point.start < point.end && point.end < text.size() && point.line <= points.lines);
        fuzz::require(measurement.points.back().cells_end == measurement.cells.size());
    }
    return 0;
}
