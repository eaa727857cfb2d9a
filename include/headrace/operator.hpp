#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/batch.hpp"
#include "headrace/error.hpp"
#include "headrace/schema.hpp"

namespace headrace {

/// Where an operator puts its results. Only the library derives from it.
class HEADRACE_API Output {
public:
    /// Passes rows on. They must have the schema that Operator::open() declared.
    virtual void emit(Batch batch) = 0;
    /// Sets a row aside. It counts against `max_errors` in every job downstream.
    virtual void reject(Reject reject) = 0;
    /// Accounts for rows that were left out on purpose.
    virtual void skip(std::size_t rows) = 0;

protected:
    ~Output() = default;
};

/// Turns batches into batches. Each lane has an instance of its own, so an implementation needs no locks.
class HEADRACE_API Operator {
public:
    Operator() = default;
    Operator(const Operator&) = delete;
    Operator& operator=(const Operator&) = delete;
    virtual ~Operator() = default;

    /// What errors and logs call this node.
    [[nodiscard]] virtual std::string name() const { return "operator"; }

    /// Declares the output's schema, or throws if the input does not suit.
    /// An empty schema lets each batch say; then nothing downstream is checked before rows flow.
    /// Called before the first batch and, after a flush(), again whenever the input's schema changes.
    virtual Schema open(const Schema& input) { return input; }

    virtual void process(const Batch& batch, Output& out) = 0;

    /// Emits whatever is held back. Called before a checkpoint passes, and at the end of the input.
    virtual void flush(Output& /*out*/) {}

    /// Rows that are equal in these fields all reach the same instance, in input order.
    [[nodiscard]] virtual std::vector<std::string> partition_key() const { return {}; }

    /// False if what it makes of a batch depends on no other. Otherwise a run that resumes must bring its state back:
    /// by restore(), or else by reading the input through it again from the start.
    [[nodiscard]] virtual bool has_state() const { return true; }
    /// Called on one new instance when rows are about to be read again, for any state that all instances share.
    virtual void before_retry() {}
    /// Its state as text, to commit with the checkpoint that is passing. Called after flush(), and on a new instance.
    /// An operator that ever returns one must always do so, and runs on one lane if a job keeps positions.
    [[nodiscard]] virtual std::optional<std::string> save() const { return std::nullopt; }
    /// Called on a new instance, before open().
    virtual void restore(const std::string& /*state*/) {}
};

/// Makes one instance for each lane, and one to check the schema with. Called by one thread at a time.
using OperatorFactory = std::function<std::unique_ptr<Operator>()>;

}  // namespace headrace
