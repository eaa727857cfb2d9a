// The listener, with a client that calls and reads as a Greenplum 6 segment does.

#include <arpa/inet.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <future>
#include <map>
#include <optional>

#include "postgres/mpp/segment_listener.hpp"

namespace headrace::test {
namespace {

using pg::SegmentFeed;
using pg::SegmentListener;

constexpr PortRange test_ports{.start = 21100, .end = 21200};

struct Pulled {
    std::string head;
    std::map<std::uint64_t, std::string> blocks;  ///< By the number of their first row.
    bool ended = false;
};

class FakeSegment {
public:
    struct Call {
        int segment = 0;
        int session = 24;
        int scan = 0;
        int protocol = 1;
    };

    FakeSegment(const SegmentListener& listener, const std::string& path, Call call)
        : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
        const sockaddr_in address{.sin_family = AF_INET,
                                  .sin_port = htons(listener.port()),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)},
                                  .sin_zero = {}};
        REQUIRE(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
        const std::string request = fmt::format(
            "GET /{} HTTP/1.1\r\nHost: {}\r\nAccept: */*\r\nX-GP-XID: 1798217833-0000000345\r\nX-GP-CID: 5\r\n"
            "X-GP-SN: {}\r\nX-GP-SEGMENT-ID: {}\r\nX-GP-SEGMENT-COUNT: 3\r\nX-GP-LINE-DELIM-LENGTH: -1\r\n"
            "X-GP-PROTO: {}\r\nX-GP-MASTER_HOST: 127.0.0.1\r\nX-GP-CSVOPT: m0x 92q  0n0h0\r\n"
            "X-GP_SEG_DATADIR: /data\r\nX-GP-SESSION-ID: {}\r\n\r\n",
            path, listener.address(), call.scan, call.segment, call.protocol, call.session);
        REQUIRE(send(socket_, request.data(), request.size(), 0) == std::ssize(request));
    }
    FakeSegment(const FakeSegment&) = delete;
    FakeSegment& operator=(const FakeSegment&) = delete;
    ~FakeSegment() { close(socket_); }

    /// Until the end mark, or until the connection closes.
    [[nodiscard]] Pulled pull() const {
        Pulled pulled;
        for (std::string byte; !pulled.head.ends_with("\r\n\r\n") && !(byte = take(1)).empty();) pulled.head += byte;
        std::uint64_t line = 0;
        bool labelled = false;
        for (std::string frame; !pulled.ended && (frame = take(5)).size() == 5;) {
            const std::string payload = take(number_in(frame.substr(1)));
            if (frame[0] == 'L') line = labelled ? number_in(payload) : 0;
            if (frame[0] == 'D' && !payload.empty()) pulled.blocks[line] += payload;
            labelled = frame[0] == 'F';
            pulled.ended = frame == std::string("D\0\0\0\0", 5);
        }
        return pulled;
    }

private:
    [[nodiscard]] std::string take(std::size_t count) const {
        std::string bytes(count, '\0');
        if (count > 0)
            bytes.resize(
                static_cast<std::size_t>(std::max<ssize_t>(recv(socket_, bytes.data(), count, MSG_WAITALL), 0)));
        return bytes;
    }
    static std::uint64_t number_in(std::string_view bytes) {
        std::uint64_t number = 0;
        for (const char byte : bytes) number = (number << 8) | static_cast<std::uint8_t>(byte);
        return number;
    }

    int socket_;
};

bool wait_for_sockets(std::vector<pollfd>& watched) {
    return poll(watched.data(), watched.size(), 30'000) > 0;
}

struct Feeding {
    Feeding() { listener.expect(token, feed); }

    [[nodiscard]] bool send(std::string_view rows, std::uint64_t first_row) const {
        Buffer block;
        SegmentFeed::start_block(block);
        block.append(rows);
        return feed->send(block, first_row, wait_for_sockets);
    }

    SegmentListener listener{"127.0.0.1", "127.0.0.1", test_ports};
    std::string token = SegmentListener::new_token();
    std::shared_ptr<SegmentFeed> feed = std::make_shared<SegmentFeed>("24");
};

TEST_CASE_METHOD(Feeding, "each block goes whole to one segment, and every segment gets an end mark") {
    const FakeSegment first(listener, token, {.segment = 0});
    const FakeSegment second(listener, token, {.segment = 1});
    auto one = std::async(std::launch::async, [&] { return first.pull(); });
    auto other = std::async(std::launch::async, [&] { return second.pull(); });
    std::map<std::uint64_t, std::string> sent;
    for (std::uint64_t row = 1; row <= 40; ++row) {
        REQUIRE(send(sent[row] = std::string(row % 8 == 0 ? 3 << 20 : row, 'x') + '\n', row));
        REQUIRE(send("", row + 1));
    }
    REQUIRE(feed->end(wait_for_sockets));

    std::size_t count = 0;
    for (const Pulled& pulled : {one.get(), other.get(), FakeSegment(listener, token, {.segment = 2}).pull()}) {
        CHECK(pulled.head == "HTTP/1.0 200 ok\r\nX-GP-PROTO: 1\r\n\r\n");
        CHECK(pulled.ended);
        count += pulled.blocks.size();
        for (const auto& [row, rows] : pulled.blocks) CHECK((sent.at(row) == rows && sent.erase(row) == 1));
    }
    CHECK(count == 40);
}

TEST_CASE_METHOD(Feeding, "only the statement's own segments get rows") {
    const FakeSegment own(listener, token, {});
    REQUIRE(send("1\n", 1));
    const auto is_refused = [&](const std::string& path, FakeSegment::Call call) {
        return FakeSegment(listener, path, call).pull().head.starts_with("HTTP/1.0 404");
    };
    CHECK(is_refused(SegmentListener::new_token(), {.segment = 1}));
    CHECK(is_refused("gpfdist/status", {.segment = 1}));
    CHECK(is_refused(token, {.segment = 0}));
    CHECK(is_refused(token, {.segment = 1, .session = 25}));
    CHECK(is_refused(token, {.segment = 1, .scan = 1}));
    CHECK(is_refused(token, {.segment = 1, .protocol = 0}));
    REQUIRE(feed->end(wait_for_sockets));
    CHECK(own.pull().blocks == std::map<std::uint64_t, std::string>{{1, "1\n"}});
}

TEST_CASE_METHOD(Feeding, "a feed that is given up sends no end mark, and its token is void") {
    const FakeSegment segment(listener, token, {});
    REQUIRE(send("1\n", 1));
    feed.reset();
    CHECK_FALSE(segment.pull().ended);
    CHECK(FakeSegment(listener, token, {.segment = 1}).pull().head.starts_with("HTTP/1.0 404"));
}

TEST_CASE_METHOD(Feeding, "a segment that goes away ends the sending") {
    std::optional<FakeSegment> segment(std::in_place, listener, token, FakeSegment::Call{});
    REQUIRE(send("1\n", 1));
    segment.reset();
    int blocks = 0;
    while (blocks < 1000 && send("2\n", 2)) ++blocks;
    CHECK(blocks < 1000);
}

TEST_CASE("the listener takes the first free port, and never the range's end") {
    const SegmentListener first("127.0.0.1", "127.0.0.1", test_ports);
    const std::uint32_t taken = first.port();
    CHECK(SegmentListener("127.0.0.1", "127.0.0.1", {.start = taken, .end = test_ports.end}).port() > taken);
    CHECK_THROWS_WITH(SegmentListener("127.0.0.1", "127.0.0.1", {.start = taken, .end = taken + 1}),
                      Catch::Matchers::ContainsSubstring("no port from"));
}

}  // namespace
}  // namespace headrace::test
