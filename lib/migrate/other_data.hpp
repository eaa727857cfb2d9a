#pragma once

// What a database holds besides the rows of its tables.

#include <string>
#include <vector>

#include "migrate/servers.hpp"

namespace headrace::migration {

/// Gives each the value that it has at the source just now.
void copy_sequences(Connection& source, Connection& target, const std::vector<std::string>& names);

/// Makes the target's large objects equal to those that the source's transaction sees.
void copy_large_objects(Connection& source, Connection& target, bool keep_owners);

/// A query for the oid of each large object, and a checksum of its bytes.
inline constexpr const char* large_objects_sql = R"(
    SELECT oid AS id, (SELECT md5(string_agg(md5(lo_get(m.oid, part * 8388608::int8, 8388608)), '' ORDER BY part))
                       FROM generate_series(0, lo_lseek64(lo_open(m.oid, 262144), 0, 2) / 8388608 + lo_close(0)) part) AS checksum
    FROM pg_largeobject_metadata m)";

void refresh_views(Connection& target, const std::vector<std::string>& names);

}  // namespace headrace::migration
