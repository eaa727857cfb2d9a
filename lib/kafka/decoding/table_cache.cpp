#include "headrace/kafka/table_cache.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "headrace/kafka/fault.hpp"
#include "kafka/decoding/table.hpp"
#include "kafka/spelling.hpp"

namespace headrace::kafka {
namespace {

/// Bad messages can name any number of tables.
constexpr std::size_t most_known = 20'000;
/// Another worker has added it first.
constexpr std::string_view duplicate_column = "42701";

}  // namespace

std::string unquoted(std::string name) {
    std::erase(name, '"');
    return name;
}

std::string target_for(const SourceTable& source, const Settings& settings) {
    std::string target = settings.target;
    for (const std::string& spelling : {source.name, source.schema + '.' + source.name, source.topic}) {
        if (const auto mapped = settings.tables.find(ascii_lower(spelling)); mapped != settings.tables.end())
            target = mapped->second;
    }
    return target;
}

std::shared_ptr<const Table> TableCache::table(const SourceTable& source, const Settings& settings,
                                               Clock::time_point since) {
    const std::scoped_lock lock(mutex_);
    if (known_.size() == most_known) known_.clear();
    Known& known = known_[{source, settings.format}];
    if (known.read > since) return known.table;
    const Clock::time_point now = Clock::now();
    std::shared_ptr<const Table> table = read(source, settings);
    if (!table || !known.table || table->definition() != known.table->definition()) known.table = std::move(table);
    known.read = now;
    return known.table;
}

void TableCache::with_database(const std::function<void(Database&)>& use) {
    const std::scoped_lock lock(mutex_);
    use(database_);
}

void TableCache::alter_later(std::vector<std::string> statements) {
    const std::scoped_lock lock(mutex_);
    std::ranges::move(statements, std::back_inserter(alterations_));
}

/// Other loads may need the cache before they can commit, so this waits for them on a session of its own.
bool TableCache::alter_tables() {
    std::unique_lock lock(mutex_);
    const std::vector<std::string> statements = std::exchange(alterations_, {});
    lock.unlock();
    if (statements.empty()) return false;
    // Widening a column rewrites its table, which takes as long as it takes.
    Database database({.db = options_.db, .stop = options_.stop});
    for (const std::string& statement : statements) {
        try {
            // The table's readers queue behind the statement while it waits.
            database.transaction([&] { database.execute("SET LOCAL lock_timeout = '2s'; " + statement); });
        } catch (const Error& error) {
            if (error.failure().sqlstate != duplicate_column) throw;
        }
    }
    return true;
}

std::shared_ptr<const Table> TableCache::read(const SourceTable& source, const Settings& settings) {
    std::string target = target_for(source, settings);
    if (target.empty() && !source.topic.empty() && !source.schema.empty()) target = name_in_database({}, source.topic);
    if (target.empty()) target = name_in_database(source.schema, source.name);
    if (target.empty()) return nullptr;
    std::optional<TableDefinition> definition = database_.describe(target);
    if (!definition) return nullptr;
    std::string for_people = unquoted(definition->name);
    return std::make_shared<const Table>(std::move(*definition), std::move(for_people), settings);
}

// Whoever can write to the topic must not reach the loader's own state, or the server's.
std::string TableCache::name_in_database(const std::string& schema, const std::string& name) {
    if ((schema + name).find('\0') != std::string::npos) return {};
    const std::vector<Record> found = database_.query(R"(
        SELECT pg_catalog.format('%I.%I', nspname, relname), (nspname = $1)::int + (relname = $2)::int AS exactness
        FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
        WHERE pg_catalog.lower(relname::text COLLATE "default") = pg_catalog.lower($2::name::text COLLATE "default")
            AND relkind IN ('r', 'p', 'v', 'f')
            AND CASE $1::text WHEN '' THEN pg_catalog.pg_table_is_visible(c.oid)
                ELSE pg_catalog.lower(nspname::text COLLATE "default") = pg_catalog.lower($1::text) END
            AND nspname NOT IN ('headrace', 'matrixgate_internal', 'information_schema') AND nspname !~ '^pg_'
        ORDER BY exactness DESC LIMIT 2)",
                                                      {schema, name});
    if (found.size() == 2 && found[0].number(1) == found[1].number(1)) {
        throw BadMessage(error_class::no_table, fmt::format("{} could mean {} or {}; say which with the setting map",
                                                            shown(name), found[0].text(0), found[1].text(0)));
    }
    return found.empty() ? "" : found[0].text(0);
}

}  // namespace headrace::kafka
