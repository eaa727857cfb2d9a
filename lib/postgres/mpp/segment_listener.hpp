#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "headrace/postgres.hpp"
#include "postgres/mpp/segment_feed.hpp"

namespace headrace::pg {

/// Takes the calls of an MPP database's segments, and hands each to the feed whose token it has.
/// Any thread may use it.
class SegmentListener {
public:
    /// Listens on the first free port, at `host` if that is an address of this machine, and otherwise at `own_address`.
    SegmentListener(const std::string& host, const std::string& own_address, PortRange ports);
    SegmentListener(const SegmentListener&) = delete;
    SegmentListener& operator=(const SegmentListener&) = delete;
    ~SegmentListener();

    [[nodiscard]] std::uint16_t port() const;
    /// As host:port, for segments.
    [[nodiscard]] const std::string& address() const;

    [[nodiscard]] static std::string new_token();
    /// It holds for as long as the feed lives.
    void expect(const std::string& token, const std::shared_ptr<SegmentFeed>& feed);

private:
    class Server;
    std::unique_ptr<Server> server_;
};

}  // namespace headrace::pg
