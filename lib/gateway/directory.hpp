#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "gateway/context.hpp"
#include "gateway/influx/point_job.hpp"
#include "gateway/table_job.hpp"

namespace headrace {

/// A gateway's tables, by the names that senders use. A job lives as long as it does, also once it is retired, since
/// requests may still be on their way to it. Any thread may use it.
class Directory {
public:
    /// As Request::allowed_tables.
    using Allowed = std::vector<std::string>;

    /// It calls open(), and puts up with a database that is down if the options say so.
    explicit Directory(GatewayContext& context);

    /// Looks up and checks the tables that the options list. Returns the error if the database is down.
    std::optional<Error> open();
    [[nodiscard]] bool is_open() const { return open_; }
    void add_target(const GatewayTable& options);
    void remove_target(const std::string& text);

    /// Null if only the database can tell. Throws Refused if there is none.
    [[nodiscard]] TableJob* find(const std::string& text, const Allowed& allowed);
    /// May ask the database, and start a job. If the options say so, it makes a missing table with the fields that
    /// `fields` gives, unless that gives none. Throws Refused.
    [[nodiscard]] TableJob& resolve(const std::string& text, const Allowed& allowed,
                                    const std::function<std::optional<Schema>()>& fields = {});
    /// What to look up for a measurement: the target of that very name, in whatever schema, or else the name, quoted.
    [[nodiscard]] std::string text_for_measurement(const std::string& name) const;
    /// Only among those that have a job.
    [[nodiscard]] TableJob* find_running(const std::string& text) const;
    /// Those that take requests.
    [[nodiscard]] std::vector<TableJob*> listed() const;
    /// The retired ones too, and the one for the line protocol once it has had a request.
    [[nodiscard]] std::vector<RequestJob*> all();
    [[nodiscard]] PointJob& point_job() { return point_job_; }

private:
    using Name = std::vector<std::string>;  ///< The schema's and the table's.

    void add_target(pg::Connection& connection, const GatewayTable& options);
    [[nodiscard]] std::size_t count_dropped() const;
    void create(pg::TableName& name, const std::optional<Schema>& fields) const;

    // These need the lock.
    [[nodiscard]] TableJob* running(const std::string& text) const;
    [[nodiscard]] bool allows(const Allowed& allowed, const Name& name) const;
    [[nodiscard]] TableJob& permitted(TableJob& table, const std::string& text, const Allowed& allowed) const;
    [[noreturn]] void refuse_unknown(const std::string& text, const Allowed& allowed, const std::string& why) const;
    void check_unlisted(const Name& name, std::size_t dropped) const;
    void retire(const std::vector<Name>& names);
    void remember(const std::string& text, TableJob& table);

    GatewayContext* context_;
    std::atomic<bool> open_ = false;
    std::mutex opening_;  ///< Guards `opened_`.
    std::size_t opened_ = 0;
    mutable std::mutex mutex_;  ///< Guards what follows.
    std::map<Name, std::unique_ptr<TableJob>> tables_;
    std::vector<std::unique_ptr<TableJob>> retired_;
    std::map<std::string, TableJob*> targets_;  ///< As the options spell them.
    std::map<std::string, TableJob*> spellings_;
    PointJob point_job_;  ///< Its requests refer to the others, so it ends first.
};

}  // namespace headrace
