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
    explicit Decoder(Decoding decoding) : decoding_(std::move(decoding)), settings_(decoding_.settings) {}

    [[nodiscard]] std::string name() const override { return "decoder"; }
    [[nodiscard]] bool has_state() const override { return false; }
    Schema open(const Schema& /*input*/) override { return {}; }
    void process(const Batch& messages, Output& out) final;

protected:
    virtual void decode(const Batch& messages, Output& out) = 0;

    [[nodiscard]] const Decoding& decoding() const { return decoding_; }
    [[nodiscard]] const Settings& settings() const { return *settings_; }
    /// For a partition whose format has been recognised. They must outlive their use.
    void use_settings(const Settings& settings) { settings_ = &settings; }

    /// Makes the next two be of that message's partition. Returns whether that is another than before.
    bool turn_to(const Batch& messages, std::size_t message);
    [[nodiscard]] Note& note() { return *note_; }
    [[nodiscard]] Memory& memory() { return *memory_; }
    void learn(const std::string& name, std::string value) {
        note_->learnt[name] = (*memory_)[name] = std::move(value);
    }

    /// Throws BadMessage for one that is bad whatever it says.
    void admit(const Batch& messages, std::size_t message) const;
    /// Makes a dead letter of it, or throws DecodeError.
    void refuse(const Batch& messages, std::size_t message, const Fault& fault);
    /// Null if there is none and that is allowed. Throws BadMessage.
    [[nodiscard]] std::shared_ptr<const Table> table_named(const SourceTable& source, bool may_be_missing);
    void emit(const Table& table, Batch rows, const Settings& settings, Output& out);
    /// Where a message goes that names no table.
    [[nodiscard]] SourceTable table_of_topic() const;

private:
    Decoding decoding_;
    Clock::time_point run_began_ = Clock::now();
    Clock::time_point batch_began_;
    const Settings* settings_;
    std::map<Partition, Note> notes_;
    Note* note_ = nullptr;
    Memory* memory_ = nullptr;
    std::set<std::string> targets_;
};

[[nodiscard]] std::unique_ptr<Decoder> event_decoder(Decoding decoding);
[[nodiscard]] std::unique_ptr<Decoder> delimited_decoder(Decoding decoding);

}  // namespace headrace::kafka
