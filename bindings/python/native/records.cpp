#include "records.hpp"

#include <pybind11/stl.h>

namespace binding {
namespace {

using namespace headrace;

template <class... Args>
py::object record(const char* type, Args&&... args) {
    return call(imported("headrace._records", "filled"), type, std::forward<Args>(args)...);
}

double seconds(std::chrono::duration<double> time) {
    return time.count();
}

py::object timing_record(const Timing& timing) {
    return record("Timing", seconds(timing.begin), seconds(timing.encode), seconds(timing.copy),
                  seconds(timing.commit));
}

py::object or_none(const std::string& text) {
    return text.empty() ? py::none() : readable(text);
}

/// With each option and its value as Python would give them.
py::object advice(const std::string& text) {
    return text.find('`') == std::string::npos ? or_none(text)
                                               : call(imported("headrace._wording", "with_keywords"), readable(text));
}

py::list advice_list(const std::vector<std::string>& texts) {
    py::list list;
    for (const std::string& text : texts) list.append(advice(text));
    return list;
}

py::list decision_list(const std::vector<Decision>& decisions) {
    py::list list;
    for (const auto& [input, column, option, value] : decisions)
        list.append(record("Decision", or_none(input), or_none(column), option, readable(value)));
    return list;
}

std::string text_of(py::handle object, const char* field) {
    const py::object text = object.attr(field);
    if (text.is_none()) return {};
    return checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "backslashreplace")).cast<std::string>();
}

py::object cause_of(const Failure& failure) {
    try {
        if (failure.cause) std::rethrow_exception(failure.cause);
    } catch (const Raised& raised) {
        return py::reinterpret_borrow<py::object>(raised.exception.get());
    } catch (...) {  // NOLINT(bugprone-empty-catch): the message says all that Python could use
    }
    return py::none();
}

template <class T>
void read(const py::dict& given, const char* key, T& into) {
    if (!given.contains(key)) return;
    if constexpr (std::is_enum_v<T>) {
        into = static_cast<T>(given[key].cast<int>());
    } else if constexpr (std::is_same_v<T, std::chrono::milliseconds>) {
        into = T(given[key].cast<std::int64_t>());
    } else {
        into = given[key].cast<T>();
    }
}

}  // namespace

py::object to_python(const Reject& reject) {
    return record("Reject", readable(reject.input), reject.line, or_none(reject.column), readable(reject.error),
                  readable(reject.raw), readable(reject.value), advice(reject.remedy), or_none(reject.sqlstate),
                  readable(reject.header));
}

py::object to_python(const Report& report) {
    return record("Report", report.rows_loaded, report.rows_rejected, report.rows_skipped, report.rows_uncommitted,
                  report.rows_unknown, report.bytes_read, report.bytes_total, report.seconds, report.commits,
                  report.retries, report.slots, report.resumed, report.already_loaded, report.lines_skipped,
                  advice_list(report.warnings), decision_list(report.decisions));
}

py::object to_python(const JobStatus& status) {
    return record("JobStatus", status.slots, status.max_slots, status.busy_slots, seconds(status.interval),
                  status.paused, status.auto_tune, status.pressure, status.high_water_mark, status.rows_received,
                  status.rows_waiting, timing_record(status.timing));
}

py::object to_python(const Latency& latency) {
    return record("Latency", latency.transactions, timing_record(latency.p50), timing_record(latency.p90),
                  timing_record(latency.p99));
}

py::object to_python(const Checkpoint& checkpoint) {
    return record("Checkpoint", checkpoint.split, checkpoint.offset, checkpoint.state);
}

py::object to_python(const Chunk& chunk) {
    return record("Piece", chunk.batches, to_python(chunk.rejects));
}

py::object to_python(const Preview& preview) {
    py::list mapping;
    for (const Preview::Mapping& each : preview.mapping)
        mapping.append(record("Mapping", or_none(each.field), or_none(each.column), or_none(each.type)));
    py::list rows;
    for (const auto& row : preview.rows) rows.append(py::tuple(py::cast(row)));
    return record("Preview", preview.table, or_none(preview.create_sql), mapping, rows, to_python(preview.rejects),
                  advice_list(preview.warnings), decision_list(preview.decisions));
}

py::object to_python(const Error& error) {
    const Failure& failure = error.failure();
    return call(imported("headrace._errors", "from_native"), static_cast<int>(failure.code), advice(error.what()),
                advice(failure.remedy), or_none(failure.sqlstate),
                failure.reject ? to_python(*failure.reject) : py::none(), readable(failure.node),
                readable(failure.effect), to_python(failure.report), cause_of(failure));
}

