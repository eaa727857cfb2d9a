#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/schema.hpp"

namespace headrace {

/// One row of a query's answer, as the server prints it.
class HEADRACE_API Record {
public:
    explicit Record(std::vector<std::optional<std::string>> cells) : cells_(std::move(cells)) {}

    [[nodiscard]] const std::vector<std::optional<std::string>>& cells() const { return cells_; }
    [[nodiscard]] bool is_null(std::size_t column) const { return !cells_.at(column); }
    // NULL reads as empty, 0 and false.
    [[nodiscard]] std::string text(std::size_t column) const { return cells_.at(column).value_or(""); }
    /// Throws Error unless it is a whole number.
    [[nodiscard]] std::int64_t number(std::size_t column) const;
    [[nodiscard]] bool flag(std::size_t column) const { return cells_.at(column) == "t"; }

private:
    std::vector<std::optional<std::string>> cells_;
};

/// What a source needs to know of a table, in order to spell its values.
struct TableDefinition {
    struct Column {
        std::string name{};
        /// The nearest of the library's types; text if none is near. A decimal has its scale, if that is declared.
        Type type{};
        std::string type_name{};  ///< Without domain, modifier and brackets: "bit varying", "hstore".
        /// As declared: a numeric's digits, a time's decimals, or the length of a string or of bits.
        std::optional<int> precision{};
        bool generated = false;
        bool serial = false;        ///< A sequence gives its default.
        std::string default_sql{};  ///< The expression of its default, or empty.
        bool operator==(const Column&) const = default;
    };

    std::string name{};  ///< Qualified and quoted.
    std::vector<Column> columns{};
    std::vector<std::string> primary_key{};
    bool operator==(const TableDefinition&) const = default;
};

struct DatabaseOptions {
    std::string db{};  ///< As PostgresOptions::db.
    /// The longest wait for any one answer. 0 is no limit, except 30 s for connecting.
    std::chrono::milliseconds timeout{0};
    std::stop_token stop{};
};

/// A session for a program's own small queries, such as those on its state. Use it from one thread at a time.
///
/// It connects at the first call, and again after one has lost the connection. Calls throw Error.
class HEADRACE_API Database {
public:
    explicit Database(DatabaseOptions options);
    Database(Database&&) noexcept;
    Database& operator=(Database&&) noexcept;
    ~Database();

    /// One statement, with its parameters as text.
    std::vector<Record> query(const std::string& sql, const std::vector<std::string>& parameters = {});
    /// Any number of statements.
    void execute(const std::string& sql);
    /// Commits what `work` does, or rolls it back if it throws.
    void transaction(const std::function<void()>& work);

    /// Takes a name as Target::table does. Nothing if there is no such table.
    [[nodiscard]] std::optional<TableDefinition> describe(const std::string& table);

    /// The qualified and quoted name that such a table has, or would have if it were created.
    [[nodiscard]] std::string qualified_name(const std::string& table);
    /// Whether it is Greenplum, Cloudberry or YMatrix, whose SQL may be that of an old PostgreSQL.
    [[nodiscard]] bool is_mpp();

    /// Keeps a program's tables in the schema headrace up to date. Step i leads from version i to version i + 1;
    /// those that have not run yet run in one transaction. Throws if the database has a later version.
    void migrate(const std::string& program, const std::vector<std::string>& steps);

    /// Marks the open transaction as the work of whoever holds that lease, a name of up to 63 ASCII characters.
    /// With an `idle_limit`, the server ends the transaction if it hears nothing of it for that long.
    void work_under_lease(const std::string& lease, std::chrono::milliseconds idle_limit = {});
    /// Ends the open transactions of leases that have run out or been taken over, as far as this role may.
    /// A holder that is frozen would otherwise keep its locks, and might yet commit.
    void revoke_leases(const std::vector<std::string>& leases);

    [[nodiscard]] static std::string quote_name(std::string_view name);
    /// As a parameter of an array type.
    [[nodiscard]] static std::string array(std::span<const std::string> elements);

private:
    friend class DatabaseAccess;
    struct HEADRACE_HIDDEN State;
    explicit Database(std::unique_ptr<State> state);

    std::unique_ptr<State> state_;
};

}  // namespace headrace
