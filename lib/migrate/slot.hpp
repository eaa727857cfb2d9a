#pragma once

// The replication slot and the publication at the source. Both have the same name.

#include <string>
#include <vector>

#include "migrate/state.hpp"

namespace headrace::migration {

inline constexpr std::string_view slot_prefix = "headrace_migrate_";

[[nodiscard]] std::string new_slot_name();

/// Marks the plan's tables whose changes can be followed. Throws, with every cause, if the source cannot be followed,
/// or if publishing a table would make its updates fail.
void check_followable(Connection& source, const SourceTables& tables, Plan& plan);

void create_publication(Connection& source, const SourceTables& tables, const Plan& plan);

/// A slot that lasts only as long as this process, so that no way of dying during the copy can leave it behind.
class TemporarySlot {
public:
    /// It waits for the source's open transactions to end.
    TemporarySlot(pg::Endpoint source, std::string name);

    /// What the database held just before the slot's first change.
    [[nodiscard]] const std::string& snapshot() const { return snapshot_; }
    /// Makes a lasting copy under the name, and returns its position.
    pg::Lsn keep(Connection& source);

private:
    std::string name_;
    Connection connection_;
    std::string snapshot_;
};

/// Ends whoever reads the slot. The caller has made sure that this is nobody who is still alive.
void release_slot(Connection& source, const std::string& name);
/// Either may be missing.
void drop_slot_and_publication(Connection& source, const std::string& name);

}  // namespace headrace::migration
