#include "records.hpp"

#include <pybind11/stl.h>

#include <array>
#include <map>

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

}  // namespace

py::object to_python(const Reject& reject) {
    const py::object raw = readable(reject.raw);
    const bool is_exact = raw.cast<std::string>() == reject.raw;
    return record("Reject", readable(reject.input), reject.line, or_none(reject.column), readable(reject.error), raw,
                  readable(reject.value), advice(reject.remedy), or_none(reject.sqlstate), readable(reject.header),
                  readable(reject.reading), is_exact ? py::none() : py::bytes(reject.raw).attr("hex")());
}

py::object to_python(const Report& report) {
    py::list problems;
    for (const auto& [file, has_changed, error] : report.file_problems)
        problems.append(record("FileProblem", readable(file), has_changed, advice(error)));
    return record("Report", report.rows_loaded, report.rows_rejected, report.rows_skipped, report.rows_uncommitted,
                  report.rows_unknown, report.bytes_read, report.bytes_total, report.seconds, report.commits,
                  report.retries, report.slots, report.resumed, report.already_loaded, report.lines_skipped,
                  advice_list(report.warnings), decision_list(report.decisions), report.rows_inserted,
                  report.rows_updated, report.rows_unchanged, report.rows_deleted, report.phase, report.files_loaded,
                  report.files_known, report.files_waiting, problems, report.rows_rejected_earlier);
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
                  advice_list(preview.warnings), decision_list(preview.decisions), or_none(preview.method),
                  or_none(preview.alter_sql));
}

py::object to_python(const Error& error) {
    const Failure& failure = error.failure();
    return call(imported("headrace._errors", "from_native"), static_cast<int>(failure.code), advice(error.what()),
                advice(failure.remedy), or_none(failure.sqlstate),
                failure.reject ? to_python(*failure.reject) : py::none(), readable(failure.node),
                readable(failure.effect), to_python(failure.report), cause_of(failure));
}

Reject reject_of(py::handle reject) {
    const py::object hex = reject.attr("raw_hex");
    return {.input = text_of(reject, "input"),
            .line = reject.attr("line").cast<std::uint64_t>(),
            .column = text_of(reject, "column"),
            .value = text_of(reject, "value"),
            .error = text_of(reject, "error"),
            .remedy = text_of(reject, "remedy"),
            .raw = hex.is_none() ? text_of(reject, "raw") : call(py::bytes().attr("fromhex"), hex).cast<std::string>(),
            .sqlstate = text_of(reject, "sqlstate"),
            .header = text_of(reject, "header"),
            .reading = text_of(reject, "reading")};
}

Checkpoint checkpoint_of(py::handle checkpoint) {
    return {.split = checkpoint.attr("split").cast<std::string>(),
            .offset = checkpoint.attr("offset").cast<std::uint64_t>(),
            .state = checkpoint.attr("state").cast<std::string>()};
}

Chunk chunk_of(py::handle piece) {
    Chunk chunk;
    chunk.batches = piece.attr("batches").cast<std::vector<Batch>>();
    for (const py::handle reject : piece.attr("rejects")) chunk.rejects.push_back(reject_of(reject));
    if (const py::object at = piece.attr("checkpoint"); !at.is_none()) chunk.checkpoint = checkpoint_of(at);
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

LoadOptions load_options(py::handle typed) {
    std::vector<GivenOption> given;
    for (auto& [name, text, parts] :
         typed.cast<std::vector<std::tuple<std::string, std::string, std::vector<std::string>>>>())
        given.push_back({std::move(name), std::move(text), std::move(parts)});
    return read_options(given);
}

py::dict option_kinds() {
    using enum Option::Kind;
    static const std::map<Option::Kind, const char*> words{{flag, "flag"},       {text, "text"},   {number, "number"},
                                                           {seconds, "seconds"}, {texts, "texts"}, {names, "names"},
                                                           {pairs, "pairs"}};
    py::dict kinds;
    for (const Option& option : all_options()) kinds[py::str(option.name)] = words.at(option.kind);
    return kinds;
}

}  // namespace binding
