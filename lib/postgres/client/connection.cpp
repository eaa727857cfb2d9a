#include "postgres/client/connection.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <libpq-fe.h>
#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <utility>

#include "base/strings.hpp"
#include "data/batch/cells.hpp"
#include "postgres/client/connect.hpp"
#include "postgres/client/long_waits.hpp"

namespace headrace::pg {
namespace {

constexpr std::chrono::seconds connect_limit{30};
/// libpq copies what it is given before it sends it; pieces of this size stay in the cache meanwhile.
constexpr std::size_t copy_message_bytes = std::size_t{128} << 10;

constexpr int oldest_postgres = 130000;

ServerError error_of(const PGresult* result) {
    const auto field = [&](int code) {
        const char* text = PQresultErrorField(result, code);
        return std::string(text != nullptr ? text : "");
    };
    ServerError error;
    error.sqlstate = field(PG_DIAG_SQLSTATE);
    error.message = field(PG_DIAG_MESSAGE_PRIMARY);
    error.detail = field(PG_DIAG_MESSAGE_DETAIL);
    error.context = field(PG_DIAG_CONTEXT);
    error.column = field(PG_DIAG_COLUMN_NAME);
    error.constraint = field(PG_DIAG_CONSTRAINT_NAME);
    error.function = field(PG_DIAG_SOURCE_FUNCTION);
    const std::string severity = field(PG_DIAG_SEVERITY_NONLOCALIZED);
    error.in_statement = !field(PG_DIAG_STATEMENT_POSITION).empty() || !field(PG_DIAG_INTERNAL_POSITION).empty();
    error.fatal = severity == "FATAL" || severity == "PANIC" || error.sqlstate.starts_with("08");
    error.unwrap();
    return error;
}

std::vector<Record> records_of(const PGresult* result) {
    std::vector<Record> records;
    for (int row = 0; row < PQntuples(result); ++row) {
        std::vector<std::optional<std::string>> cells(static_cast<std::size_t>(PQnfields(result)));
        for (int column = 0; column < PQnfields(result); ++column) {
            if (PQgetisnull(result, row, column) == 0)
                cells[static_cast<std::size_t>(column)] = PQgetvalue(result, row, column);
        }
        records.emplace_back(std::move(cells));
    }
    return records;
}

std::uint64_t rows_affected(PGresult* result) {
    const std::string count = PQcmdTuples(result);
    return count.empty() ? 0 : std::stoull(count);
}

}  // namespace

/// One exchange with the server, under the watchdog's eye.
class Connection::Request {
public:
    explicit Request(const Connection& connection, bool shielded = false) : watchdog_(connection.watchdog_.get()) {
        if (!watchdog_->begin(connection.limit_.count() > 0 ? connection.limit_ : connection.endpoint_.timeout,
                              shielded))
            connection.lost();
    }
    Request(const Request&) = delete;
    Request& operator=(const Request&) = delete;
    ~Request() { watchdog_->end(); }

private:
    Watchdog* watchdog_;
};

Connection::Connection(Endpoint endpoint, std::chrono::milliseconds limit)
    : endpoint_(std::move(endpoint)), limit_(limit) {
    if (limit.count() == 0) limit = endpoint_.timeout.count() > 0 ? endpoint_.timeout : connect_limit;
    owned_ = connect(endpoint_.db, endpoint_.host, limit, endpoint_.stop, endpoint_.is_replication);
    raw_ = owned_.get();
    backend_ = PQbackendPID(raw_);
    const Watchdog::OnLongWait report = [this](std::stop_token over, std::chrono::seconds waited) {
        Endpoint aside = endpoint_;
        aside.stop = std::move(over);
        log_long_wait(std::move(aside), backend_, waited);
    };
    watchdog_ =
        std::make_unique<Watchdog>(raw_, endpoint_.stop, endpoint_.log && !endpoint_.is_replication ? report : nullptr);
    const auto on_notice = [](void* self, const PGresult* notice) {
        auto& connection = *static_cast<Connection*>(self);
        ++connection.notices_;
        ServerError said = error_of(notice);
        connection.endpoint_.trace(7, "the server says: " + printable(said.message, 1000));
        connection.is_unreplicated_ |= said.function == "SyncRepWaitForLSN";
        if (said.fatal) connection.farewell_ = std::move(said);
    };
    PQsetNoticeReceiver(raw_, on_notice, this);
    endpoint_.trace(3, fmt::format("connected to {}:{} as {}, backend {}", PQhost(raw_), PQport(raw_), PQuser(raw_),
                                   PQbackendPID(raw_)));
    // A pooler does not pass the parameter on.
    is_mpp_ = PQparameterStatus(raw_, "gp_server_version") != nullptr ||
              (server_version() < oldest_postgres &&
               query("SELECT pg_catalog.version() ~ '[(](Greenplum Database|MatrixDB) '").at(0).flag(0));
}

Connection::~Connection() {
    // In the middle of a COPY, the backend may be waiting for a lock, and would not notice that its client has gone.
    if (PQtransactionStatus(raw_) == PQTRANS_ACTIVE) watchdog_->cancel_statement();
}

std::string Connection::in_database(const std::string& sql_name) const {
    return quote_name(PQdb(raw_)) + '.' + sql_name;
}

int Connection::server_version() const {
    return PQserverVersion(raw_);
}

std::string Connection::time_zone() const {
    const char* zone = PQparameterStatus(raw_, "TimeZone");
    return zone != nullptr ? zone : "";
}

bool Connection::must_be_encrypted() const {
    return demands_encryption(raw_);
}

std::string Connection::own_address() const {
    sockaddr_storage address{};
    socklen_t size = sizeof address;
    std::array<char, NI_MAXHOST> text{};
    const bool has_one = getsockname(PQsocket(raw_), reinterpret_cast<sockaddr*>(&address), &size) == 0 &&
                         address.ss_family != AF_UNIX &&
                         getnameinfo(reinterpret_cast<sockaddr*>(&address), size, text.data(), text.size(), nullptr, 0,
                                     NI_NUMERICHOST) == 0;
    return has_one ? text.data() : "127.0.0.1";
}

bool Connection::has_own_session() {
    // A pooler makes up the process id that it tells its client.
    if (!has_own_session_)
        has_own_session_ = query("SELECT pg_catalog.pg_backend_pid()").at(0).number(0) == PQbackendPID(raw_);
    return *has_own_session_;
}

std::string Connection::storable_text(std::string_view text) const {
    const char* encoding = PQparameterStatus(raw_, "server_encoding");
    const bool unicode = encoding != nullptr && std::string_view(encoding) == "UTF8";
    if (unicode) return is_storable(text) ? std::string(text) : printable(text, std::string::npos);
    std::string ascii;
    for (const char c : text)
        ascii +=
            static_cast<signed char>(c) > 0 ? std::string{c} : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    return ascii;
}

void Connection::lost() const {
    switch (watchdog_->interruption()) {
        case Watchdog::Interruption::stopped: throw_cancelled();
        case Watchdog::Interruption::timed_out: {
            const std::chrono::duration<double> limit = limit_.count() > 0 ? limit_ : endpoint_.timeout;
            throw Error(Failure{.code = ErrorCode::transient,
                                .message = fmt::format("the server did not answer within {} s", limit.count()),
                                .remedy = "It may be waiting for a lock. `timeout` sets this limit.",
                                .sqlstate = "57014"});
        }
        case Watchdog::Interruption::none: break;
    }
    throw Error(Failure{
        .code = ErrorCode::transient,
        .message = "the connection was lost: " + (farewell_ ? farewell_->message : one_line(PQerrorMessage(raw_))),
        .sqlstate = farewell_ ? farewell_->sqlstate : "08006"});
}

/// When its wait for a synchronous standby is cancelled, the server only warns, and calls the commit a success.
void Connection::check_replicated() {
    if (std::exchange(is_unreplicated_, false))
        throw Error(ErrorCode::transient, "the wait for a synchronous standby was cut short");
}

void Connection::send(const std::string& sql) {
    const std::string statements = std::exchange(deferred_, {}) + sql;
    if (endpoint_.trace_level >= 5) endpoint_.trace(5, printable(statements, 4000));
    if (PQsendQuery(raw_, statements.c_str()) == 0) lost();
}

Connection::Result Connection::last_result(bool may_copy_out, std::vector<Result>* earlier) {
    Result last(nullptr, PQclear);
    std::optional<ServerError> refusal;
    while (Result next{PQgetResult(raw_), PQclear}) {
        const ExecStatusType status = PQresultStatus(next.get());
        if (status == (may_copy_out ? PGRES_COPY_OUT : PGRES_COPY_IN) && PQstatus(raw_) == CONNECTION_OK) return next;
        if (status == PGRES_COPY_BOTH && PQstatus(raw_) == CONNECTION_OK) return next;
        if (status == PGRES_FATAL_ERROR && !refusal) refusal = error_of(next.get());
        if (PQstatus(raw_) != CONNECTION_OK) break;
        if (status == PGRES_COPY_OUT) throw Error(ErrorCode::usage, "COPY TO STDOUT has nowhere to go here");
        if (earlier != nullptr && last) earlier->push_back(std::move(last));
        last = std::move(next);
    }
    check_replicated();
    if (refusal) kept_.clear();
    if (refusal && refusal->fatal) farewell_ = refusal;
    if (PQstatus(raw_) != CONNECTION_OK ||
        (refusal && (refusal->sqlstate.empty() || watchdog_->interruption() != Watchdog::Interruption::none)))
        lost();
    if (refusal) throw std::move(*refusal);
    return last;
}

std::vector<Record> Connection::query(const std::string& sql, const std::vector<std::string>& parameters) {
    if (!parameters.empty() || deferred_.empty()) {
        std::vector<const char*> values;
        values.reserve(parameters.size());
        for (const std::string& parameter : parameters) values.push_back(parameter.c_str());
        return records_of(run(sql, values).get());
    }
    const Request request(*this);
    send(sql);
    return records_of(last_result().get());
}

std::vector<std::vector<Record>> Connection::query_all(std::span<const std::string> queries) {
    const Request request(*this);
    const Clock::time_point asked = Clock::now();
    send(fmt::format("{}", fmt::join(queries, "; ")));
    std::vector<Result> results;
    Result last = last_result(false, &results);
    round_trip_ = std::min<std::chrono::nanoseconds>(round_trip_, Clock::now() - asked);
    results.push_back(std::move(last));
    std::vector<std::vector<Record>> answers;
    for (const Result& result : std::span(results).last(queries.size())) answers.push_back(records_of(result.get()));
    return answers;
}

std::vector<Record> Connection::query_often(const std::string& sql, const std::string& parameter) {
    if (!has_own_session()) return query(with_parameter(sql, parameter));
    const auto known = prepared_.find(sql);
    // After a failure it is not known whether the PREPARE was reached, so each try has a new name.
    const std::string name = known != prepared_.end() ? known->second : fmt::format("headrace_{}", ++preparations_);
    if (known == prepared_.end()) defer(fmt::format("PREPARE {}(text) AS {}", name, sql));
    try {
        std::vector<Record> records = query(fmt::format("EXECUTE {}({})", name, quote_literal(parameter)));
        prepared_.try_emplace(sql, name);
        return records;
    } catch (const ServerError& error) {
        if (error.sqlstate != "26000" && error.sqlstate != "42P05") throw;
        has_own_session_ = false;
        throw Error(ErrorCode::transient, "the session has lost its prepared statements");
    }
}

void Connection::execute(const std::string& sql) {
    const Request request(*this);
    send(sql);
    if (PQresultStatus(last_result().get()) == PGRES_COPY_IN)
        throw Error(ErrorCode::usage, "COPY FROM STDIN has nothing to read here");
}

std::uint64_t Connection::execute_binary(const std::string& sql, std::span<const std::string_view> parameters) {
    return rows_affected(run_binary(sql, parameters).get());
}

std::vector<Record> Connection::query_binary(const std::string& sql, std::span<const std::string_view> parameters) {
    return records_of(run_binary(sql, parameters).get());
}

Connection::Result Connection::run_binary(const std::string& sql, std::span<const std::string_view> parameters) {
    std::vector<const char*> values;
    std::vector<int> lengths;
    for (const std::string_view parameter : parameters) {
        values.push_back(parameter.data());
        lengths.push_back(static_cast<int>(parameter.size()));
    }
    return run(sql, values, lengths);
}

Connection::Result Connection::run(const std::string& sql, std::span<const char* const> values,
                                   std::span<const int> binary_lengths) {
    if (!deferred_.empty()) execute({});
    if (endpoint_.trace_level >= 5) endpoint_.trace(5, printable(sql, 4000));
    const std::vector<int> formats(values.size(), binary_lengths.empty() ? 0 : 1);
    const Request request(*this);
    const Clock::time_point asked = Clock::now();
    if (PQsendQueryParams(raw_, sql.c_str(), static_cast<int>(values.size()), nullptr, values.data(),
                          binary_lengths.data(), formats.data(), 0) == 0) {
        lost();
    }
    Result result = last_result();
    round_trip_ = std::min<std::chrono::nanoseconds>(round_trip_, Clock::now() - asked);
    return result;
}

void Connection::commit() {
    send_commit();
    await_commit();
}

void Connection::send_commit() {
    try {
        const Request request(*this, true);
        send("COMMIT");
        commit_is_sent_ = true;
    } catch (const Error&) {
        commit_is_sent_ = false;  // await_commit() says why.
    }
}

void Connection::await_commit() {
    const auto in_doubt = [](const std::string& why) { return Error(ErrorCode::in_doubt, "during COMMIT, " + why); };
    Result result(nullptr, PQclear);
    try {
        const Request request(*this, true);
        if (!std::exchange(commit_is_sent_, false)) lost();
        result = last_result();
    } catch (const Error& error) {
        if (error.code() == ErrorCode::cancelled) throw;
        throw in_doubt(error.failure().message);
    } catch (const ServerError& error) {
        if (error.fatal) throw in_doubt("the connection was lost: " + error.message);
        throw;
    }
    // COMMIT in a failed transaction is no error; only its tag tells.
    if (std::string_view(PQcmdStatus(result.get())) != "COMMIT") {
        throw Error(ErrorCode::destination, "the server rolled the transaction back");
    }
    ++commits_;
}

bool Connection::roll_back() noexcept {
    deferred_.clear();
    const PGTransactionStatusType status = PQtransactionStatus(raw_);
    if (status == PQTRANS_ACTIVE || status == PQTRANS_UNKNOWN || watchdog_->is_spent()) return false;
    try {
        if (status == PQTRANS_IDLE) return true;
        kept_.clear();
        execute("ROLLBACK");
        return true;
    } catch (...) {
        return false;
    }
}

std::vector<Connection::ResultColumn> Connection::describe(const std::string& sql) {
    if (!deferred_.empty()) execute({});
    const Request request(*this);
    if (PQsendPrepare(raw_, "", sql.c_str(), 0, nullptr) == 0) lost();
    last_result();
    if (PQsendDescribePrepared(raw_, "") == 0) lost();
    const Result result = last_result();
    std::vector<ResultColumn> columns;
    for (int i = 0; i < PQnfields(result.get()); ++i)
        columns.push_back(
            {.name = PQfname(result.get(), i), .type = PQftype(result.get(), i), .modifier = PQfmod(result.get(), i)});
    return columns;
}

void Connection::start(const std::string& sql) {
    // The first result must be this statement's.
    if (!deferred_.empty()) execute({});
    const Request request(*this);
    send(sql);
}

bool Connection::wait_beside(std::vector<pollfd>& others) {
    const Request request(*this);
    others.push_back({.fd = PQsocket(raw_), .events = POLLIN, .revents = 0});
    while (PQisBusy(raw_) != 0) {
        if (poll(others.data(), others.size(), -1) <= 0) continue;
        if (others.back().revents == 0) return true;
        if (PQconsumeInput(raw_) == 0) break;
    }
    return false;
}

std::uint64_t Connection::finish() {
    const Request request(*this);
    return rows_affected(last_result().get());
}

void Connection::start_copy_out(const std::string& sql) {
    const Request request(*this);
    send(sql);
    if (PQresultStatus(last_result(true).get()) != PGRES_COPY_OUT)
        throw Error(ErrorCode::destination, "the server did not start the COPY");
}

void Connection::read_copy(const std::function<bool(std::string_view)>& take) {
    for (bool wanted = true; wanted;) {
        char* bytes = nullptr;
        int size = PQgetCopyData(raw_, &bytes, 1);
        if (size == 0) {
            const Request request(*this);
            size = PQgetCopyData(raw_, &bytes, 0);
        }
        if (size < 0) return void(finish());
        const std::unique_ptr<char, void (*)(void*)> message(bytes, PQfreemem);
        wanted = take({bytes, static_cast<std::size_t>(size)});
    }
}

void Connection::start_stream(const std::string& command) {
    const Request request(*this);
    send(command);
    if (PQresultStatus(last_result().get()) != PGRES_COPY_BOTH)
        throw Error(ErrorCode::destination, "the server did not start the stream");
}

bool Connection::receive(std::chrono::milliseconds wait, const std::function<void(std::string_view)>& take) {
    char* bytes = nullptr;
    int size = 0;
    while ((size = PQgetCopyData(raw_, &bytes, 1)) == 0) {
        pollfd ready{.fd = PQsocket(raw_), .events = POLLIN, .revents = 0};
        if (poll(&ready, 1, static_cast<int>(wait.count())) <= 0) return false;
        if (PQconsumeInput(raw_) == 0) lost();
    }
    if (size < 0) {
        const Result result(PQgetResult(raw_), PQclear);
        if (PQresultStatus(result.get()) != PGRES_FATAL_ERROR)
            throw Error(ErrorCode::transient, "the server ended the stream");
        ServerError error = error_of(result.get());
        if (error.sqlstate.empty()) lost();
        throw std::move(error);
    }
    const std::unique_ptr<char, void (*)(void*)> message(bytes, PQfreemem);
    take({bytes, static_cast<std::size_t>(size)});
    return true;
}

void Connection::send_message(std::string_view bytes) {
    const Request request(*this);
    if (PQputCopyData(raw_, bytes.data(), static_cast<int>(bytes.size())) != 1 || PQflush(raw_) != 0) lost();
}

void Connection::start_copy(const std::string& sql) {
    copy_has_failed_ = false;
    const Request request(*this);
    send(sql);
    if (PQresultStatus(last_result().get()) != PGRES_COPY_IN)
        throw Error(ErrorCode::destination, "the server did not start the COPY");
}

void Connection::put(std::string_view bytes) {
    if (endpoint_.trace_level >= 9)
        endpoint_.trace(9, fmt::format("backend {}: sending {} bytes", PQbackendPID(raw_), bytes.size()));
    while (!bytes.empty()) {
        const std::size_t size = std::min(bytes.size(), copy_message_bytes);
        const Request request(*this);
        wait_for_room();
        if (PQputCopyData(raw_, bytes.data(), static_cast<int>(size)) != 1 || PQstatus(raw_) != CONNECTION_OK) lost();
        bytes.remove_prefix(size);
    }
}

bool Connection::is_quiet() const {
    pollfd readable{.fd = PQsocket(raw_), .events = POLLIN, .revents = 0};
    return poll(&readable, 1, 0) <= 0;
}

/// libpq would wait too, but would read the server's refusal meanwhile, and say nothing of it until the COPY's end.
void Connection::wait_for_room() {
    pollfd ready{.fd = PQsocket(raw_), .events = POLLIN | POLLOUT, .revents = 0};
    if (ready.fd < 0) lost();
    while (!copy_has_failed_ && (ready.revents & POLLOUT) == 0) {
        if (poll(&ready, 1, -1) <= 0 || ready.revents == POLLOUT) continue;
        // During a COPY, the server has only notices and errors to send.
        const std::uint64_t before = notices_;
        const bool alive = PQconsumeInput(raw_) != 0;
        PQisBusy(raw_);
        copy_has_failed_ = !alive || notices_ == before;
    }
}

std::uint64_t Connection::end_copy() {
    const Request request(*this);
    const bool ended = PQputCopyEnd(raw_, nullptr) == 1;
    const Result result = last_result();
    if (!ended || PQresultStatus(result.get()) != PGRES_COMMAND_OK) lost();
    return rows_affected(result.get());
}

std::string quote_name(std::string_view name) {
    std::string quoted = "\"";
    for (const char c : name) quoted.append(c == '"' ? 2 : 1, c);
    return quoted + '"';
}

std::string quote_literal(std::string_view text) {
    std::string quoted = "E'";
    for (const char c : text) quoted.append(c == '\'' || c == '\\' ? 2 : 1, c);
    return quoted + '\'';
}

std::string with_parameter(std::string sql, std::string_view parameter) {
    const std::string literal = quote_literal(parameter);
    for (std::size_t at = 0; (at = sql.find("$1", at)) != std::string::npos; at += literal.size())
        sql.replace(at, 2, literal);
    return sql;
}

std::string array_parameter(std::span<const std::string> elements) {
    std::string literal = "{";
    for (const std::string& element : elements) {
        if (literal.size() > 1) literal += ',';
        append_array_element(literal, element);
    }
    return literal + '}';
}

}  // namespace headrace::pg