Reject reject_of(py::handle reject) {
    return {.input = text_of(reject, "input"),
            .line = reject.attr("line").cast<std::uint64_t>(),
            .column = text_of(reject, "column"),
            .value = text_of(reject, "value"),
            .error = text_of(reject, "error"),
            .remedy = text_of(reject, "remedy"),
            .raw = text_of(reject, "raw"),
            .sqlstate = text_of(reject, "sqlstate"),
            .header = text_of(reject, "header")};
}

Chunk chunk_of(py::handle piece) {
    Chunk chunk;
    chunk.batches = piece.attr("batches").cast<std::vector<Batch>>();
    for (const py::handle reject : piece.attr("rejects")) chunk.rejects.push_back(reject_of(reject));
    if (const py::object at = piece.attr("checkpoint"); !at.is_none()) {
        chunk.checkpoint = {.split = at.attr("split").cast<std::string>(),
                            .offset = at.attr("offset").cast<std::uint64_t>(),
                            .state = at.attr("state").cast<std::string>()};
    }
    chunk.commit = piece.attr("commit").cast<bool>();
    if (const py::object hear = piece.attr("on_outcome"); !hear.is_none()) {
        chunk.on_outcome = [hear = hold(hear)](Outcome outcome) {
            static constexpr std::array names{"committed", "not_committed", "unknown"};
            in_python_quietly([&] { call(hear.get(), names.at(static_cast<std::size_t>(outcome))); });
        };
    }
    return chunk;
}

Log log_of(py::handle function) {
    return [function = hold(function)](LogLevel level, std::string_view message) {
        in_python_quietly([&] { call(function.get(), static_cast<int>(level), readable(message)); });
    };
}

FileOptions file_options(const py::dict& given) {
    FileOptions options;
    read(given, "format", options.format);
    if (given.contains("delimiter")) options.delimiter = given["delimiter"].cast<std::string>();
    read(given, "quote", options.quote);
    read(given, "escape", options.escape);
    read(given, "skip_lines", options.skip_lines);
    read(given, "comment", options.comment);
    read(given, "keep_lines", options.keep_lines);
    read(given, "header", options.header);
    read(given, "null_as", options.null_as.words);
    read(given, "quoted_nulls", options.quoted_nulls);
    read(given, "trim", options.trim);
    read(given, "encoding", options.encoding);
    read(given, "max_row_bytes", options.max_row_bytes);
    read(given, "max_json_depth", options.max_json_depth);
    read(given, "max_expansion", options.max_expansion);
    return options;
}

Target target_options(const py::dict& given) {
    Target target;
    read(given, "target", target.table);
    read(given, "rename", target.rename);
    read(given, "upsert_key", target.upsert_key);
    read(given, "on_conflict", target.on_conflict);
    read(given, "create", target.create);
    read(given, "skip", target.skip);
    read(given, "column_format", target.column_format);
    read(given, "column_type", target.column_type);
    return target;
}

PostgresOptions postgres_options(const py::dict& given) {
    PostgresOptions options{.target = target_options(given)};
    read(given, "db", options.db);
    read(given, "init_sql", options.init_sql);
    read(given, "finalize_sql", options.finalize_sql);
    read(given, "time_format", options.time_format);
    read(given, "timezone", options.timezone);
    read(given, "date_order", options.date_order);
    read(given, "decimal_comma", options.decimal_comma);
    read(given, "max_connections", options.max_connections);
    read(given, "timeout", options.timeout);
    read(given, "trace_level", options.trace_level);
    read(given, "catalog", options.catalog);
    read(given, "route", options.route);
    read(given, "advertise_address", options.advertise_address);
    read(given, "hosts", options.hosts);
    std::pair ports(options.port_range.start, options.port_range.end);
    read(given, "port_range", ports);
    options.port_range = {.start = ports.first, .end = ports.second};
    return options;
}

JobOptions job_options(const py::dict& given) {
    JobOptions options;
    read(given, "parallel", options.parallel);
    read(given, "retry_count", options.retry_count);
    read(given, "log_frequency", options.log_frequency);
    read(given, "max_errors", options.max_errors);
    read(given, "reject_sink", options.reject_sink);
    read(given, "label", options.label);
    read(given, "commit_every", options.commit_every);
    read(given, "commit_interval", options.commit_interval);
    read(given, "auto_tune", options.auto_tune);
    options.on_reject = [hear = hold(given["on_reject"])](const Reject& reject) {
        in_python([&] { call(hear.get(), to_python(reject)); });
    };
    return options;
}

}  // namespace binding
