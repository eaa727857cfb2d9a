#include <pybind11/stl.h>
#include <unistd.h>

#include <algorithm>

#include "bind.hpp"
#include "nodes.hpp"
#include "records.hpp"

namespace binding {
namespace {

using namespace headrace;
using Milliseconds = std::chrono::milliseconds;

ArrowArrayStream stream_of(const Held& data) {
    return std::exchange(unwrap<ArrowArrayStream>(call_method(data, "__arrow_c_stream__"), "arrow_array_stream"), {});
}

std::shared_ptr<Source> arrow_source(const py::object& data, const std::string& name, bool replayable) {
    if (replayable) {
        return read_arrow(
            [held = hold(data)](ArrowArrayStream& out) { out = in_python([&] { return stream_of(held); }); }, name);
    }
    ArrowArrayStream stream = stream_of(hold(data));
    const NoGil others_may_run;
    return read_arrow(stream, name);
}

/// For a source each of whose splits is one batch.
std::optional<Batch> next_batch(Source& source) {
    const Split split = source.next_split({});
    return split ? std::optional(split({}).value().batches.at(0)) : std::nullopt;
}

/// Ending a Run waits for its threads, and those may be waiting for the GIL.
template <class Running>
void end_run(Running* run, pid_t owner) {
    // After a fork the threads do not exist, and at exit they cannot go on.
    if (getpid() != owner || is_finalizing()) return;
    const NoGil others_may_run;
    delete run;
}

class DropLastField final : public Operator {
public:
    [[nodiscard]] std::string name() const override { return "route"; }
    [[nodiscard]] bool has_state() const override { return false; }
    Schema open(const Schema& input) override {
        return output_ = Schema({input.fields().begin(), input.fields().end() - 1}, input.match());
    }
    void process(const Batch& batch, Output& out) override {
        out.emit(batch.with_columns(output_, {batch.columns().begin(), batch.columns().end() - 1}));
    }

private:
    Schema output_;
};

/// Python has put each row's branch in the last field, so that it need not be called row by row from here.
std::vector<Stream> route_by(const Stream& stream, std::size_t branches, const std::string& field) {
    std::vector<Stream> streams = stream.route(
        branches, [field](const Row& row) { return static_cast<std::size_t>(row.get<std::int64_t>(field)); });
    for (Stream& branch : streams) branch = branch.then<DropLastField>();
    return streams;
}

void bind_sources(py::module_& module) {
    py::class_<std::stop_token>(module, "Stop").def("requested", [](const std::stop_token& stop) {
        return stop.stop_requested();
    });
    py::class_<Source, std::shared_ptr<Source>>(module, "Source")
        .def("schema", &Source::schema)
        .def("next_batch", &next_batch, WithoutGil());
    module.def("postgres_source", [](std::string db, std::string table, std::string query, std::int64_t timeout) {
        return read_postgres({.db = std::move(db),
                              .table = std::move(table),
                              .query = std::move(query),
                              .timeout = std::chrono::milliseconds(timeout)});
    });
    module.def("replication_source", [](std::string db, std::string slot, std::string publication, bool until_idle) {
        return read_replication({std::move(db), std::move(slot), std::move(publication), until_idle});
    });
    module.def("arrow_source", &arrow_source);
    module.def("python_source", &python_source);
    module.def("repeatable", &repeatable);
    module.def("resending", [](std::shared_ptr<Source> source, std::optional<std::int64_t> timeout) {
        ResendOptions options;
        if (timeout) options.retry_timeout = Milliseconds(*timeout);
        return resending(std::move(source), options);
    });
}

void bind_sinks(py::module_& module) {
    const py::class_<Sink, std::shared_ptr<Sink>> sink(module, "Sink");
    py::class_<PostgresSink, Sink, std::shared_ptr<PostgresSink>>(module, "PostgresSink")
        .def("add_target", [](PostgresSink& tables, const py::list& given) {
            tables.add_target(load_options(given).postgres.target);
        });
    py::class_<MemorySink, Sink, std::shared_ptr<MemorySink>>(module, "MemorySink")
        .def(py::init())
        .def("batches", &MemorySink::batches);
    py::class_<RejectFile, std::shared_ptr<RejectFile>>(module, "RejectFile")
        .def(py::init([](const std::string& path, const std::vector<std::string>& inputs) {
            const auto reword = [](Reject reject) {
                if (reject.remedy.find('`') != std::string::npos)
                    in_python([&] { reject = reject_of(to_python(reject)); });
                return reject;
            };
            return std::make_shared<RejectFile>(
                path, RejectFileOptions{.inputs = {inputs.begin(), inputs.end()}, .reword = reword});
        }));
    module.def("postgres", [](const py::list& given) { return postgres(load_options(given).postgres); });
    module.def("discard", &discard);
    module.def("python_sink", &python_sink);
    module.def("preview", [](Source& source, const py::list& given, std::size_t rows, const py::object& log) {
        const PostgresOptions options = load_options(given).postgres;
        const Log hear = log_of(log);
        return to_python([&] {
            const NoGil others_may_run;
            return preview(source, options, rows, hear);
        }());
    });
}

std::function<void(const Reject&)> reject_listener(const py::object& function) {
    return [hear = hold(function)](const Reject& reject) { in_python([&] { call(hear.get(), to_python(reject)); }); };
}

void bind_stream(py::module_& module) {
    using Names = std::vector<std::string>;
    py::class_<Stream>(module, "Stream")
        .def("schema", &Stream::schema)
        .def("then", [](const Stream& stream, const py::object& make) { return stream.then(python_operator(make)); })
        .def("select", [](const Stream& stream, const Names& fields) { return stream.then(select(fields)); })
        .def("rename", [](const Stream& stream,
                          const std::map<std::string, std::string>& names) { return stream.then(rename(names)); })
        .def("cast",
             [](const Stream& stream, const Schema& fields) {
                 Stream result = stream;
                 for (const Field& field : fields.fields()) result = result.then(cast(field.name, field.type));
                 return result;
             })
        .def("partition_by",
             [](const Stream& stream, const Names& fields) { return stream.then(partition_by(fields)); })
        .def("route_by", &route_by)
        .def("as_changes",
             [](const Stream& stream, const std::string& field) { return stream.then(as_changes(field)); })
        .def("to", [](const Stream& stream, const std::shared_ptr<Sink>& sink, const py::list& given,
                      const py::object& on_reject, const std::shared_ptr<RejectFile>& reject_file,
                      const std::shared_ptr<Sink>& reject_sink) {
            JobOptions options = load_options(given).job;
            options.reject_file = reject_file;
            options.reject_sink = reject_sink;
            options.on_reject = reject_listener(on_reject);
            return stream.to(sink, std::move(options));
        });
}

/// The graph's threads may hold its locks while they wait for the GIL.
template <class Get>
py::object report_from(Get get) {
    return to_python([&] {
        const NoGil others_may_run;
        return get();
    }());
}

/// For a run that has ended. The exception is returned, so that Python cannot mistake a Ctrl-C for it.
template <class Running>
py::object failure_of(Running& run) {
    try {
        run.wait();
    } catch (const Error& error) {
        return to_python(error);
    }
    return py::none();
}

template <class Running>
std::shared_ptr<Running> owned(Running run) {
    return {new Running(std::move(run)), [owner = getpid()](Running* running) { end_run(running, owner); }};
}

template <class Running>
void bind_running(py::module_& module, const char* name) {
    py::class_<Running, std::shared_ptr<Running>>(module, name)
        .def("failure", &failure_of<Running>)
        .def("progress", [](const Running& run) { return report_from([&] { return run.progress(); }); })
        .def(
            "wait_for", [](Running& run, int milliseconds) { return run.wait_for(Milliseconds(milliseconds)); },
            WithoutGil())
        .def("cancel", &Running::cancel, WithoutGil());
}

void bind_run(py::module_& module) {
    py::class_<Job>(module, "Job")
        .def("report", [](const Job& job) { return report_from([&] { return job.report(); }); })
        .def("status", [](const Job& job) { return report_from([&] { return job.status(); }); })
        .def("latency",
             [](const Job& job, std::int64_t window) {
                 return report_from([&] { return job.latency(Milliseconds(window)); });
             })
        .def(
            "pause", [](Job& job) { job.pause(); }, WithoutGil())
        .def(
            "wait_until_paused",
            [](const Job& job, std::int64_t time) { return job.wait_until_paused(Milliseconds(time)); }, WithoutGil())
        .def(
            "set_interval", [](Job& job, std::int64_t time) { job.set_interval(Milliseconds(time)); }, WithoutGil())
        .def("set_auto_tune", &Job::set_auto_tune, WithoutGil())
        .def("set_high_water_mark", &Job::set_high_water_mark, WithoutGil())
        .def("resume", &Job::resume, WithoutGil())
        .def("resize", &Job::resize, WithoutGil());
    bind_running<Run>(module, "Run");
    bind_running<NewFilesRun>(module, "NewFilesRun");
    module.def("load_new_files",
               [](const std::vector<std::string>& names, const py::list& given, const std::string& modules,
                  const py::object& on_reject, const std::shared_ptr<RejectFile>& reject_file, const py::object& log) {
                   LoadOptions options = load_options(given);
                   add_modules(options.file, modules);
                   options.job.reject_file = reject_file;
                   options.job.on_reject = reject_listener(on_reject);
                   return owned(load_new_files({names.begin(), names.end()}, std::move(options), log_of(log)));
               });
    py::class_<Graph>(module, "Graph")
        .def(py::init([](const py::object& log) { return Graph({.log = log_of(log)}); }))
        .def("read", &Graph::from)
        .def("merge", &Graph::merge)
        .def("start", [](Graph& graph) { return owned(graph.start()); });
}

}  // namespace

void bind_graph(py::module_& module) {
    module.def("option_kinds", &option_kinds);
    module.def("check_options", [](const py::list& given) { (void)load_options(given); });
    bind_sources(module);
    bind_files(module);
    bind_sinks(module);
    bind_stream(module);
    bind_run(module);
    bind_connectors(module);
    bind_conformance(module);
}

}  // namespace binding
