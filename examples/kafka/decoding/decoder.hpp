#pragma once

#include <functional>
#include <headrace/operator.hpp>
#include <headrace/postgres.hpp>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>

#include "kafka/decoding/note.hpp"
#include "kafka/decoding/table_cache.hpp"

namespace kafka {

/// A message cannot be decoded, and there is no table for dead letters.
class DecodeError : public std::runtime_error {
public:
    explicit DecodeError(MessageFailure what)
        : std::runtime_error(what.fault.reason), failed_message(std::move(what)) {}

    MessageFailure failed_message;
};

/// What a decoder works with during one run of a graph.
struct Decoding {
    const Settings* settings = nullptr;
    TableCache* catalog = nullptr;
    bool one_partition = false;  ///< Of the whole topic.
    std::map<std::int32_t, Memory> memories{};
    std::optional<MessageFailure>
        dead_letter{};  ///< A message that the database has refused, and that is to be a dead letter.
    std::shared_ptr<headrace::PostgresSink> sink{};
    std::function<void(Note)> on_note{};
};

/// What the operators have in common that turn a MessageRun's batch into rows and a Note.
class Decoder : public headrace::Operator {
public:
    explicit Decoder(Decoding decoding) : decoding_(std::move(decoding)) {}

    [[nodiscard]] std::string name() const override { return "decoder"; }
    [[nodiscard]] bool has_state() const override { return false; }
    headrace::Schema open(const headrace::Schema& /*input*/) override { return {}; }
    void process(const headrace::Batch& messages, headrace::Output& out) final;

protected:
    virtual void decode(const headrace::Batch& messages, headrace::Output& out) = 0;

    [[nodiscard]] const Decoding& decoding() const { return decoding_; }
    [[nodiscard]] const Settings& settings() const { return *decoding_.settings; }
    [[nodiscard]] Note& note() { return note_; }
    [[nodiscard]] Memory& memory() { return decoding_.memories[note_.partition]; }

    /// Throws BadMessage for one that is bad whatever it says.
    void admit(const headrace::Batch& messages, std::size_t message) const;
    /// Makes a dead letter of it, or throws DecodeError.
    void refuse(const headrace::Batch& messages, std::size_t message, const Fault& fault);
    /// Null if there is none and that is allowed. Throws BadMessage.
    [[nodiscard]] std::shared_ptr<const Table> table_named(std::string_view schema, std::string_view name);
    void emit(const Table& table, headrace::Batch rows, headrace::Output& out);

private:
    Decoding decoding_;
    Clock::time_point run_began_ = Clock::now();
    Clock::time_point batch_began_;
    Note note_;
    std::set<std::string> targets_;
};

[[nodiscard]] std::unique_ptr<Decoder> event_decoder(Decoding decoding);
[[nodiscard]] std::unique_ptr<Decoder> delimited_decoder(Decoding decoding);

}  // namespace kafka
