#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gateway/influx/point_job.hpp"
#include "gateway/influx/point_request.hpp"
#include "gateway/reading/request_rows.hpp"

namespace headrace {

/// The points of a transaction's requests, table by table, so that each table takes few statements.
class PointReader final : public RequestRows {
public:
    PointReader(PointJob& job, detail::LentConnection& lent, std::vector<RequestResult>& requests);

    /// Locks the tables, and starts over if one must be altered.
    void open() override;

private:
    /// How the keys of a measurement go to its table's columns.
    struct Plan {
        Schema schema{};                       ///< Of all the keys.
        std::optional<pg::Mapping> mapping{};  ///< None if no point can load.
        std::string refusal{};
        Schema taken{};                      ///< Without the keys that have no column.
        std::vector<std::size_t> columns{};  ///< For each field of `schema`, its place in `taken`, or npos.
    };
    struct Share {
        RequestResult* request = nullptr;
        const PointRequest::Part* part = nullptr;
        const Plan* plan = nullptr;
        std::vector<std::size_t> fields{};  ///< For each key, its place in the plan's schema.
    };
    struct Destination {
        TableJob* job = nullptr;
        std::shared_ptr<const pg::Table> table{};
        std::deque<Plan> plans{};
        std::vector<Share> shares{};
    };

    [[nodiscard]] std::optional<Chunk> read() override;
    void lock_tables();
    static void plan(Destination& destination, Share& share);
    [[nodiscard]] bool has_drifted(const Destination& destination, const Share& share) const;
    /// Reads some points from `first` on, and moves that past them.
    [[nodiscard]] Chunk read_points(const Share& share, std::size_t& first) const;

    PointJob* job_;
    detail::LentConnection* lent_;
    BufferPool indexes_;
    std::map<std::string, Destination> destinations_;  ///< By SQL name, which is the order of their locks.
    std::vector<Share> shares_;                        ///< In the order of reading.
    std::size_t at_ = 0;
    std::size_t point_ = 0;
    std::size_t unparsed_ = 0;  ///< How many requests have given the lines that could not be parsed.
};

}  // namespace headrace
