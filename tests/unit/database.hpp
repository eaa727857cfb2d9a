#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "support.hpp"

struct pg_conn;

namespace headrace::test {

/// A plain libpq session, which shares no code with the library. Failures throw std::runtime_error.
class Session {
public:
    explicit Session(const std::string& conninfo);

    /// Each row of the last statement as "1|a|NULL".
    Strings query(const std::string& sql);
    std::string value(const std::string& sql) { return query(sql).at(0); }
    /// Starts a statement that may block; wait() ends it.
    void send(const std::string& sql);
    Strings wait();
    /// Whether the server took these rows in COPY's text format.
    [[nodiscard]] bool copy(const std::string& table, std::string_view rows);

private:
    std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
};

/// A schema for one test, on the server that the PG* variables name, and a session in it.
class Database : public Session {
public:
    explicit Database(const std::string& setup_sql = {});
    Database(const Database&) = delete;
    Database& operator=(const Database&) = delete;
    ~Database();

    [[nodiscard]] const std::string& schema() const { return schema_; }
    [[nodiscard]] Session connect() const;
    [[nodiscard]] PostgresOptions options(std::string table = "t") const;

    /// FROM and WHERE for the rows of pg_stat_activity that are the library's connections.
    [[nodiscard]] std::string loaders() const;
    [[nodiscard]] bool is_true(const std::string& condition) { return value("SELECT " + condition) == "t"; }
    /// Waits until the condition holds.
    [[nodiscard]] bool comes_true(const std::string& condition);

private:
    Database(std::string schema, const std::string& setup_sql);
    std::string schema_;
};

}  // namespace headrace::test
