#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/run_notes.hpp"
#include "base/strings.hpp"
#include "headrace/postgres.hpp"
#include "postgres/encode/column_format.hpp"
#include "postgres/load/planning.hpp"
#include "postgres/load/table_writer.hpp"
#include "postgres/refresh/way.hpp"
#include "postgres/schema/system_catalog.hpp"
#include "postgres/target/key.hpp"
#include "postgres/target/new_table.hpp"

namespace headrace {
namespace pg {
namespace {

/// The first `rows` records of a source, whether they could be read or not.
Chunk first_rows(Source& source, std::size_t rows) {
    Chunk first;
    std::size_t count = 0;
    while (count == 0) {
        const Split split = source.next_split({});
        if (!split) break;
        for (std::optional<Chunk> chunk; count == 0 && (chunk = split({}));) {
            first = std::move(*chunk);
            first.batches.resize(std::min<std::size_t>(first.batches.size(), 1));
            count = first.rejects.size() + (first.batches.empty() ? 0 : first.batches[0].size());
        }
    }
    if (!first.batches.empty() && first.batches[0].size() > rows) {
        const std::uint64_t end = first.batches[0].line(rows);
        first.batches[0] = first.batches[0].slice(0, rows);
        std::erase_if(first.rejects, [&](const Reject& reject) { return reject.line >= end; });
    }
    first.rejects.resize(std::min(first.rejects.size(), rows));
    return first;
}

void describe_mapping(const Mapping& mapping, Preview& preview) {
    for (const Binding& binding : mapping.bindings) {
        preview.mapping.push_back({.field = mapping.schema[binding.field].name,
                                   .column = binding.column->name,
                                   .type = binding.column->type_name});
    }
    for (const TableColumn& column : mapping.table->columns) {
        if (!mapping.binding_of(column.name))
            preview.mapping.push_back({.field = {}, .column = column.name, .type = column.type_name});
    }
    for (const std::vector<std::size_t>* fields : {&mapping.ignored, &mapping.skipped}) {
        for (const std::size_t field : *fields)
            preview.mapping.push_back({.field = mapping.schema[field].name, .column = {}, .type = {}});
    }
}

/// Loads the rows into a scratch table with the same types, so that no trigger fires and no sequence moves.
void convert_rows(SinkState& sink, Connection& connection, const Mapping& mapping, const Batch& batch,
                  Preview& preview) {
    Target scratch;
    std::vector<std::string> definitions;
    std::vector<Field> fields;
    std::vector<Column> columns;
    for (const auto& [field, column] : mapping.bindings) {
        definitions.push_back(quote_name(column->name) + ' ' + column->type_name);
        fields.push_back(mapping.schema[field]);
        if (const std::string* format =
                option_for(sink.options().target.column_format, column->name, fields.back().name))
            scratch.column_format[column->name] = *format;
        fields.back().name = column->name;
        columns.push_back(batch.column(field));
    }
    const std::string name = "pg_temp.headrace_preview";
    connection.execute(fmt::format("CREATE TABLE {} ({}){}", name, fmt::join(definitions, ", "),
                                   connection.is_mpp() ? " DISTRIBUTED REPLICATED" : ""));
    const Session session = Session::read(connection.query(fmt::format("SELECT {}", Session::columns)).at(0));
    const SlotContext context{.reject = [&](Reject reject) { preview.rejects.push_back(std::move(reject)); },
                              .skip = [](std::uint64_t) {}};
    TableWriter writer(sink, connection, context, session, {.target = std::move(scratch), .sql_name = name},
                       describe_table(connection, name, false));
    const Match match = mapping.schema.match() == Match::by_name ? Match::by_name : Match::automatic;
    writer.write(batch.with_columns(Schema(std::move(fields), match), std::move(columns)));
    writer.finish();
    for (const Record& row : connection.query("SELECT * FROM " + name)) preview.rows.push_back(row.cells());
}

Preview preview_of(Source& source, SinkState& sink, std::size_t rows) {
    const PostgresOptions& options = sink.options();
    const Log& log = sink.attempt().endpoint.log;
    // The transaction is never committed: closing the connection rolls it back.
    Connection connection(sink.attempt().endpoint);
    sink.begin(connection);
    if (connection.query("SHOW transaction_read_only").at(0).text(0) == "on") {
        throw Error(ErrorCode::destination, "the session is read-only, so no load could run in it");
    }
    TableName name = resolve_target(connection, options.target.table);
    if (name.exists && !trim(options.init_sql).empty()) {
        log(LogLevel::warning, "`init_sql` was not run, so the table is shown as it is now");
    } else if (!trim(options.init_sql).empty()) {
        // Inside DO, a COMMIT in it is an error rather than a change.
        connection.execute("DO " + quote_literal("BEGIN EXECUTE " + quote_literal(options.init_sql) + "; END"));
        name = resolve_target(connection, options.target.table);
    }
    if (!name.exists && !options.target.create) refuse_missing_table(name.sql);

    const bool upserting = upserts(options.target);
    std::shared_ptr<const Table> table = name.exists ? describe_table(connection, name.sql, upserting) : nullptr;
    source.open({.log = log,
                 .expected = table ? expected_fields(*table, options.target) : Schema(),
                 .guess_kind = table ? KindGuesser() : kind_guesser(options.target, options, log),
                 .decided = sink.attempt().decided});
    Chunk first = first_rows(source, rows);
    const Schema schema = first.batches.empty() ? source.schema() : first.batches[0].schema();

    Preview preview{
        .table = name.sql, .create_sql = {}, .mapping = {}, .rows = {}, .rejects = std::move(first.rejects)};
    if (!table) {
        connection.execute(preview.create_sql = create_table_sql(connection, name.sql, schema, options.target));
        table = describe_table(connection, name.sql, upserting);
        for (Decision& decision : type_decisions(*table, options.target)) sink.attempt().decided(std::move(decision));
    }
    Target target = options.target;
    settle_key(*table, target);
    check_refresh(connection, *table, target);
    if (target.mode != LoadMode::append && name.exists) preview.method = describe_way(sink, connection, *table, target);
    if (preview.rejects.empty() && (first.batches.empty() || first.batches[0].size() == 0)) sink.check_min_rows();
    if (schema.empty()) return preview;
    const Mapping mapping =
        sink.map(schema, table, {.target = target, .sql_name = name.sql, .column_order = column_order(*table)});
    if (upserting) check_upsert(connection, mapping, target);
    describe_mapping(mapping, preview);
    if (!first.batches.empty() && first.batches[0].size() > 0)
        convert_rows(sink, connection, mapping, first.batches[0], preview);
    std::ranges::stable_sort(preview.rejects, {}, &Reject::line);
    return preview;
}

}  // namespace
}  // namespace pg

Preview preview(Source& source, PostgresOptions options, std::size_t rows, const Log& log) {
    options.route = Route::coordinator;
    pg::SinkState sink(std::move(options));
    const PostgresOptions& given = sink.options();
    RunNotes notes;
    const auto noting = [&](LogLevel level, std::string_view message) {
        if (level == LogLevel::warning) notes.add_warning(message);
        if (log) log(level, message);
    };
    sink.attempt() = {.endpoint = pg::endpoint_of(given, noting, {}),
                      .rejects_allowed = true,
                      .decided = [&](Decision decision) { notes.add_decision(std::move(decision)); }};
    const std::shared_ptr<Source> closing(&source, [](Source* used) { used->close(); });
    Preview preview = pg::with_errors([&] { return pg::preview_of(source, sink, rows); });
    preview.warnings = notes.warnings();
    preview.decisions = notes.decisions();
    return preview;
}

}  // namespace headrace
