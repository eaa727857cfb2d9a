#include "migrate/other_data.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "base/strings.hpp"
#include "migrate/source_tables.hpp"

namespace headrace::migration {
namespace {

constexpr std::size_t sequences_at_once = 200;
constexpr std::size_t objects_at_once = 1000;
constexpr std::size_t object_part_bytes = std::size_t{4} << 20;

/// pg_dump has these only together with the bytes, which it would put into a file.
constexpr const char* object_rights_sql = R"(
    format('ALTER LARGE OBJECT %s OWNER TO %s; ', id, lomowner::regrole) || coalesce((
        SELECT string_agg(format('GRANT %s ON LARGE OBJECT %s TO %s%s; ', privilege_type, id,
            CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
            CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END), '')
        FROM aclexplode(lomacl)), ''))";

void copy_large_object(Connection& source, Connection& target, const std::string& id) {
    for (std::size_t offset = 0;; offset += object_part_bytes) {
        const std::string hex =
            source.query(fmt::format("SELECT encode(lo_get({}::oid, {}, {}), 'hex')", id, offset, object_part_bytes))
                .at(0)
                .text(0);
        target.execute(fmt::format("SELECT lo_put({}::oid, {}, decode('{}', 'hex'))", id, offset, hex));
        if (hex.size() < 2 * object_part_bytes) return;
    }
}

}  // namespace

void copy_sequences(Connection& source, Connection& target, const std::vector<std::string>& names) {
    const std::vector<std::string> known = existing(target, existing(source, names));
    for (std::size_t first = 0; first < known.size(); first += sequences_at_once) {
        const auto some = std::span(known).subspan(first, std::min(sequences_at_once, known.size() - first));
        std::vector<std::string> queries;
        for (const std::string& name : some) queries.push_back("SELECT last_value, is_called FROM " + name);
        std::string sql;
        for (std::size_t i = 0; const std::vector<Record>& answer : source.query_all(queries)) {
            sql += fmt::format("SELECT setval({}, {}, {}); ", pg::quote_literal(some[i++]), answer.at(0).number(0),
                               answer[0].flag(1));
        }
        target.execute(sql);
    }
}

void copy_large_objects(Connection& source, Connection& target, bool keep_owners) {
    for (std::string after = "0";;) {
        const std::vector<Record> objects = source.query(fmt::format(R"(
            SELECT id, checksum, {} || format('COMMENT ON LARGE OBJECT %s IS %L', id, obj_description(id, 'pg_largeobject'))
            FROM ({} WHERE oid > {}::oid ORDER BY oid LIMIT {}) objects JOIN pg_largeobject_metadata ON oid = id ORDER BY id)",
                                                                     keep_owners ? object_rights_sql : "''",
                                                                     large_objects_sql, after, objects_at_once));
        const std::string last = objects.size() == objects_at_once ? objects.back().text(0) : "4294967295";
        target.defer("BEGIN");
        std::map<std::string, std::string> had;
        for (const Record& row :
             target.query(fmt::format("{} WHERE oid > {}::oid AND oid <= {}::oid", large_objects_sql, after, last)))
            had[row.text(0)] = row.text(1);
        for (const Record& object : objects) {
            const std::string id = object.text(0);
            const auto old = had.extract(id);
            if (!old || old.mapped() != object.text(1)) {
                target.defer(fmt::format("SELECT {1}lo_create({0}::oid)", id,
                                         old ? fmt::format("lo_unlink({}::oid), ", id) : ""));
                copy_large_object(source, target, id);
            }
            target.defer(object.text(2));
        }
        for (const auto& [id, checksum] : had) target.defer(fmt::format("SELECT lo_unlink({}::oid)", id));
        target.execute("COMMIT");
        if (objects.size() < objects_at_once) return;
        after = last;
    }
}

void refresh_views(Connection& target, const std::vector<std::string>& names) {
    for (const std::string& name : names) {
        about(printable(name, 300), [&] {
            target.execute(
                fmt::format("BEGIN; SET LOCAL search_path TO DEFAULT; SET LOCAL TimeZone TO DEFAULT; "
                            "REFRESH MATERIALIZED VIEW {0}; ANALYZE {0}; COMMIT",
                            name));
        });
    }
}

}  // namespace headrace::migration
