#include "headrace/kafka/table_cache.hpp"

#include <fmt/format.h>

#include "headrace/kafka/fault.hpp"
#include "kafka/decoding/table.hpp"
#include "kafka/spelling.hpp"

namespace headrace::kafka {
namespace {

/// Bad messages can name any number of tables.
constexpr std::size_t most_known = 20'000;

}  // namespace

std::string unquoted(std::string name) {
    std::erase(name, '"');
    return name;
}

std::shared_ptr<const Table> TableCache::table(std::string_view schema, std::string_view name,
                                               Clock::time_point since) {
    const std::scoped_lock lock(mutex_);
    if (known_.size() == most_known) known_.clear();
    const std::pair<std::string, std::string> key(schema, name);
    Known& known = known_[key];
    if (known.read > since) return known.table;
    const Clock::time_point now = Clock::now();
    std::shared_ptr<const Table> table = read(key.first, key.second);
    if (!table || !known.table || table->definition() != known.table->definition()) known.table = std::move(table);
    known.read = now;
    return known.table;
}

std::string TableCache::target_for(const std::string& schema, const std::string& name) const {
    std::string target = settings_->target;
    for (const std::string& spelling : {name, schema + '.' + name}) {
        if (const auto mapped = settings_->tables.find(ascii_lower(spelling)); mapped != settings_->tables.end())
            target = mapped->second;
    }
    return target;
}

std::shared_ptr<const Table> TableCache::read(const std::string& schema, const std::string& name) {
    std::string target = target_for(schema, name);
    if (target.empty()) target = name_in_database(schema, name);
    if (target.empty()) return nullptr;
    std::optional<TableDefinition> definition = database_.describe(target);
    if (!definition) return nullptr;
    std::string for_people = unquoted(definition->name);
    return std::make_shared<const Table>(std::move(*definition), std::move(for_people), *settings_);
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
