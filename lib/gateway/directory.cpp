#include "gateway/directory.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/require.hpp"
#include "base/strings.hpp"
#include "gateway/influx/line_protocol.hpp"
#include "postgres/target/new_table.hpp"

namespace headrace {
namespace {

using Status = Receipt::Status;

constexpr std::size_t most_tables = 1000;
constexpr std::size_t most_spellings = 10'000;
constexpr const char* usual_schema = "public";
constexpr const char* unopened = "the database has not answered since the start";

bool is_reserved(const std::string& schema) {
    return schema.starts_with("pg_") || schema == "information_schema" || schema == "headrace" ||
           schema == "matrixgate_internal";
}

std::vector<std::string> name_of(const TableJob& table) {
    return {table.name().schema, table.name().name};
}

std::vector<std::vector<std::string>> full_readings_of(const std::string& text) {
    std::vector<std::vector<std::string>> readings = pg::readings_of(text);
    for (std::vector<std::string>& reading : readings) {
        if (reading.size() == 1) reading.insert(reading.begin(), usual_schema);
    }
    return readings;
}

/// Fills in the schema and the name of a table that is yet to be made.
pg::TableName with_parts(pg::TableName name) {
    if (!name.exists) {
        const std::vector<std::string> parts = full_readings_of(name.sql).front();
        name.schema = parts.front();
        name.name = parts.back();
    }
    return name;
}

Refused forbidden(const std::string& text) {
    return {Status::forbidden, fmt::format("the token does not allow the table {}", in_quotes(text))};
}

}  // namespace

Directory::Directory(GatewayContext& context) : context_(&context), point_job_(context) {
    const std::optional<Error> down = open();
    if (!down) return;
    if (!context.options.start_without_database) throw Error(*down);
    context.options.log(LogLevel::warning, "waiting for the database: " + down->failure().message);
}

std::optional<Error> Directory::open() {
    const std::scoped_lock lock(opening_);
    if (open_) return std::nullopt;
    try {
        const pg::ConnectionPool::Lease connection = context_->pool.take();
        const std::vector<GatewayTable>& targets = context_->options.tables;
        for (; opened_ < targets.size(); ++opened_) {
            const std::string& text = targets[opened_].target.table;
            const auto is_alike = [&](const GatewayTable& other) { return other.target.table == text; };
            require(std::ranges::count_if(targets, is_alike) == 1, printable(text, 300) + " is a target twice");
            add_target(*connection, targets[opened_]);
        }
    } catch (const Error& error) {
        if (error.code() != ErrorCode::transient) throw;
        return error;
    }
    open_ = true;
    return std::nullopt;
}

void Directory::add_target(const GatewayTable& options) {
    if (!open_) throw Error(ErrorCode::transient, unopened);
    check_table_options(options, context_->options.postgres);
    add_target(*context_->pool.take_briefly(), options);
}

void Directory::add_target(pg::Connection& connection, const GatewayTable& options) {
    const std::string& text = options.target.table;
    std::unique_ptr<TableJob> table;
    pg::with_errors([&] {
        const pg::TableName name = with_parts(pg::resolve_target(connection, text));
        if (!name.exists && !options.target.create)
            throw Error(ErrorCode::destination, fmt::format("the table {} does not exist", printable(name.sql, 300)));
        table = std::make_unique<TableJob>(*context_, options, name);
        if (!name.exists) return context_->cluster->open(connection);
        table->check(connection);
        table->look(connection);
    });
    const Name name = name_of(*table);
    const std::scoped_lock lock(mutex_);
    std::vector<Name> replaced{name};
    for (const auto& [other_text, other] : targets_) {
        if (other_text == text) replaced.push_back(name_of(*other));
        require(other_text == text || name_of(*other) != name,
                printable(table->name().sql, 300) + " is a target twice");
    }
    retire(replaced);
    spellings_[text] = targets_[text] = table.get();
    tables_[name] = std::move(table);
}

void Directory::remove_target(const std::string& text) {
    const std::scoped_lock lock(mutex_);
    require(targets_.contains(text), in_quotes(text) + " is not a target of this gateway");
    retire({name_of(*targets_.at(text))});
}

/// Nobody could resume a retired job, and its requests would wait for ever.
void Directory::retire(const std::vector<Name>& names) {
    for (const Name& name : names) {
        if (const auto known = tables_.find(name); known != tables_.end())
            require(!known->second->job().status().paused, known->second->label() + " is paused; resume it first");
    }
    for (const Name& name : names) {
        auto node = tables_.extract(name);
        if (!node) continue;
        const auto is_its = [&](const auto& entry) { return entry.second == node.mapped().get(); };
        std::erase_if(targets_, is_its);
        std::erase_if(spellings_, is_its);
        retired_.push_back(std::move(node.mapped()));
    }
}

void Directory::remember(const std::string& text, TableJob& table) {
    if (spellings_.size() < most_spellings) spellings_.try_emplace(text, &table);
}

bool Directory::allows(const Allowed& allowed, const Name& name) const {
    return allowed.empty() || std::ranges::any_of(allowed, [&](const std::string& entry) {
               if (const auto target = targets_.find(entry); target != targets_.end())
                   return name_of(*target->second) == name;
               if (!entry.ends_with(".*")) return full_readings_of(entry).front() == name;
               return pg::readings_of(entry.substr(0, entry.size() - 2)).front() == Name{name.front()};
           });
}

TableJob& Directory::permitted(TableJob& table, const std::string& text, const Allowed& allowed) const {
    if (!allowed.empty() && !allows(allowed, name_of(table))) throw forbidden(text);
    return table;
}

/// A sender does not learn which of the tables that it may not use exist.
void Directory::refuse_unknown(const std::string& text, const Allowed& allowed, const std::string& why) const {
    if (!allows(allowed, full_readings_of(text).front())) throw forbidden(text);
    throw Refused(Status::no_table, why);
}

TableJob* Directory::running(const std::string& text) const {
    if (const auto known = spellings_.find(text); known != spellings_.end()) return known->second;
    for (const Name& reading : full_readings_of(text)) {
        if (const auto known = tables_.find(reading); known != tables_.end()) return known->second.get();
    }
    return nullptr;
}

TableJob* Directory::find_running(const std::string& text) const {
    const std::scoped_lock lock(mutex_);
    return running(text);
}

TableJob* Directory::find(const std::string& text, const Allowed& allowed) {
    if (!open_) throw Refused(Status::busy, unopened);
    const std::scoped_lock lock(mutex_);
    if (const auto known = spellings_.find(text); known != spellings_.end())
        return &permitted(*known->second, text, allowed);
    // A likelier reading of the text may name a table that has no job yet.
    if (context_->options.other_tables) return nullptr;
    TableJob* table = running(text);
    if (table == nullptr) refuse_unknown(text, allowed, in_quotes(text) + " is not a target of this gateway");
    remember(text, *table);
    return &permitted(*table, text, allowed);
}

/// Such a table keeps its job's figures, but no threads, and no place under the limit.
std::size_t Directory::count_dropped() const {
    std::vector<std::string> names;
    for (const TableJob* table : listed()) names.push_back(table->name().sql);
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

void Directory::check_unlisted(const Name& name, std::size_t dropped) const {
    if (is_reserved(name.front()))
        throw Refused(Status::no_table, fmt::format("tables in the schema {} take no rows", in_quotes(name.front())));
    if (tables_.size() >= targets_.size() + most_tables + dropped)
        throw Refused(
            Status::no_table,
            fmt::format("the gateway has reached its limit of {} tables that are not listed as targets", most_tables));
}

void Directory::create(pg::TableName& name, const std::optional<Schema>& fields) const {
    if (!fields) return;
    if (name.name.size() > influx::longest_name)
        throw Refused(Status::no_table, fmt::format("a table's name has at most {} bytes", influx::longest_name));
    try {
        const pg::ConnectionPool::Lease connection = context_->pool.take_briefly();
        // A sender may have tables made, but no schemas.
        if (!pg::with_errors([&] { return pg::missing_schema(*connection, name.sql); }).empty()) return;
        TableDdl(name.sql, context_->options.other_tables->target, context_->options.log).create(*connection, *fields);
        name.exists = true;
    } catch (const Error& error) {
        throw Refused(Status::busy, error);
    }
}

std::string Directory::text_for_measurement(const std::string& name) const {
    const std::scoped_lock lock(mutex_);
    const auto has_name = [&](const auto& target) { return target.second->name().name == name; };
    const bool is_one = std::ranges::count_if(targets_, has_name) == 1;
    if (is_one) return std::ranges::find_if(targets_, has_name)->first;
    return fmt::format("{}.{}", usual_schema, pg::quote_name(name));
}

TableJob& Directory::resolve(const std::string& text, const Allowed& allowed,
                             const std::function<std::optional<Schema>()>& fields) {
    if (TableJob* known = find(text, allowed)) return *known;
    pg::TableName name;
    try {
        name = pg::with_errors([&] { return pg::resolve_target(*context_->pool.take_briefly(), text, usual_schema); });
    } catch (const Error& error) {
        const std::scoped_lock lock(mutex_);
        if (TableJob* table = running(text)) return permitted(*table, text, allowed);
        if (error.code() != ErrorCode::destination) throw Refused(Status::busy, error);
        refuse_unknown(text, allowed, Refused(Status::no_table, error).what());
    }
    name = with_parts(std::move(name));
    const Name key{name.schema, name.name};
    const bool may_create = fields && context_->options.other_tables->target.create;
    const std::size_t dropped = (name.exists || may_create) && context_->tables >= most_tables ? count_dropped() : 0;
    std::unique_lock lock(mutex_);
    if (!name.exists && may_create && allows(allowed, key)) {
        check_unlisted(key, dropped);
        lock.unlock();
        create(name, fields());
        lock.lock();
    }
    if (!name.exists) refuse_unknown(text, allowed, fmt::format("the table {} does not exist", in_quotes(text)));
    if (!allows(allowed, key)) throw forbidden(text);
    if (!tables_.contains(key)) {
        check_unlisted(key, dropped);
        auto table = std::make_unique<TableJob>(*context_, *context_->options.other_tables, name);
        context_->options.log(LogLevel::info, table->label() + ": started its job");
        tables_[key] = std::move(table);
    }
    TableJob& table = *tables_.at(key);
    remember(text, table);
    return table;
}

std::vector<TableJob*> Directory::listed() const {
    const std::scoped_lock lock(mutex_);
    std::vector<TableJob*> tables;
    for (const auto& [name, table] : tables_) tables.push_back(table.get());
    return tables;
}

std::vector<RequestJob*> Directory::all() {
    const std::scoped_lock lock(mutex_);
    std::vector<RequestJob*> tables;
    if (point_job_.has_had_requests()) tables.push_back(&point_job_);
    for (const auto& [name, table] : tables_) tables.push_back(table.get());
    for (const auto& table : retired_) tables.push_back(table.get());
    return tables;
}

}  // namespace headrace
