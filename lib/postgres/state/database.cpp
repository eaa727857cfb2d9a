#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/require.hpp"
#include "base/strings.hpp"
#include "postgres/client/connect.hpp"
#include "postgres/schema/system_catalog.hpp"
#include "postgres/state/database_access.hpp"
#include "postgres/state/migration.hpp"
#include "postgres/state/state_schema.hpp"

namespace headrace {
namespace {

constexpr int modifier_offset = 4;

void add_modifier(TableDefinition::Column& column, const pg::ColumnType& type) {
    if (type.modifier < 0) return;
    const int modifier = type.modifier - modifier_offset;
    if (type.codec == pg::Codec::numeric) {
        column.precision = modifier >> 16;
        column.type.scale = ((modifier & 0x7FF) ^ 0x400) - 0x400;
    } else if (type.codec == pg::Codec::text) {
        column.precision = modifier;
    } else if (type.codec != pg::Codec::interval && !type.is_spatial()) {
        column.precision = type.modifier;
    }
}

std::string plain_name(std::string name) {
    if (name.ends_with("[]")) name.resize(name.size() - 2);
    name.erase(0, name.rfind('.') + 1);
    std::erase(name, '"');
    return name;
}

}  // namespace

std::int64_t Record::number(std::size_t column) const {
    const std::string digits = cells_.at(column).value_or("0");
    std::int64_t number = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    if (error != std::errc() || end != digits.data() + digits.size())
        throw Error(ErrorCode::usage, in_quotes(digits) + " is not a whole number");
    return number;
}

struct Database::State {
    pg::Endpoint endpoint;
    std::unique_ptr<pg::Connection> own;
    pg::Connection* connection = nullptr;
    bool lent = false;
    bool in_transaction = false;

    template <class Call>
    decltype(auto) use(Call call) {
        try {
            return pg::with_errors([&] {
                if (connection == nullptr) {
                    own = std::make_unique<pg::Connection>(endpoint);
                    connection = own.get();
                }
                return call(*connection);
            });
        } catch (const Error&) {
            recover();
            throw;
        }
    }

    /// Inside a transaction, a new connection would commit the statements that follow one by one.
    void recover() {
        if (lent || in_transaction || connection == nullptr || own->roll_back()) return;
        connection = nullptr;
        own.reset();
    }
};

Database DatabaseAccess::lend(pg::Connection& connection) {
    Database database(std::make_unique<Database::State>());
    database.state_->connection = &connection;
    database.state_->lent = true;
    return database;
}

Database::Database(DatabaseOptions options) : state_(std::make_unique<State>()) {
    pg::check_conninfo(options.db);
    state_->endpoint = {.db = std::move(options.db), .timeout = options.timeout, .stop = std::move(options.stop)};
}

Database::Database(std::unique_ptr<State> state) : state_(std::move(state)) {}
Database::Database(Database&&) noexcept = default;
Database& Database::operator=(Database&&) noexcept = default;
Database::~Database() = default;

std::vector<Record> Database::query(const std::string& sql, const std::vector<std::string>& parameters) {
    for (const std::string& parameter : parameters)
        require(is_storable(parameter), in_quotes(parameter) + " is not UTF-8 text, or holds a NUL");
    return state_->use([&](pg::Connection& connection) { return connection.query(sql, parameters); });
}

void Database::execute(const std::string& sql) {
    state_->use([&](pg::Connection& connection) { connection.execute(sql); });
}

void Database::transaction(const std::function<void()>& work) {
    if (state_->lent || state_->in_transaction) return work();
    state_->use([](pg::Connection& connection) { connection.defer("BEGIN ISOLATION LEVEL READ COMMITTED"); });
    state_->in_transaction = true;
    try {
        work();
        state_->use([](pg::Connection& connection) { connection.commit(); });
        state_->in_transaction = false;
    } catch (...) {
        state_->in_transaction = false;
        state_->recover();
        throw;
    }
}

std::optional<TableDefinition> Database::describe(const std::string& table) {
    require(is_storable(table), in_quotes(table) + " cannot be the name of a table");
    return state_->use([&](pg::Connection& connection) -> std::optional<TableDefinition> {
        const pg::TableName name = pg::resolve_table(connection, table);
        if (!name.exists) return std::nullopt;
        TableDefinition definition{.name = name.sql};
        for (const pg::TableColumn& column : pg::describe_columns(connection, name.sql)) {
            definition.columns.push_back({.name = column.name,
                                          .type = column.type.as_type(),
                                          .type_name = plain_name(column.type.base_name),
                                          .generated = column.generated,
                                          .serial = column.from_sequence(),
                                          .default_sql = column.default_sql});
            add_modifier(definition.columns.back(), column.type);
        }
        for (const Record& row : connection.query(R"(
            SELECT attname FROM pg_catalog.pg_constraint, pg_catalog.unnest(conkey) WITH ORDINALITY key (number, place),
                pg_catalog.pg_attribute
            WHERE conrelid = $1::regclass AND contype = 'p' AND attrelid = conrelid AND attnum = number ORDER BY place)",
                                                  {name.sql})) {
            definition.primary_key.push_back(row.text(0));
        }
        return definition;
    });
}

std::string Database::qualified_name(const std::string& table) {
    require(is_storable(table), in_quotes(table) + " cannot be the name of a table");
    return state_->use([&](pg::Connection& connection) { return pg::resolve_table(connection, table).sql; });
}

bool Database::is_mpp() {
    return state_->use([](const pg::Connection& connection) { return connection.is_mpp(); });
}

void Database::migrate(const std::string& program, const std::vector<std::string>& steps) {
    state_->use([&](pg::Connection& connection) {
        pg::ensure_state_schema(connection);
        pg::migrate_program(connection, program, steps);
    });
}

void Database::work_under_lease(const std::string& lease, std::chrono::milliseconds idle_limit) {
    require(
        !lease.empty() && lease.size() < 64 && std::ranges::all_of(lease, [](char c) { return c >= ' ' && c <= '~'; }),
        "a lease has a name of 1 to 63 ASCII characters");
    std::string sql = "SET LOCAL application_name = " + pg::quote_literal(lease);
    const int version = state_->use([](const pg::Connection& connection) { return connection.server_version(); });
    if (idle_limit.count() > 0 && version >= 90600)
        sql += fmt::format("; SET LOCAL idle_in_transaction_session_timeout = {}", idle_limit.count());
    execute(sql);
}

void Database::revoke_leases(const std::vector<std::string>& leases) {
    if (leases.empty()) return;
    query(R"(
        SELECT pg_catalog.pg_terminate_backend(pid) FROM pg_catalog.pg_stat_activity
        WHERE datname = pg_catalog.current_database() AND application_name = ANY ($1::text[])
            AND pg_catalog.pg_has_role(usesysid, 'USAGE'))",
          {array(leases)});
}

std::string Database::quote_name(std::string_view name) {
    return pg::quote_name(name);
}

std::string Database::array(std::span<const std::string> elements) {
    return pg::array_parameter(elements);
}

}  // namespace headrace
