#include "gateway/table_ddl.hpp"

#include <fmt/format.h>

#include "base/strings.hpp"
#include "postgres/client/connection.hpp"
#include "postgres/target/drift.hpp"
#include "postgres/target/new_table.hpp"

namespace headrace {
namespace {

using Status = Receipt::Status;

constexpr std::chrono::seconds rest_after_timeout{3};
/// Each round makes at least one change, unless another session keeps undoing them.
constexpr unsigned most_alterations = 2 * most_columns;

Refused too_wide(const std::string& sql_name) {
    return {Status::malformed,
            fmt::format("the table {} would have more than {} columns", printable(sql_name, 300), most_columns)};
}

template <class Work>
void refusing(pg::Connection& connection, Work work) {
    try {
        pg::with_errors(work);
    } catch (const Error& error) {
        (void)connection.roll_back();
        const Status status =
            error.code() == ErrorCode::input || error.code() == ErrorCode::usage ? Status::malformed : Status::failed;
        throw Refused(error.may_pass() || error.code() == ErrorCode::cancelled ? Status::busy : status, error);
    }
}

}  // namespace

Target without_ddl(Target target) {
    target.create = false;
    target.column_type.clear();
    if (target.new_fields == NewFields::add) target.new_fields = NewFields::fail;
    return target;
}

bool note_drift(Pending& pending, const Batch& batch, const pg::Mapping& mapping, const Target& target,
                const PostgresOptions& options) {
    const std::string& sql_name = mapping.table->sql_name;
    if (!mapping.added.empty() && mapping.table->columns.size() + mapping.added.size() > most_columns)
        throw too_wide(sql_name);
    if (!pending.drift) pending.drift = std::make_shared<pg::Drift>();
    bool has_fields = false;
    if (!mapping.added.empty()) {
        Target unlimited = target;
        unlimited.max_new_columns = std::numeric_limits<std::size_t>::max();
        has_fields = pending.drift->note_fields(mapping, sql_name, unlimited);
    }
    return pending.drift->note_values(batch, mapping, sql_name, target, options) || has_fields;
}

void reject_misfits(Batch& batch, const pg::Mapping& mapping, const Target& target, std::vector<Reject>& rejects) {
    if (!target.create && target.new_fields != NewFields::add) return;
    std::map<std::uint32_t, Reject> misfits;
    for (const auto& [field, column] : mapping.bindings) {
        const pg::ColumnType& type = column->type;
        const bool is_number = type.is_integer() || type.is_fractional();
        const Field& given = mapping.schema[field];
        if (given.type != Type(Kind::text) || (!is_number && !type.is(pg::Codec::timestamp)) ||
            target.column_type.contains(column->name) || target.column_format.contains(column->name))
            continue;
        const Column& values = batch.column(given.name);
        for (std::uint32_t row = 0; row < values.size(); ++row) {
            const std::string_view text = values.is_null(row) ? "" : values.text(row);
            if (text.size() < 2) continue;
            const bool is_misfit = is_number ? text[0] == '+' || (text[0] == '0' && is_digit(text[1]))
                                             : text.find_first_of("Z+-", text.find(':')) != std::string_view::npos;
            if (!is_misfit) continue;
            Reject reject = batch.reject(
                row,
                fmt::format("a column of the type {} cannot store {} unchanged", column->type_name, in_quotes(text)),
                column->name);
            reject.sqlstate = "22000";
            misfits.try_emplace(row, std::move(reject));
        }
    }
    if (misfits.empty()) return;
    std::vector<std::uint32_t> good;
    for (std::uint32_t row = 0; row < batch.size(); ++row) {
        if (!misfits.contains(row)) good.push_back(row);
    }
    for (auto& [row, reject] : misfits) rejects.push_back(std::move(reject));
    batch = batch.take(good);
}

void TableDdl::create(pg::Connection& connection, const Schema& schema) const {
    if (schema.size() > most_columns) throw too_wide(sql_name_);
    refusing(connection, [&] { pg::create_missing_table(connection, sql_name_, schema, target_); });
    log_(LogLevel::info, "made the table " + printable(sql_name_, 300));
}

void TableDdl::alter(pg::Connection& connection, Pending& pending) {
    const Refused in_use(Status::busy, fmt::format("the table {} needs a new or wider column, but is in use",
                                                   printable(sql_name_, 300)));
    if (++pending.alterations > most_alterations) throw Refused(Status::failed, "the table keeps changing");
    refusing(connection, [&] {
        if (!pending.drift->is_due(connection, sql_name_)) return;
        if (Clock::now() < rests_until_.load()) throw Refused(in_use);
        try {
            // That is long enough for the server to cancel an autovacuum.
            connection.execute(fmt::format(
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '1500ms'; LOCK TABLE {}", sql_name_));
        } catch (const pg::ServerError& error) {
            if (error.sqlstate != "55P03" || !connection.roll_back()) throw;
            rests_until_ = Clock::now() + rest_after_timeout;
            throw Refused(in_use);
        }
        (void)pending.drift->apply(connection, sql_name_, target_, [](const Decision&) {});
        connection.execute("COMMIT");
    });
}

}  // namespace headrace
