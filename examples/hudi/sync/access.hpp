#pragma once

#include <headrace/database.hpp>
#include <stop_token>
#include <string>

namespace hudi {

/// As whom a run reaches the database.
struct Access {
    std::string db{};
    /// What each transaction sets its role to. Empty leaves it.
    std::string role{};
    /// The session may do more than that role, so it must run none of the role's code, which could reset the role.
    bool is_borrowed = false;
    /// The lease that its transactions work under, if any.
    std::string lease{};
    std::stop_token stop{};
};

struct TargetTable {
    std::string oid;
    std::string name;  ///< Qualified and quoted.
};

/// Call it first in each transaction that touches the target. It takes the role, and locks the table against DDL.
void enter(headrace::Database& transaction, const Access& access, const TargetTable& target,
           const std::string& lock_mode = "ROW EXCLUSIVE");

/// For sessions with a worker's rights, in which no user's function or operator may stand in for the server's.
[[nodiscard]] std::string with_safe_path(const std::string& db);

/// Refuses a target on which the current role lacks a privilege that syncing needs.
void check_privileges(headrace::Database& database, const std::string& target_oid);

/// Refuses a role that the one who logged in could not set.
void check_membership(headrace::Database& database, const std::string& login, const std::string& role);

/// How a worker, whose session `database` is, can act for a role and do no more than the one who logged in could.
[[nodiscard]] Access access_for(headrace::Database& database, const std::string& db, const std::string& login,
                                const std::string& role, const std::string& target_oid);

}  // namespace hudi
