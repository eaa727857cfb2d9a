#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/hash.hpp"
#include "base/strings.hpp"
#include "headrace/error.hpp"
#include "headrace/inputs/remote.hpp"
#include "io/inputs.hpp"
#include "io/remote/http_get.hpp"
#include "io/remote/ranged_input.hpp"

namespace headrace {
namespace {

/// What is known of one address.
struct WebResource {
    std::shared_ptr<HttpConnections> connections;
    std::string url;
    std::string path;       ///< The same without its secrets.
    std::string version{};  ///< Empty if the server does not say.

    [[nodiscard]] std::string name() const { return printable(path, 1000); }
    [[nodiscard]] std::unique_ptr<HttpGet> get(const std::string& range, const std::stop_token& stop) const {
        return std::make_unique<HttpGet>(connections, url, range, name(), stop);
    }
};

/// Whether a parameter of a signed address only says who may read it, until when, or with which headers. The names are
/// those of Amazon, Google, Azure and Alibaba, and the usual ones of other signers.
bool is_part_of_signature(std::string_view parameter) {
    static constexpr std::array names{"accessid",
                                      "awsaccesskeyid",
                                      "expires",
                                      "googleaccessid",
                                      "key-pair-id",
                                      "nonce",
                                      "ossaccesskeyid",
                                      "policy",
                                      "security-token",
                                      "timestamp",
                                      "x-id",
                                      "saoid",
                                      "scid",
                                      "sdd",
                                      "se",
                                      "ses",
                                      "si",
                                      "sig",
                                      "sip",
                                      "ske",
                                      "skoid",
                                      "sks",
                                      "skt",
                                      "sktid",
                                      "skv",
                                      "sp",
                                      "spr",
                                      "sr",
                                      "srt",
                                      "ss",
                                      "st",
                                      "suoid",
                                      "sv"};
    static constexpr std::array prefixes{"x-amz-", "x-goog-", "x-oss-", "oauth_", "response-", "rsc"};
    const std::string name = ascii_lower(parameter.substr(0, parameter.find('=')));
    return name.ends_with("signature") || std::ranges::find(names, name) != names.end() ||
           std::ranges::any_of(prefixes, [&](const char* prefix) { return name.starts_with(prefix); });
}

/// The parameters that say which file is meant.
std::string query_without_signature(const std::string& query) {
    const std::string lower = ascii_lower(query);
    const auto has = [&](const char* name) { return lower.find(name) != std::string::npos; };
    if (std::ranges::none_of(std::array{"signature=", "?sig=", "&sig="}, has)) return query;
    std::string kept;
    for (std::size_t at = 1; at < query.size();) {
        const std::string_view parameter = std::string_view(query).substr(at, query.find('&', at) - at);
        if (!is_part_of_signature(parameter)) kept.append(kept.empty() ? "?" : "&").append(parameter);
        at += parameter.size() + 1;
    }
    return kept;
}

/// Any value in a query could be a secret, so only a hash is shown. It tells apart two addresses that differ in
/// nothing else. The parts of a signature are left out of it, since they differ each time for the same file.
std::string path_without_secrets(const Place::Address& address) {
    // A password that is not percent-encoded may hold a slash, and then what stands before that is no host and port.
    const std::string_view start = std::string_view(address.path).substr(0, address.path.find('/'));
    const std::string_view host = start.substr(start.rfind('@') + 1);
    const bool is_host =
        host.find(':') == std::string_view::npos || host.ends_with(']') || is_digits(host.substr(host.rfind(':') + 1));
    std::string path =
        address.scheme + "://" + address.path.substr((is_host ? start : std::string_view(address.path)).rfind('@') + 1);
    const std::string query = query_without_signature(address.query);
    return query.empty() ? path : fmt::format("{}?{:08x}", path, hash_bytes(query) >> 32U);
}

std::string version_in(const HttpGet& answer) {
    const std::string tag = answer.header("ETag");
    return tag.empty() ? answer.header("Last-Modified") : tag;
}

/// Reads the last number of Content-Range, as in bytes 0-0/1234.
std::optional<std::uint64_t> whole_size_in(const HttpGet& answer) {
    const std::string range = answer.header("Content-Range");
    std::uint64_t size = 0;
    const char* end = range.data() + range.size();
    const bool is_read = std::from_chars(range.data() + (range.rfind('/') + 1), end, size).ec == std::errc();
    return is_read ? std::optional(size) : std::nullopt;
}

/// For a server that gives ranges, and says which version they are of.
class RangedWebInput final : public RangedInput {
public:
    RangedWebInput(WebResource resource, std::uint64_t size) : resource_(std::move(resource)), size_(size) {}

    [[nodiscard]] std::string path() const override { return resource_.path; }
    [[nodiscard]] std::optional<std::uint64_t> size() const override { return size_; }
    [[nodiscard]] std::string version() const override { return resource_.version; }
    [[nodiscard]] std::string digest(const std::stop_token& /*stop*/) const override { return version(); }

