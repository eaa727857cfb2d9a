#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>

#include "headrace/kafka/decoding.hpp"
#include "headrace/kafka/table_cache.hpp"
#include "kafka/decoding/table.hpp"

#include "headrace/operator.hpp"
#include "headrace/postgres.hpp"

namespace headrace::kafka {

/// What the operators have in common that turn a MessageRun's batch into rows and a Note.
class Decoder : public Operator {
public:
    explicit Decoder(Decoding decoding) : decoding_(std::move(decoding)) {}

    [[nodiscard]] std::string name() const override { return "decoder"; }
    [[nodiscard]] bool has_state() const override { return false; }
    Schema open(const Schema& /*input*/) override { return {}; }
    void process(const Batch& messages, Output& out) final;

protected:
    virtual void decode(const Batch& messages, Output& out) = 0;

    [[nodiscard]] const Decoding& decoding() const { return decoding_; }
    [[nodiscard]] const Settings& settings() const { return *decoding_.settings; }
    [[nodiscard]] Note& note() { return note_; }
    [[nodiscard]] Memory& memory() { return decoding_.memories[note_.partition]; }

    /// Throws BadMessage for one that is bad whatever it says.
    void admit(const Batch& messages, std::size_t message) const;
    /// Makes a dead letter of it, or throws DecodeError.
    void refuse(const Batch& messages, std::size_t message, const Fault& fault);
    /// Null if there is none and that is allowed. Throws BadMessage.
    [[nodiscard]] std::shared_ptr<const Table> table_named(std::string_view schema, std::string_view name);
    void emit(const Table& table, Batch rows, Output& out);

private:
    Decoding decoding_;
    Clock::time_point run_began_ = Clock::now();
    Clock::time_point batch_began_;
    Note note_;
    std::set<std::string> targets_;
};

[[nodiscard]] std::unique_ptr<Decoder> event_decoder(Decoding decoding);
[[nodiscard]] std::unique_ptr<Decoder> delimited_decoder(Decoding decoding);

}  // namespace headrace::kafka
