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
class LogMerge {
public:
    LogMerge(const LogOrder& logs, const Projection& wanted, std::string partition);

    /// The wanted columns, and after them those that merging needs.
    [[nodiscard]] const Projection& projection() const { return projection_; }
    /// Those of the base file's rows that no log record beats.
    [[nodiscard]] Batch set_against(const Batch& base);
    /// The log's rows that have won. Call it once, after the whole base file has been set against them.
    [[nodiscard]] std::vector<Batch> winners();

private:
    struct Survivor {
        std::string ordering{};  ///< Of a delete: empty if it always applies.
        bool is_delete = false;
        std::uint32_t batch = 0;
        std::uint32_t row = 0;
        bool beat_a_base_row = false;
        bool lost_to_a_base_row = false;
    };
    struct Hash : std::hash<std::string_view> {
        using is_transparent = void;
    };

    void add_block(const LogBlock& block, const std::string& path);
    void add_deletes(std::string_view content);
    void add_rows(const Batch& stored);
    void add(std::string_view key, Survivor later);
    [[nodiscard]] Column keys_of(const Batch& rows) const;

    Merging merging_;
    Projection projection_;
    std::string partition_;
    std::vector<std::string> stored_names_;
    std::vector<Batch> batches_;
    std::unordered_map<std::string, Survivor, Hash, std::equal_to<>> survivors_;
};

}  // namespace headrace::hudi
