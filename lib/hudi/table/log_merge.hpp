#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "hudi/table/log_order.hpp"
#include "hudi/table/projection.hpp"

#include "headrace/batch.hpp"

namespace headrace::hudi {

/// What a slice's logs come to, key by key.
///
/// A partial record has only some of the columns. Each of the others comes from the next best record that has it, and
/// in the end from the base row.
class LogMerge {
public:
    LogMerge(const LogOrder& logs, const Projection& wanted, std::string partition);

    /// The wanted columns, and after them those that merging needs.
    [[nodiscard]] const Projection& projection() const { return projection_; }
    /// Those of the base file's rows that no log record beats, or that partial records change.
    [[nodiscard]] Batch set_against(const Batch& base);
    /// The log's rows that have won. Call it once, after the whole base file has been set against them.
    [[nodiscard]] std::vector<Batch> winners();

private:
    struct Place {
        std::uint32_t batch = 0;
        std::uint32_t row = 0;
    };

    struct Survivor {
        std::string ordering{};  ///< Of a delete: empty if it always applies.
        bool is_delete = false;
        Place place{};
        std::vector<Place> beneath{};  ///< The records that fill a partial one in, the best first.
        bool beat_a_base_row = false;
        bool lost_to_a_base_row = false;
    };
    struct Hash : std::hash<std::string_view> {
        using is_transparent = void;
    };

    void add_block(const LogBlock& block, const std::string& path);
    void add_deletes(std::string_view content);
    void add_rows(const Batch& stored, bool is_partial);
    void add(std::string_view key, Survivor later);
    [[nodiscard]] Column keys_of(const Batch& rows) const;
    [[nodiscard]] bool is_partial(const Place& place) const { return !given_[place.batch].empty(); }
    /// Whether the base row must fill it in.
    [[nodiscard]] bool is_incomplete(const Survivor& log) const;
    void fill_in(Survivor& winner, const Survivor& loser) const;
    /// The rows, with the values that each one's survivor gives, if it has one.
    [[nodiscard]] Batch overlaid(const Batch& rows, const std::vector<const Survivor*>& logs) const;

    Merging merging_;
    Projection projection_;
    std::string partition_;
    std::vector<std::string> stored_names_;
    std::vector<Batch> batches_;
    std::vector<std::vector<bool>> given_;  ///< For each batch of partial records, the columns that it has.
    std::unordered_map<std::string, Survivor, Hash, std::equal_to<>> survivors_;
};

}  // namespace headrace::hudi
