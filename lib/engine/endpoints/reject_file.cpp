#include "headrace/reject_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <fstream>
#include <nlohmann/json.hpp>
#include <span>
#include <system_error>
#include <utility>

#include "base/hash.hpp"
#include "base/strings.hpp"
#include "data/values/datetime.hpp"
#include "data/values/json.hpp"

namespace headrace {
namespace {

using Json = nlohmann::ordered_json;
namespace fs = std::filesystem;

std::string json_text(const Json& json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// Building a Json for each reject took longer than finding it, so only a text with odd characters goes through one.
void append_string(std::string& json, const std::string& text) {
    if (!std::ranges::all_of(text, [](unsigned char c) { return c >= ' ' && c < 0x80; }))
        return void(json += json_text(text));
    json += '"';
    for (const char c : text) {
        if (c == '"' || c == '\\') json += '\\';
        json += c;
    }
    json += '"';
}

std::string time_now() {
    const auto now = std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now());
    return format_timestamp(now.time_since_epoch().count(), true);
}

std::string object_of(const Reject& reject, const std::string& label, const std::string& run) {
    std::string json = R"({"input":)";
    append_string(json, reject.input);
    json += R"(,"line":)" + std::to_string(reject.line);
    const auto add = [&](const char* key, const std::string& text, bool may_be_null = false) {
        json.append(",\"").append(key).append("\":");
        may_be_null&& text.empty() ? void(json += "null") : append_string(json, text);
    };
    add("column", reject.column, true);
    add("error", reject.error);
    add("remedy", reject.remedy, true);
    add("sqlstate", reject.sqlstate, true);
    add("raw", reject.raw);
    if (!reject.header.empty()) add("header", reject.header);
    if (!is_utf8(reject.raw))
        add("raw_hex", fmt::format("{:02x}", fmt::join(std::as_bytes(std::span(reject.raw)), "")));
    if (!label.empty()) add("label", label);
    if (!run.empty()) add("run", run);
    // A program may have put anything there.
    const std::string& reading = reject.reading;
    if (reading.starts_with('{') && reading.find('\n') == std::string::npos && is_json(reading))
        json.append(R"(,"reading":)").append(reading);
    return json += '}';
}

std::uint64_t row_hash(const Json& reject, bool with_header) {
    Json row = Json::array();
    for (const char* key : {"label", "input", "line", "raw"}) row.push_back(reject.value(key, Json()));
    if (with_header && reject.contains("header")) row.push_back(reject["header"]);
    return hash_bytes(json_text(row));
}

}  // namespace

std::string to_json(const Reject& reject) {
    return object_of(reject, {}, {});
}

RejectFile::RejectFile(fs::path path, RejectFileOptions options)
    : path_(std::move(path)), label_(std::move(options.label)), run_(time_now()) {
    std::error_code missing;
    for (const fs::path& input : options.inputs) {
        if (fs::equivalent(input == "-" ? "/dev/stdin" : input, path_, missing) && fs::is_regular_file(path_)) {
            throw Error(ErrorCode::usage,
                        "`reject_file` is also an input file, so rejected rows would be appended to the input");
        }
        if (!fs::is_directory(input, missing)) continue;
        const fs::path inside =
            fs::weakly_canonical(fs::absolute(path_), missing).lexically_relative(fs::canonical(input, missing));
        const auto is_hidden = [](const fs::path& part) { return part.native().starts_with('.'); };
        if (!inside.empty() && std::ranges::none_of(inside, is_hidden))
            throw Error(ErrorCode::usage,
                        "`reject_file` lies in a folder that is loaded, so it would be taken for an input");
    }
    const int opened = open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (opened < 0) refuse();
    descriptor_ = {new int(opened), [](const int* file) { close(*std::unique_ptr<const int>(file)); }};
}

void RejectFile::refuse() const {
    throw Error(ErrorCode::destination, fmt::format("{} cannot be written: {}", printable(path_.string(), 1000),
                                                    std::generic_category().message(errno)));
}

void RejectFile::read_earlier_rows() {
    if (std::error_code missing; !fs::is_regular_file(path_, missing)) return;
    std::ifstream in(path_);
    for (std::string line; std::getline(in, line);) {
        if (const Json json = Json::parse(line, nullptr, false); json.is_object())
            earlier_.insert(row_hash(json, true));
        // A crash may have torn the last line.
        if (in.eof() && ::write(*descriptor_, "\n", 1) < 0) refuse();
    }
}

void RejectFile::write(const Reject& reject) {
    if (!std::exchange(has_written_, true)) read_earlier_rows();
    const std::string line = object_of(reject, label_, run_) + '\n';
    if (!earlier_.empty()) {
        // The rows that release 0.1 wrote have no header.
        const Json row = Json::parse(line);
        if (earlier_.contains(row_hash(row, true)) || earlier_.contains(row_hash(row, false))) return;
    }
    for (std::string_view rest = line; !rest.empty();) {
        const ssize_t count = ::write(*descriptor_, rest.data(), rest.size());
        if (count < 0 && errno != EINTR) refuse();
        rest.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    }
}

void RejectFile::finish(const Report& report) {
    // A pipe or a terminal has nothing to flush.
    if (report.rows_rejected > 0 && fsync(*descriptor_) != 0 && errno != EINVAL) refuse();
}

}  // namespace headrace
