#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hudi/format/properties.hpp"
#include "hudi/table/storage.hpp"

namespace headrace::hudi {

inline constexpr int first_of_hudi_1 = 8;  ///< A table version.

/// Which of two records with one key wins, in a file group.
enum class Merging {
    by_commit_time,
    by_event_time,
    by_event_time_in_logs,  ///< Any log record beats the base row.
};

/// What hoodie.properties says.
struct Config {
    /// Refuses a table that cannot be read rightly at all.
    explicit Config(Properties all);

    /// Of the key `hoodie.` and this name. Empty if there is none.
    [[nodiscard]] std::string value(std::string_view name) const;
    /// Refuses a way of merging that is not implemented. Only slices with logs need one.
    [[nodiscard]] Merging merging() const;

    Properties properties;
    int version = 0;
    int layout = 0;
    std::vector<std::string> key_fields;
    std::vector<std::string> ordering_fields;
    std::vector<std::string> partition_fields;
    std::string payload_class;
    bool has_meta_fields = true;
    bool drops_partition_fields = false;
};

[[nodiscard]] Properties properties_of(const Storage& storage);

}  // namespace headrace::hudi
