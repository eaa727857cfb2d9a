#include "database.hpp"

#include <libpq-fe.h>

#include <cstdlib>
#include <stdexcept>

namespace headrace::test {
namespace {

using Result = std::unique_ptr<PGresult, void (*)(PGresult*)>;

std::string conninfo_for(const std::string& schema) {
    // Without them, libpq's defaults could reach a server that someone cares about.
    if (std::getenv("PGHOST") == nullptr || std::getenv("PGPORT") == nullptr) {
        throw std::runtime_error("this test needs a throwaway server: run it under scripts/with-postgres");
    }
    return "options='-c search_path=" + schema + " -c client_min_messages=error'";
}

std::string row_text(const PGresult* result, int row) {
    std::string text;
    for (int column = 0; column < PQnfields(result); ++column) {
        if (column > 0) text += '|';
        text += PQgetisnull(result, row, column) != 0 ? "NULL" : PQgetvalue(result, row, column);
    }
    return text;
}

}  // namespace

Session::Session(const std::string& conninfo) : connection_(PQconnectdb(conninfo.c_str()), PQfinish) {
    if (PQstatus(connection_.get()) != CONNECTION_OK) throw std::runtime_error(PQerrorMessage(connection_.get()));
}

Strings Session::query(const std::string& sql) {
    send(sql);
    return wait();
}

void Session::send(const std::string& sql) {
    if (PQsendQuery(connection_.get(), sql.c_str()) == 0) throw std::runtime_error(PQerrorMessage(connection_.get()));
}

Strings Session::wait() {
    Strings rows;
    std::string error;
    while (const Result result{PQgetResult(connection_.get()), PQclear}) {
        error += PQresultErrorMessage(result.get());
        rows.clear();
        for (int row = 0; row < PQntuples(result.get()); ++row) rows.push_back(row_text(result.get(), row));
    }
    if (!error.empty()) throw std::runtime_error(error);
    return rows;
}

bool Session::copy(const std::string& table, std::string_view rows) {
    PGconn* connection = connection_.get();
    const Result start(PQexec(connection, ("COPY " + table + " FROM STDIN").c_str()), PQclear);
    if (PQresultStatus(start.get()) != PGRES_COPY_IN) throw std::runtime_error(PQerrorMessage(connection));
    PQputCopyData(connection, rows.data(), static_cast<int>(rows.size()));
    PQputCopyEnd(connection, nullptr);
    bool taken = false;
    while (const Result result{PQgetResult(connection), PQclear})
        taken = PQresultStatus(result.get()) == PGRES_COMMAND_OK;
    return taken;
}

Database::Database(const std::string& setup_sql) : Database(unique_name(), setup_sql) {}

Database::Database(std::string schema, const std::string& setup_sql)
    : Session(conninfo_for(schema) + " client_encoding=UTF8"), schema_(std::move(schema)) {
    query("CREATE SCHEMA " + schema_ + "; " + setup_sql);
}

Database::~Database() {
    try {
        query("SET lock_timeout = '10s'; DROP SCHEMA " + schema_ + " CASCADE; DROP ROLE IF EXISTS " + schema_);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the server is thrown away as well
    }
}

Session Database::connect() const {
    return Session(conninfo_for(schema_));
}

PostgresOptions Database::options(std::string table) const {
    return {.db = conninfo_for(schema_) + " application_name=" + schema_, .target = {.table = std::move(table)}};
}

std::string Database::loaders() const {
    return "FROM pg_stat_activity WHERE application_name = '" + schema_ + "'";
}

bool Database::comes_true(const std::string& condition) {
    return eventually([&] { return is_true(condition); });
}

}  // namespace headrace::test
