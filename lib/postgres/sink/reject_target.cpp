#include "postgres/sink/reject_target.hpp"

#include <fmt/format.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "base/hash.hpp"
#include "base/strings.hpp"
#include "data/values/zone_clock.hpp"
#include "postgres/target/key.hpp"

namespace headrace::pg {
namespace {

/// Those that say how values are written go by their names alone, since a repair may well correct them.
std::vector<std::string> value_options(const PostgresOptions& options, const Target& target,
                                       const std::string& session_zone) {
    // SQL may hold a secret, such as a key to encrypt with.
    const auto hidden = [](const std::string& sql) {
        return fmt::format("#{:08x}", static_cast<std::uint32_t>(hash_bytes(trim(sql))));
    };
    std::vector<std::string> given;
    if (options.time_format != TimeFormat::raw) given.emplace_back("time_format");
    if (options.date_order != DateOrder::unknown) given.emplace_back("date_order");
    if (options.decimal_comma) given.emplace_back("decimal_comma");
    for (const auto& [column, format] : target.column_format) given.push_back("column_format " + column);
    given.push_back(options.timezone.empty()
                        ? std::string(session_zone_option) + (is_utc(session_zone) ? "UTC" : session_zone)
                        : "timezone=" + options.timezone);
    for (const auto& [field, column] : target.rename) given.push_back(fmt::format("rename {}={}", field, column));
    for (const std::string& field : target.skip) given.push_back("skip " + field);
    for (const auto& [column, sql] : target.set) given.push_back(fmt::format("set {}={}", column, hidden(sql)));
    if (!target.where.empty()) given.push_back(std::string(condition_option) + hidden(target.where));
    if (!target.file_column.empty()) given.push_back("file_column=" + target.file_column);
    for (std::string& option : given) option = printable(option, 1000);
    return given;
}

}  // namespace

RejectTarget reject_target(const Connection& connection, const PostgresOptions& options, const Target& target,
                           const std::string& sql_name, std::function<TableStorage()> look) {
    using enum RejectTarget::Deletes;
    const bool is_whole =
        target.mode == LoadMode::replace || (target.mode == LoadMode::sync && target.sync_where.empty());
    return {.table = connection.in_database(sql_name),
            .is_idempotent = target.mode != LoadMode::append || upserts(target),
            .deletes = target.mode == LoadMode::append ? none : (is_whole ? all : some),
            .options = value_options(options, target, connection.time_zone()),
            .look = std::move(look)};
}

}  // namespace headrace::pg
