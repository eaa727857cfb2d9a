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
#include "postgres/schema/table_storage.hpp"
#include "postgres/sink/reject_target.hpp"
#include "postgres/target/key.hpp"
#include "postgres/target/new_table.hpp"
#include "reject_file/reject_repair.hpp"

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

void describe_mapping(const Mapping& mapping, const Target& target, Preview& preview) {
    for (const Binding& binding : mapping.bindings) {
        const Field& field = mapping.schema[binding.field];
        const std::string computed = target.set.contains(field.name) ? "= " + target.set.at(field.name) : "(the file)";
        preview.mapping.push_back({.field = field.origin == Field::Origin::computed ? computed : field.name,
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

Session session_of(Connection& connection) {
    return Session::read(connection.query(fmt::format("SELECT {}", Session::columns)).at(0));
}

SlotContext noting_rejects(Preview& preview) {
    return {.reject = [&preview](Reject reject) { preview.rejects.push_back(std::move(reject)); },
            .skip = [](std::uint64_t) {}};
}

/// The changes are made to a temporary copy, so that the table's readers do not wait. Returns that, if there are any.
std::shared_ptr<const Table> with_drift(SinkState& sink, Connection& connection, const Mapping& mapping,
                                        const Chunk& first, const Target& target, Preview& preview) {
    const std::string copy = "pg_temp.headrace_altered";
    Drift& drift = sink.drift();
    drift.note_fields(mapping, copy, target);
    for (const Batch& batch : first.batches) drift.note_values(batch, mapping, copy, target, sink.options());
    if (drift.is_empty()) return mapping.table;
    connection.execute(fmt::format("CREATE TABLE {} (LIKE {} INCLUDING ALL)", copy, preview.table));
    preview.alter_sql = drift.apply(connection, copy, target, sink.attempt().decided);
    for (std::size_t at = 0; (at = preview.alter_sql.find(copy, at)) != std::string::npos; at += preview.table.size())
        preview.alter_sql.replace(at, copy.size(), preview.table);
    return describe_table(connection, copy, upserts(target));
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
        if (fields.back().origin == Field::Origin::computed) scratch.column_format[column->name] = "raw";
        fields.back().name = column->name;
        fields.back().origin = Field::Origin::record;
        columns.push_back(batch.column(field));
    }
    const std::string name = "pg_temp.headrace_preview";
    connection.execute(fmt::format("CREATE TABLE {} ({}){}", name, fmt::join(definitions, ", "),
                                   connection.is_mpp() ? " DISTRIBUTED REPLICATED" : ""));
    const SlotContext context = noting_rejects(preview);
    TableWriter writer(sink, connection, context, session_of(connection),
                       {.target = std::move(scratch), .sql_name = name}, describe_table(connection, name, false));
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
    const Schema expected = table ? expected_fields(*table, options.target) : Schema();
    const bool guesses = !table || options.target.new_fields == NewFields::add;
    const auto repair = std::make_shared<RejectRepair>();
    repair->begin({std::make_shared<const RejectTarget>(reject_target(
        connection, options, options.target, name.sql, [&] { return table_storage(connection, name.sql); }))});
    source.open(
        {.log = log,
         .expected = expected,
         .guess_kind = guesses ? new_field_guesser(expected, options.target, options, log) : KindGuesser(),
         .decided = sink.attempt().decided,
         .uses_fields = guesses ? FieldFilter()
                                : [table, &options](
                                      const Schema& fields) { return fields_in_use(fields, *table, options.target); },
         .repair = repair});
    Chunk first = first_rows(source, rows);
    const Schema schema = first.batches.empty() ? source.schema() : first.batches[0].schema();

    Preview preview{
        .table = name.sql, .create_sql = {}, .mapping = {}, .rows = {}, .rejects = std::move(first.rejects)};
    if (!table) {
        if (const std::string missing = missing_schema(connection, name.sql); !missing.empty())
            preview.create_sql = fmt::format("CREATE SCHEMA {}; ", missing);
        connection.execute(preview.create_sql += create_table_sql(connection, name.sql, schema, options.target));
        table = describe_table(connection, name.sql, upserting);
        for (Decision& decision : type_decisions(*table, options.target)) sink.attempt().decided(std::move(decision));
    }
    Target target = options.target;
    settle_key(*table, target);
    check_refresh(connection, *table, target);
    const TargetState state{.target = target, .sql_name = name.sql, .column_order = column_order(*table)};
    const std::shared_ptr<const Table> live = table;
    if (name.exists && guesses && !schema.empty())
        table = with_drift(sink, connection, sink.map(schema, table, state), first, target, preview);
    if (target.mode != LoadMode::append && name.exists) preview.method = describe_way(sink, connection, *live, target);
    if (preview.rejects.empty() && (first.batches.empty() || first.batches[0].size() == 0)) sink.check_min_rows();
    if (schema.empty()) return preview;
    const Mapping mapping = sink.map(schema, table, state);
    if (upserting) check_upsert(connection, mapping, target);
    describe_mapping(mapping, target, preview);
    if (!first.batches.empty()) {
        const SlotContext context = noting_rejects(preview);
        const Batch shaped =
            TableWriter(sink, connection, context, session_of(connection), state, table).shaped(first.batches[0]);
        if (shaped.size() > 0) convert_rows(sink, connection, mapping, shaped, preview);
    }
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
