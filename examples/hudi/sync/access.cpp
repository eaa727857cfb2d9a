#include "hudi/sync/access.hpp"

#include <libpq-fe.h>

#include <cstdlib>
#include <headrace/error.hpp>
#include <map>
#include <memory>

#include "hudi/store/schema.hpp"

namespace hudi {
namespace {

using headrace::Database;

[[noreturn]] void deny(const std::string& message) {
    throw headrace::Error(
        headrace::Failure{.code = headrace::ErrorCode::destination, .message = message, .sqlstate = "42501"});
}

bool can_become(Database& database, const std::string& member, const std::string& role) {
    const std::string sql = R"(
        SELECT pg_catalog.pg_has_role($1::name, $2::name,
            CASE WHEN pg_catalog.current_setting('server_version_num')::int < 160000 THEN 'MEMBER' ELSE 'SET' END))";
    return database.query(sql, {member, role}).at(0).flag(0);
}

bool is_inert(Database& database, const std::string& target_oid, const std::string& role) {
    return database.query("SELECT headrace.hudi_is_inert($1::regclass, $2)", {target_oid, role}).at(0).flag(0);
}

using Keywords = std::map<std::string, std::string>;

Keywords keywords_of(const std::string& db) {
    const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> parsed(PQconninfoParse(db.c_str(), nullptr),
                                                                              PQconninfoFree);
    Keywords settings;
    if (!parsed) settings["dbname"] = db;
    for (const PQconninfoOption* option = parsed.get(); option != nullptr && option->keyword != nullptr; ++option) {
        if (option->val != nullptr) settings[option->keyword] = option->val;
    }
    return settings;
}

std::string conninfo_of(const Keywords& settings) {
    std::string conninfo;
    for (const auto& [keyword, value] : settings) {
        conninfo += keyword + "='";
        for (const char c : value) conninfo.append(c == '\'' || c == '\\' ? "\\" : "").push_back(c);
        conninfo += "' ";
    }
    return conninfo;
}

std::string with_login(const std::string& db, const std::string& database, const std::string& login) {
    Keywords settings = keywords_of(db);
    settings["dbname"] = database;
    settings["user"] = login;
    settings["password"] = "";  // So that the password file is asked, and the worker's own is not sent.
    return conninfo_of(settings);
}

}  // namespace

std::string with_safe_path(const std::string& db) {
    (void)Database({.db = db});  // It refuses a broken string without quoting it.
    Keywords settings = keywords_of(db);
    const char* usual = std::getenv("PGOPTIONS");
    settings.try_emplace("options", usual != nullptr ? usual : "").first->second +=
        " -c search_path=pg_catalog,pg_temp";
    return conninfo_of(settings);
}

void check_privileges(Database& database, const std::string& target_oid) {
    const std::string complaint = database.query(lacking_privileges_sql, {target_oid}).at(0).text(0);
    if (!complaint.empty()) deny(complaint);
}

void enter(Database& transaction, const Access& access, const TargetTable& target, const std::string& lock_mode) {
    if (!access.role.empty()) transaction.execute("SET LOCAL ROLE " + Database::quote_name(access.role));
    if (!access.lease.empty()) transaction.work_under_lease(access.lease);
    check_privileges(transaction, target.oid);
    transaction.execute("LOCK TABLE " + target.name + " IN " + lock_mode + " MODE");
    if (!transaction.query("SELECT $1::regclass = $2::regclass", {target.name, target.oid}).at(0).flag(0))
        deny("the target " + target.name + " has been replaced");
    if (!access.is_borrowed) return;
    // That lock does not keep a partition from being attached.
    for (const headrace::Record& parent : transaction.query(
             "SELECT relid FROM pg_catalog.pg_partition_tree($1::regclass) WHERE NOT isleaf", {target.oid}))
        transaction.execute("LOCK TABLE ONLY " + parent.text(0) + " IN SHARE UPDATE EXCLUSIVE MODE");
    if (!is_inert(transaction, target.oid, access.role))
        deny("the definition of " + target.name + " changed during the run");
}

void check_membership(Database& database, const std::string& login, const std::string& role) {
    if (!can_become(database, login, role)) deny("permission denied: the role " + login + " may not act as " + role);
}

Access access_for(Database& database, const std::string& db, const std::string& login, const std::string& role,
                  const std::string& target_oid) {
    const headrace::Record session = database.query("SELECT session_user, pg_catalog.current_database()").at(0);
    const bool can_take_role = can_become(database, session.text(0), role);
    const bool gains_nothing = can_become(database, login, session.text(0));
    if (can_take_role && gains_nothing) return {.db = db, .role = role};
    if (can_take_role && is_inert(database, target_oid, role))
        return {.db = with_safe_path(db), .role = role, .is_borrowed = true};

    Access own{.db = with_login(db, session.text(1), login), .role = role};
    try {
        Database({.db = own.db}).execute("SELECT");
    } catch (const headrace::Error& error) {
        const std::string why = can_take_role ? "writing to the target can run code that could leave the role " + role
                                              : "it is not a member of " + role;
        deny("the worker must log in as " + login + ", since " + why + "; but " + error.failure().message);
    }
    return own;
}

}  // namespace hudi
