#include "gateway/directory.hpp"

#include <fmt/format.h>

#include "base/require.hpp"
#include "base/strings.hpp"

namespace headrace {
namespace {

using Status = Receipt::Status;

constexpr std::size_t most_tables = 1000;
constexpr std::size_t most_spellings = 10'000;
constexpr const char* usual_schema = "public";

bool is_reserved(const std::string& schema) {
    return schema.starts_with("pg_") || schema == "information_schema" || schema == "headrace" ||
           schema == "matrixgate_internal";
}

}  // namespace

Directory::Directory(GatewayContext& context) : context_(&context) {
    const pg::ConnectionPool::Lease connection = context.pool.take();
    for (const GatewayTable& options : context.options.tables) {
        pg::with_errors([&] {
            const pg::TableName name = pg::resolve_target(*connection, options.target.table);
            if (!name.exists)
                throw Error(ErrorCode::destination,
                            fmt::format("the table {} does not exist", printable(name.sql, 300)));
            require(!tables_.contains({name.schema, name.name}), printable(name.sql, 300) + " is a target twice");
            TableJob& table = add(options, name);
            table.check(*connection);
            table.look(*connection);
            remember(options.target.table, table);
        });
    }
}

TableJob& Directory::add(const GatewayTable& options, const pg::TableName& name) {
    auto table = std::make_unique<TableJob>(*context_, options, name);
    return *(tables_[{name.schema, name.name}] = std::move(table));
}

void Directory::remember(const std::string& text, TableJob& table) {
    if (spellings_.size() < most_spellings) spellings_[text] = &table;
}

TableJob* Directory::find_running(const std::string& text) const {
    const std::scoped_lock lock(mutex_);
    if (const auto known = spellings_.find(text); known != spellings_.end()) return known->second;
    for (std::vector<std::string>& reading : pg::readings_of(text)) {
        if (reading.size() == 1) reading.insert(reading.begin(), usual_schema);
        if (const auto known = tables_.find(reading); known != tables_.end()) return known->second.get();
    }
    return nullptr;
}

TableJob* Directory::find(const std::string& text) {
    if (const std::scoped_lock lock(mutex_); spellings_.contains(text)) return spellings_.at(text);
    // A likelier reading of the text may name a table that has no job yet.
    if (context_->options.other_tables) return nullptr;
    TableJob* table = find_running(text);
    if (table == nullptr) throw Refused(Status::no_table, in_quotes(text) + " is not a target of this gateway");
    const std::scoped_lock lock(mutex_);
    remember(text, *table);
    return table;
}

/// Such a table keeps its job's figures, but no threads, and no place under the limit.
std::size_t Directory::count_dropped() const {
    std::vector<std::string> names;
    for (const TableJob* table : all()) names.push_back(table->name().sql);
    try {
        return static_cast<std::size_t>(pg::with_errors([&] {
            return context_->pool.take_briefly()
                ->query(
                    "SELECT count(*) FROM pg_catalog.unnest($1::text[]) name WHERE pg_catalog.to_regclass(name) IS "
                    "NULL",
                    {pg::array_parameter(names)})
                .at(0)
                .number(0);
        }));
    } catch (const Error& error) {
        throw Refused(Status::busy, error);
    }
}

TableJob& Directory::resolve(const std::string& text) {
    if (TableJob* known = find(text)) return *known;
    pg::TableName name;
    try {
        name = pg::with_errors([&] { return pg::resolve_target(*context_->pool.take_briefly(), text, usual_schema); });
    } catch (const Error& error) {
        if (TableJob* running = find_running(text)) return *running;
        throw Refused(error.code() == ErrorCode::destination ? Status::no_table : Status::busy, error);
    }
    if (!name.exists) throw Refused(Status::no_table, fmt::format("the table {} does not exist", in_quotes(text)));

    const std::size_t most = context_->options.tables.size() + most_tables;
    const std::size_t dropped = context_->tables >= most ? count_dropped() : 0;
    const std::scoped_lock lock(mutex_);
    const auto known = tables_.find({name.schema, name.name});
    TableJob* table = known != tables_.end() ? known->second.get() : nullptr;
    if (table == nullptr) {
        if (is_reserved(name.schema))
            throw Refused(Status::no_table,
                          fmt::format("tables in the schema {} take no rows", in_quotes(name.schema)));
        if (tables_.size() >= most + dropped)
            throw Refused(Status::no_table,
                          fmt::format("the gateway has its limit of {} unlisted tables", most_tables));
        table = &add(*context_->options.other_tables, name);
        context_->options.log(LogLevel::info, table->label() + ": started its job");
    }
    remember(text, *table);
    return *table;
}

std::vector<TableJob*> Directory::all() const {
    const std::scoped_lock lock(mutex_);
    std::vector<TableJob*> tables;
    for (const auto& [name, table] : tables_) tables.push_back(table.get());
    return tables;
}

}  // namespace headrace
