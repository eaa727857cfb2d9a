#include "nodes.hpp"

#include <pybind11/stl.h>

#include "records.hpp"

namespace binding {
namespace {

using namespace headrace;

std::string name_of(const py::object& adapter) {
    return adapter.attr("name").cast<std::string>();
}

class PythonSource final : public Source {
public:
    explicit PythonSource(const py::object& adapter) : adapter_(hold(adapter)), name_(name_of(adapter)) {}

    [[nodiscard]] std::string name() const override { return name_; }
    [[nodiscard]] Schema schema() const override {
        return in_python([&] { return py::getattr(adapter_.get(), "schema").cast<Schema>(); });
    }

    SourceInfo open(const SourceContext& context) override {
        return in_python([&] {
            const py::tuple info = call_method(adapter_, "open", context.stop, to_python(context.resume),
                                               static_cast<bool>(context.guess_kind));
            return SourceInfo{.replayable = info[0].cast<bool>(),
                              .fingerprint = info[1].cast<std::string>(),
                              .max_splits = info[2].cast<std::size_t>(),
                              .repeats_chunks = py::getattr(adapter_.get(), "repeats_chunks").cast<bool>()};
        });
    }

    Split next_split(std::stop_token stop) override {
        return in_python([&]() -> Split {
            const py::object split = call_method(adapter_, "next_split", stop);
            if (split.is_none()) return {};
            // A split of one piece need not wait for the GIL again.
            if (PyCallable_Check(split.ptr()) == 0) return split_of([chunk = chunk_of(split)] { return chunk; });
            return [next = hold(split)](const std::stop_token&) {
                return in_python([&] {
                    const py::object piece = call(next.get());
                    return piece.is_none() ? std::nullopt : std::optional(chunk_of(piece));
                });
            };
        });
    }

    void close() noexcept override {
        in_python_quietly([&] { call_method(adapter_, "close"); });
    }

private:
    Held adapter_;
    std::string name_;
};

/// An operator written in Python. Each call takes the GIL, and lets go of it before rows move on.
class PythonOperator final : public Operator {
public:
    explicit PythonOperator(const py::object& adapter)
        : adapter_(hold(adapter)),
          name_(name_of(adapter)),
          key_(adapter.attr("partition_key").cast<std::vector<std::string>>()),
          has_state_(adapter.attr("has_state").cast<bool>()) {}

    [[nodiscard]] std::string name() const override { return name_; }
    [[nodiscard]] std::vector<std::string> partition_key() const override { return key_; }

    Schema open(const Schema& input) override {
        return in_python([&] { return call_method(adapter_, "open", input).cast<Schema>(); });
    }
    void process(const Batch& batch, Output& out) override { pass_on(out, "process", batch); }
    void flush(Output& out) override { pass_on(out, "flush"); }

    [[nodiscard]] bool has_state() const override { return has_state_; }
    void before_retry() override {
        in_python([&] { call_method(adapter_, "before_retry"); });
    }
    [[nodiscard]] std::optional<std::string> save() const override {
        return in_python([&] { return call_method(adapter_, "save").cast<std::optional<std::string>>(); });
    }
    void restore(const std::string& state) override {
        in_python([&] { call_method(adapter_, "restore", state); });
    }

private:
    /// What follows on the lane, such as writing to the server, must run without the GIL.
    template <class... Args>
    void pass_on(Output& out, const char* method, const Args&... args) {
        auto [chunk, skipped] = in_python([&] {
            const py::tuple result = call_method(adapter_, method, args...);
            return std::pair(chunk_of(result[0]), result[1].cast<std::size_t>());
        });
        out.skip(skipped);
        for (Reject& reject : chunk.rejects) out.reject(std::move(reject));
        for (Batch& batch : chunk.batches) out.emit(std::move(batch));
    }

