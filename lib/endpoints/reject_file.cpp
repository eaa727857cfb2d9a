#include "headrace/reject_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cerrno>
#include <nlohmann/json.hpp>
#include <set>
#include <span>
#include <system_error>

namespace headrace {
namespace {

using Json = nlohmann::ordered_json;
namespace fs = std::filesystem;

std::string json_text(const Json& json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json or_null(const std::string& text) {
    return text.empty() ? Json() : Json(text);
}

Json object_of(const Reject& reject) {
    Json json{{"input", reject.input},
              {"line", reject.line},
              {"column", or_null(reject.column)},
              {"error", reject.error},
              {"remedy", or_null(reject.remedy)},
              {"sqlstate", or_null(reject.sqlstate)},
              {"raw", reject.raw}};
    const Json raw = reject.raw;
    if (json_text(raw) != raw.dump(-1, ' ', false, Json::error_handler_t::ignore)) {
        json["raw_hex"] = fmt::format("{:02x}", fmt::join(std::as_bytes(std::span(reject.raw)), ""));
    }
    return json;
}

}  // namespace

std::string to_json(const Reject& reject) {
    return json_text(object_of(reject));
}

RejectFile::RejectFile(fs::path path, RejectFileOptions options)
    : path_(std::move(path)), label_(std::move(options.label)) {
    std::error_code missing;
    for (const fs::path& input : options.inputs) {
        if (fs::equivalent(input == "-" ? "/dev/stdin" : input, path_, missing) && fs::is_regular_file(path_)) {
            throw Error(ErrorCode::usage, "`reject_file` names an input, which it would overwrite");
        }
    }
    if (!label_.empty() && fs::is_regular_file(path_, missing)) earlier_bytes_ = fs::file_size(path_);
    out_.open(path_, earlier_bytes_ > 0 ? std::ios::app : std::ios::trunc);
    // A crash may have torn the last line.
    if (earlier_bytes_ > 0 && std::ifstream(path_).seekg(-1, std::ios::end).get() != '\n') out_ << '\n' << std::flush;
    check();
}

void RejectFile::check() const {
    if (out_) return;
    throw Error(ErrorCode::destination,
                fmt::format("{} cannot be written: {}", path_.string(), std::generic_category().message(errno)));
}

void RejectFile::write(const Reject& reject) {
    Json json = object_of(reject);
    if (!label_.empty()) json["label"] = label_;
    out_ << json_text(json) << '\n' << std::flush;
    check();
}

void RejectFile::finish(const Report& report) {
    out_.close();
    if (earlier_bytes_ == 0) return;
    const fs::path tidied = path_.string() + ".tmp";
    std::ifstream in(path_);
    if (!report.resumed) in.seekg(static_cast<std::streamoff>(earlier_bytes_));
    out_.open(tidied);
    std::set<std::pair<std::string, std::uint64_t>> seen;
    for (std::string line; std::getline(in, line);) {
        const Json json = Json::parse(line, nullptr, false);
        if (!json.is_object() || json.value("label", Json()) != label_) continue;
        if (seen.emplace(json.value("input", ""), json.value("line", std::uint64_t{0})).second) out_ << line << '\n';
    }
    out_.close();
    check();
    fs::rename(tidied, path_);
}

}  // namespace headrace
