#pragma once

#include <curl/curl.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "headrace/input.hpp"

namespace headrace {

/// Keeps connections open from one request to the next. Any thread may use it.
class HttpConnections {
public:
    using Handle = std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)>;

    [[nodiscard]] Handle take();
    void give_back(Handle handle);

private:
    std::mutex mutex_;
    std::vector<Handle> idle_;
};

/// One GET request, whose body is read as it comes. Calls throw RequestFailed for what may pass, and otherwise Error.
class HttpGet {
public:
    /// Returns once the answer's headers have come, and throws unless they are of a success or a refused range.
    /// `range` is empty, or as in 0-99. `name` is what errors call the address.
    HttpGet(std::shared_ptr<HttpConnections> connections, const std::string& url, const std::string& range,
            const std::string& name, const std::stop_token& stop);
    HttpGet(const HttpGet&) = delete;
    HttpGet& operator=(const HttpGet&) = delete;
    ~HttpGet();

    [[nodiscard]] long status() const;
    /// Empty if the answer has none.
    [[nodiscard]] std::string header(const char* name) const;
    /// As ByteStream::read().
    [[nodiscard]] std::optional<std::size_t> read(std::span<char> into, const ReadWait& wait);

private:
    /// Returns false if the wait ran out before more bytes or the end had come.
    bool receive(const ReadWait& wait);
    void check_result() const;

    std::shared_ptr<HttpConnections> connections_;
    std::string name_;
    std::string received_;
    std::size_t used_ = 0;
    std::optional<CURLcode> result_;
    HttpConnections::Handle multi_;
    std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace headrace
