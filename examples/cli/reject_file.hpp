#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <headrace/headrace.hpp>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "command_line.hpp"

namespace cli {

[[nodiscard]] nlohmann::ordered_json to_json(const headrace::Reject& reject);
[[nodiscard]] nlohmann::ordered_json or_null(const std::string& text);
/// On one line. Bytes that are not UTF-8 become U+FFFD.
[[nodiscard]] std::string json_text(const nlohmann::ordered_json& json);

/// One JSON object for each rejected row. Each is written at once, so it is there before its neighbours commit.
class RejectFile {
public:
    /// Under a label, what earlier runs wrote is kept until finish(). Otherwise the file starts empty.
    explicit RejectFile(const LoadCommand& command);

    void write(const headrace::Reject& reject);
    /// Leaves each rejected row of the label once, or only this run's if it started from nothing.
    void finish(bool resumed);

private:
    void check() const;

    std::filesystem::path path_;
    std::string label_;
    std::uintmax_t earlier_bytes_ = 0;
    std::ofstream out_;
};

}  // namespace cli
