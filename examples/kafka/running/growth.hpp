#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>

#include "kafka/client/reader.hpp"
#include "kafka/client/topic_watch.hpp"

namespace kafka {

/// Finds the offset in each old partition at which the topic gained partitions.
///
/// Producers then send most keys to another partition, which may be an old one too. So all that came before those
/// offsets must be applied before anything that came after. Kafka does not record them. They show in the backlog as the
/// first message whose key belongs to its partition only under the new count, by one of the usual partitioners. With
/// any other partitioner, they are taken to be the partitions' ends.
class GrowthPoint {
public:
    /// `from` has the next offset of each old partition, and `ends` their ends at a time after the growth.
    GrowthPoint(const Address& address, const Settings& settings, const std::vector<Place>& from, Offsets ends,
                std::int32_t old_count, std::int32_t new_count);

    /// Reads on in the backlog for that long. Gives null until the offsets are known.
    [[nodiscard]] const Offsets* search(std::chrono::milliseconds time);
    [[nodiscard]] std::int32_t old_count() const { return old_count_; }

private:
    /// What the keys say on the assumption of one partitioner.
    struct Evidence {
        std::uint64_t misfits = 0;  ///< Keys that it would not have sent to their partition under either count.
        Offsets first_moved;
    };
    static constexpr std::size_t partitioners = 3;

    void look_at(const Piece& piece);
    void conclude();

    std::optional<Reader> reader_;
    Offsets offsets_;
    std::int32_t old_count_;
    std::int32_t new_count_;
    std::uint64_t keys_ = 0;
    std::array<Evidence, partitioners> evidence_;
};

}  // namespace kafka
