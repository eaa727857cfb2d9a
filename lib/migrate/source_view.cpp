#include "migrate/source_view.hpp"

#include <fmt/format.h>

#include "base/strings.hpp"
#include "postgres/source/snapshot.hpp"

namespace headrace::migration {

SourceView::SourceView(const MigrateOptions& options, const TableFilter& filter, const std::string& snapshot)
    : connection_(connect({.db = options.from, .log = options.log, .stop = options.stop})),
      snapshot_(begin(snapshot)),
      tables_(*connection_, filter) {}

std::string SourceView::begin(const std::string& snapshot) const {
    pg::begin_reading(*connection_);
    if (!snapshot.empty()) connection_->defer("SET TRANSACTION SNAPSHOT " + pg::quote_literal(snapshot));
    return connection_->query("SELECT pg_export_snapshot()").at(0).text(0);
}

void SourceView::lock(const std::vector<const SourceTable*>& tables) const {
    std::vector<std::string> oids;
    for (const SourceTable* table : tables) {
        connection_->defer(fmt::format("LOCK TABLE ONLY {} IN ACCESS SHARE MODE", table->sql));
        oids.push_back(std::to_string(table->oid));
    }
    // pg_class shows a table as of the snapshot, and the functions as it is now.
    const std::vector<Record> changed = connection_->query(R"(
        SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE c.oid = ANY ($1::oid[]) AND (relfilenode IS DISTINCT FROM pg_relation_filenode(c.oid)
            OR to_regclass(format('%I.%I', nspname, relname)) IS DISTINCT FROM c.oid::regclass))",
                                                           {pg::array_parameter(oids)});
    if (!changed.empty())
        throw Error(ErrorCode::transient,
                    printable(changed[0].text(0), 300) + " was emptied or replaced just as reading began",
                    "Run it again.");
}

}  // namespace headrace::migration
