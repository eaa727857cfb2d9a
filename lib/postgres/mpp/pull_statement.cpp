#include "postgres/mpp/pull_statement.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <utility>

#include "base/strings.hpp"
#include "postgres/write/explain.hpp"
#include "postgres/write/insert_sql.hpp"
#include "postgres/write/text_rows.hpp"

namespace headrace::pg {
namespace {

constexpr std::string_view external_table = "pg_temp.headrace_pull";
constexpr std::size_t pull_block_bytes = std::size_t{192} << 10;
/// A constraint's error names no row here. One in a COPY does, so the search for it goes by COPY.
constexpr std::size_t copy_after_refusal_bytes = std::size_t{32} << 20;

/// Takes ", column c" off the end of a segment's message, and gives that column.
std::optional<std::size_t> take_column(std::string& text, const Mapping& mapping) {
    for (std::size_t i = 0; i < mapping.bindings.size(); ++i) {
        const std::string ending = ", column " + mapping.bindings[i].column->name;
        if (!text.ends_with(ending)) continue;
        text.resize(text.size() - ending.size());
        return i;
    }
    return std::nullopt;
}

}  // namespace

PullStatement::PullStatement(Connection& connection, std::shared_ptr<SegmentListener> listener,
                             const SlotContext& context, bool logs_errors)
    : connection_(&connection),
      listener_(std::move(listener)),
      context_(&context),
      logs_errors_(logs_errors),
      wait_([&connection](std::vector<pollfd>& others) { return connection.wait_beside(others); }),
      copy_(connection, CopyStatement::Order::kept) {}

template <class Call>
void PullStatement::guarded(Call call) {
    try {
        call();
    } catch (const ServerError& error) {
        Refusal refusal = refusal_of(error);
        open_.reset();
        feed_.reset();
        kept_ = {};
        rejects_.clear();
        rows_before_ = copied_ = dropped_ = 0;
        copy_bytes_left_ = copy_after_refusal_bytes;
        throw std::move(refusal);
    }
}

void PullStatement::add(const Piece& piece) {
    guarded([&] {
        const std::vector<ColumnRun> runs = column_runs(piece, false);
        if (copy_bytes_left_ > 0 || runs.size() > 1 || runs[0].columns.empty()) {
            close();
            copy_bytes_left_ -= std::min(copy_bytes_left_, piece.bytes());
            copied_ += piece.size();
            return copy_.add(piece);
        }
        close_copy();
        if (const Form form{piece.rows->mapping, runs[0].columns}; open_ != form) {
            close();
            open(form);
        }
        send(piece);
    });
}

std::uint64_t PullStatement::finish() {
    guarded([&] {
        close();
        close_copy();
    });
    rows_before_ = 0;
    for (Reject& reject : std::exchange(rejects_, {})) context_->reject(std::move(reject));
    return std::exchange(dropped_, 0);
}

/// Gives its token.
std::string PullStatement::declare_table(const Form& form) {
    std::vector<std::string> columns;
    for (const std::size_t i : form.columns) {
        const TableColumn& column = *form.mapping->bindings[i].column;
        columns.push_back(quote_name(column.name) + ' ' + column.type_name);
    }
    const auto definition = [&](const std::string& token) {
        return fmt::format(
            "CREATE EXTERNAL TEMP TABLE headrace_pull ({}) LOCATION ({}) FORMAT 'TEXT' (NEWLINE 'LF') ENCODING "
            "'UTF8'{}",
            fmt::join(columns, ", "), quote_literal(fmt::format("gpfdist://{}/{}", listener_->address(), token)),
            logs_errors_ ? " LOG ERRORS SEGMENT REJECT LIMIT 2147483647 ROWS" : "");
    };
    std::map<std::string, std::string>& kept = connection_->kept();
    if (kept["headrace_pull"] == definition(kept["token"])) return kept["token"];
    const std::string token = SegmentListener::new_token();
    connection_->execute(fmt::format("DROP EXTERNAL TABLE IF EXISTS {}; {}", external_table, definition(token)));
    if (connection_->keeps_tables()) kept["headrace_pull"] = definition(token);
    return kept["token"] = token;
}

void PullStatement::open(const Form& form) {
    const std::string token = declare_table(form);
    // The segments' reading processes would forget a SET LOCAL.
    if (logs_errors_) connection_->defer("SET gp_initial_bad_row_limit = 0");
    feed_ = std::make_shared<SegmentFeed>(connection_->query("SHOW gp_session_id").at(0).text(0));
    listener_->expect(token, feed_);
    connection_->start(fmt::format("INSERT INTO {} ({}){} SELECT * FROM {}", form.mapping->table->sql_name,
                                   column_names(*form.mapping, form.columns), overriding(*form.mapping->table),
                                   external_table));
    open_ = form;
    rows_ = rows_sent_ = 0;
    SegmentFeed::start_block(block_);
}

void PullStatement::send(const Piece& piece) {
    if (logs_errors_) kept_.add(piece);
    const std::size_t step =
        std::max<std::size_t>(1, piece.size() * pull_block_bytes / std::max<std::size_t>(piece.bytes(), 1));
    for (std::size_t first = 0; first < piece.size(); first += step) {
        const Piece part = piece.part(first, std::min(first + step, piece.size()));
        append_text_rows(block_, part, open_->columns, false);
        rows_ += part.size();
        if (block_.size() >= pull_block_bytes) send_block();
    }
}

void PullStatement::send_block() {
    if (!feed_->send(block_, rows_sent_ + 1, wait_)) {
        // A segment has failed, or has gone. The others must not wait for more.
        (void)feed_->end(wait_);
        fail_for_count(connection_->finish());
    }
    rows_sent_ = rows_;
    SegmentFeed::start_block(block_);
}

void PullStatement::close() {
    if (!open_) return;
    send_block();
    (void)feed_->end(wait_);
    const std::uint64_t inserted = connection_->finish();
    const std::size_t earlier_rejects = rejects_.size();
    if (logs_errors_ && inserted < rows_) read_error_log();
    if (const std::uint64_t accounted = inserted + rejects_.size() - earlier_rejects; accounted != rows_)
        fail_for_count(accounted);
    if (!connection_->keeps_tables()) connection_->defer(fmt::format("DROP EXTERNAL TABLE {}", external_table));
    rows_before_ += rows_;
    open_.reset();
    feed_.reset();
    kept_ = {};
}

void PullStatement::close_copy() {
    if (copied_ == 0) return;
    dropped_ += copy_.finish();
    rows_before_ += std::exchange(copied_, 0);
}

void PullStatement::read_error_log() {
    for (const Record& logged : connection_->query(fmt::format(
             "SELECT DISTINCT ON (linenum) linenum, errmsg FROM pg_catalog.gp_read_error_log('{}') ORDER BY linenum",
             external_table))) {
        if (logged.number(0) < 1 || std::cmp_greater(logged.number(0), kept_.size())) continue;
        Refusal refusal({});
        refusal.message = logged.text(1);
        refusal.binding = take_column(refusal.message, *open_->mapping);
        // The log has no code.
        refusal.sqlstate = refusal.message.starts_with("invalid byte sequence") ? "22021" : "22000";
        const Piece row = kept_.row(static_cast<std::size_t>(logged.number(0) - 1));
        rejects_.push_back(explain(refusal, *row.rows, row.begin));
    }
    connection_->defer(fmt::format("SELECT pg_catalog.gp_truncate_error_log('{}')", external_table));
}

void PullStatement::fail_for_count(std::uint64_t accounted) const {
    throw Error(
        ErrorCode::destination,
        fmt::format("{} rows were sent to the segments, but they inserted or rejected {}", rows_, accounted),
        fmt::format("Check that nothing else answers at {}, or set `route` to coordinator.", listener_->address()));
}

Refusal PullStatement::refusal_of(const ServerError& error) const {
    if (const auto* in_copy = dynamic_cast<const Refusal*>(&error)) {
        Refusal refusal = *in_copy;
        if (refusal.index) *refusal.index += rows_before_;
        return refusal;
    }
    if (error.sqlstate == "42P01" && error.message.find("headrace_pull") != std::string::npos)
        throw Error(ErrorCode::transient, "the session has lost its temporary tables");
    if (feed_ && !feed_->has_been_called() && error.sqlstate.starts_with("08")) {
        throw Error(Failure{.code = ErrorCode::destination,
                            .message = fmt::format("the segments cannot reach this machine at {}: {}",
                                                   listener_->address(), printable(error.message, 500)),
                            .remedy = "Give the `advertise_address` at which they can, or set `route` to coordinator.",
                            .sqlstate = error.sqlstate});
    }
    Refusal refusal(error);
    constexpr std::string_view place = "headrace_pull, line ";
    const std::size_t at = error.context.find(place);
    std::size_t line = 0;
    if (at != std::string::npos && open_)
        std::from_chars(error.context.data() + at + place.size(), error.context.data() + error.context.size(), line);
    // Only reading stops at the bad row. By the time that one is stored, its segment may have read on.
    std::string context = error.context;
    if (line < 1 || line > rows_) return refusal;
    refusal.binding = take_column(context, *open_->mapping);
    if (refusal.binding || error.sqlstate == "22021") refusal.index = rows_before_ + line - 1;
    return refusal;
}

}  // namespace headrace::pg
