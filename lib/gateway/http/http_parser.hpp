#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace headrace::net {

inline constexpr std::size_t longest_header = std::size_t{16} << 10;

struct HttpHeader {
    std::string method;
    std::string target;
    std::vector<std::pair<std::string, std::string>> fields;  ///< Their names are in lower case.
    std::optional<std::uint64_t> length;                      ///< Of the body; nothing if it comes in chunks.
    bool keep_alive = false;
    bool is_1_0 = false;

    [[nodiscard]] std::string_view path() const { return std::string_view(target).substr(0, target.find('?')); }
    [[nodiscard]] std::string_view query() const {
        return std::string_view(target).substr(std::min(path().size() + 1, target.size()));
    }
    /// The first of that name, or null.
    [[nodiscard]] const std::string* find(std::string_view name) const;
    [[nodiscard]] std::string_view operator[](std::string_view name) const;
};

/// Thrown to answer a request with this status.
struct HttpError : std::runtime_error {
    HttpError(int code, const std::string& message) : std::runtime_error(message), status(code) {}
    int status;
};

/// Reads one request after the other. Both calls return how much they used of the bytes, and throw HttpError.
class HttpParser {
public:
    HttpParser();
    HttpParser(const HttpParser&) = delete;
    HttpParser& operator=(const HttpParser&) = delete;
    ~HttpParser();

    void restart();
    [[nodiscard]] std::size_t read_header(std::string_view bytes);
    [[nodiscard]] bool has_header() const;
    [[nodiscard]] const HttpHeader& header() const { return header_; }

    /// A body of known length needs no parser.
    [[nodiscard]] std::size_t read_chunks(std::string_view bytes, std::string& body);
    [[nodiscard]] bool has_last_chunk() const;

private:
    struct State;
    HttpHeader header_;
    std::unique_ptr<State> state_;
};

}  // namespace headrace::net