    void fetch(std::uint64_t offset, std::span<char> into, const std::stop_token& stop) const override {
        with_retries(name(), stop, [&](unsigned& failures) {
            const std::string range = fmt::format("{}-{}", offset, offset + into.size() - 1);
            const std::unique_ptr<HttpGet> answer = resource_.get(range, stop);
            const bool is_whole = answer->status() == 200 && offset == 0;
            if (version_in(*answer) != resource_.version ||
                (answer->status() != 200 && whole_size_in(*answer) != size_))
                refuse_changed_while_read(name());
            if (!is_whole && !answer->header("Content-Range").starts_with(fmt::format("bytes {}-", offset)))
                throw RequestFailed("the server answers with another range than was asked for");
            while (!into.empty()) {
                const std::size_t count = answer->read(into, {.stop = stop}).value_or(0);
                if (count == 0) throw RequestFailed("the answer ends too soon");
                into = into.subspan(count);
                offset += count;
                failures = 0;
            }
        });
    }

private:
    WebResource resource_;
    std::uint64_t size_;
};

/// After a dropped connection it asks for the whole again, and goes on if that begins with the same bytes.
class WebStream final : public ByteStream {
public:
    explicit WebStream(WebResource resource) : resource_(std::move(resource)) { XXH3_64bits_reset(&hash_); }

    std::optional<std::size_t> read(std::span<char> into, const ReadWait& wait) override {
        std::optional<std::size_t> count;
        with_retries(resource_.name(), wait.stop, [&](unsigned& /*failures*/) {
            std::unique_ptr<HttpGet> answer = answer_ ? std::move(answer_) : catch_up(wait.stop);
            count = answer->read(into, wait);
            answer_ = std::move(answer);
        });
        XXH3_64bits_update(&hash_, into.data(), count.value_or(0));
        offset_ += count.value_or(0);
        return count;
    }

private:
    [[nodiscard]] std::unique_ptr<HttpGet> catch_up(const std::stop_token& stop) const {
        std::unique_ptr<HttpGet> answer = resource_.get({}, stop);
        XXH3_state_t again{};
        XXH3_64bits_reset(&again);
        std::string block(std::size_t{64} << 10, '\0');
        for (std::uint64_t left = offset_; left > 0;) {
            const std::span<char> room(block.data(), std::min<std::uint64_t>(left, block.size()));
            const std::size_t count = answer->read(room, {.stop = stop}).value_or(0);
            if (count == 0) refuse_changed_while_read(resource_.name());
            XXH3_64bits_update(&again, block.data(), count);
            left -= count;
        }
        if (XXH3_64bits_digest(&again) != XXH3_64bits_digest(&hash_)) refuse_changed_while_read(resource_.name());
        return answer;
    }

    XXH3_state_t hash_{};
    WebResource resource_;
    std::unique_ptr<HttpGet> answer_;
    std::uint64_t offset_ = 0;
};

/// For any other server. Its answer is read as a pipe is.
class StreamedWebInput final : public Input {
public:
    explicit StreamedWebInput(WebResource resource) : resource_(std::move(resource)) {}

    [[nodiscard]] std::string path() const override { return resource_.path; }
    [[nodiscard]] std::optional<std::uint64_t> size() const override { return std::nullopt; }
    [[nodiscard]] std::string version() const override { return resource_.version; }
    [[nodiscard]] std::string digest(const std::stop_token& /*stop*/) const override { return version(); }
    [[nodiscard]] std::unique_ptr<ByteStream> open(std::uint64_t /*offset*/) const override {
        return std::make_unique<WebStream>(resource_);
    }

private:
    WebResource resource_;
};

class WebPlace final : public Place {
public:
    [[nodiscard]] bool has_scheme(const std::string& scheme) const override {
        return scheme == "http" || scheme == "https";
    }

    /// A signed address allows only GET, so its first byte is asked for in place of its headers.
    [[nodiscard]] std::shared_ptr<Input> find(const Address& address, const std::stop_token& stop) const override {
        WebResource resource{.connections = connections_,
                             .url = address.scheme + "://" + address.path + address.query,
                             .path = path_without_secrets(address)};
        std::optional<std::uint64_t> size;
        with_retries(resource.name(), stop, [&](unsigned& /*failures*/) {
            const std::unique_ptr<HttpGet> answer = resource.get("0-0", stop);
            resource.version = version_in(*answer);
            if (answer->status() == 206) size = whole_size_in(*answer);
        });
        // A weak tag may stay the same when the bytes change, so ranges under it could be of two versions.
        if (size && !resource.version.empty() && !resource.version.starts_with("W/"))
            return std::make_shared<RangedWebInput>(std::move(resource), *size);
        return std::make_shared<StreamedWebInput>(std::move(resource));
    }

    [[nodiscard]] std::vector<Entry> list(const Address& /*folder*/, bool /*deep*/,
                                          const std::stop_token& /*stop*/) const override {
        return {};
    }

private:
    std::shared_ptr<HttpConnections> connections_ = std::make_shared<HttpConnections>();
};

}  // namespace

std::shared_ptr<const Place> web_place() {
    return std::make_shared<WebPlace>();
}

}  // namespace headrace