    Held adapter_;
    std::string name_;
    std::vector<std::string> key_;
    bool has_state_;
};

/// A Python sink keeps three values for each split, so all else that a label needs goes into the state.
/// Users store this form, so it must stay readable.
std::string pack_state(const Checkpoint& checkpoint, const std::string& fingerprint) {
    return (checkpoint.counts_lines ? "L" : "C") + std::to_string(fingerprint.size()) + ':' + fingerprint +
           checkpoint.state;
}

/// Returns the fingerprint.
std::string unpack_state(Checkpoint& checkpoint) {
    std::string& state = checkpoint.state;
    const std::size_t colon = state.find_first_not_of("0123456789", 1);
    if (colon < 2 || colon > 10 || state[colon] != ':')
        throw Error(ErrorCode::usage, "stored() must return the checkpoints as store() was given them");
    const std::size_t size = std::stoul(state.substr(1, colon - 1));
    std::string fingerprint = state.substr(colon + 1, size);
    checkpoint.counts_lines = state[0] == 'L';
    state.erase(0, colon + 1 + size);
    return fingerprint;
}

/// A slot written in Python. Each call takes the GIL.
class PythonSlot final : public Slot {
public:
    PythonSlot(const py::object& adapter, SlotContext context, std::string fingerprint)
        : adapter_(hold(adapter)), context_(std::move(context)), fingerprint_(std::move(fingerprint)) {}

    void store(std::span<const Checkpoint> checkpoints) override {
        std::vector<Checkpoint> packed(checkpoints.begin(), checkpoints.end());
        for (Checkpoint& each : packed) each.state = pack_state(each, fingerprint_);
        in_python([&] { call_method(adapter_, "store", to_python(packed)); });
    }

    void begin(const BeginContext& /*context*/) override { step("begin"); }
    void prepare() override { step("prepare"); }
    void commit() override { step("commit"); }
    void abort() noexcept override {
        in_python_quietly([&] { call_method(adapter_, "abort"); });
    }

    void write(const Batch& batch) override {
        std::vector<Reject> rejects;
        in_python([&] {
            for (const py::handle reject : call_method(adapter_, "write", batch)) rejects.push_back(reject_of(reject));
        });
        for (Reject& reject : rejects) context_.reject(std::move(reject));
    }

private:
    void step(const char* method) {
        in_python([&] { call_method(adapter_, method); });
    }

    Held adapter_;
    SlotContext context_;
    std::string fingerprint_;
};

/// A sink written in Python. It hands the input's fingerprint from plan() to the slots that are made after it.
class PythonSink final : public Sink {
public:
    explicit PythonSink(const py::object& adapter) : adapter_(hold(adapter)), name_(name_of(adapter)) {}

    [[nodiscard]] std::string name() const override { return name_; }

    SinkInfo open(const SinkContext& context) override {
        if (context.label.empty()) return {};
        return in_python([&] {
            const py::object stored = call_method(adapter_, "stored", context.label);
            SinkInfo info{.keeps_positions = !stored.is_none()};
            if (stored.is_none()) return info;
            for (const py::handle each : stored)
                info.fingerprint = unpack_state(info.stored.emplace_back(checkpoint_of(each)));
            return info;
        });
    }

    SlotRules plan(const PlanContext& context) override {
        fingerprint_ = context.fingerprint;
        return in_python([&] {
            const py::tuple rules = call_method(adapter_, "plan", context.schema);
            return SlotRules{.max_slots = rules[0].cast<std::size_t>(), .ordered = rules[1].cast<bool>()};
        });
    }

    [[nodiscard]] std::unique_ptr<Slot> make_slot(SlotContext context) override {
        return in_python([&] {
            return std::make_unique<PythonSlot>(call_method(adapter_, "make_slot"), std::move(context), fingerprint_);
        });
    }

    void close(const CloseContext& context) override {
        in_python([&] { call_method(adapter_, "close", !context.error, to_python(context.report)); });
    }

private:
    Held adapter_;
    std::string name_;
    std::string fingerprint_;
};

}  // namespace

std::shared_ptr<Source> python_source(const py::object& adapter) {
    return std::make_shared<PythonSource>(adapter);
}

OperatorFactory python_operator(const py::object& make_adapter) {
    return [make = hold(make_adapter)] {
        return in_python([&] { return std::make_unique<PythonOperator>(call(make.get())); });
    };
}

std::shared_ptr<Sink> python_sink(const py::object& adapter) {
    return std::make_shared<PythonSink>(adapter);
}

}  // namespace binding
