#pragma once

#include <map>
#include <stop_token>
#include <string>

#include "headrace/input.hpp"

namespace headrace {

/// Knows the folders of Delta, Iceberg and Hudi tables. Their data files still hold the rows that have been updated or
/// deleted, so loading those would give a wrong table. It serves one search for inputs, on one thread.
class TableFolders {
public:
    /// Notes what an entry of a listing shows. `folder` was listed.
    void note(const Place& place, const Place::Address& folder, const Place::Entry& entry, const std::stop_token& stop);
    /// Asks about the folders above a path, which no listing has shown.
    void look_above(const Place& place, Place::Address address, const std::stop_token& stop);
    /// Throws if the file lies in a table.
    void check(const Place::Address& file) const;

private:
    void look_at(const Place& place, const Place::Address& folder, const std::stop_token& stop);

    std::map<std::string, std::string> kinds_;  ///< By folder. Empty for one that is no table.
};

/// Throws if the path of a file in an archive shows that the archive holds such a table.
void check_member_of_no_table(const std::string& archive, const std::string& member);

/// Whether a file of that name could be one of such a table's.
[[nodiscard]] bool may_be_table_data(const std::string& path);

}  // namespace headrace
