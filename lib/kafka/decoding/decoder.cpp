#include "kafka/decoding/decoder.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "headrace/kafka/message_run.hpp"

namespace headrace::kafka {

void Decoder::process(const Batch& messages, Output& out) {
    batch_began_ = Clock::now();
    note_ = {.partition = std::stoi(messages.provenance().input),
             .last_offset = static_cast<std::int64_t>(messages.line(messages.size() - 1)),
             .received = std::chrono::system_clock::now()};
    decode(messages, out);
    note_.counts.dead_letters = note_.dead_letters.size();
    decoding_.on_note(std::move(note_));
}

void Decoder::admit(const Batch& messages, std::size_t message) const {
    const std::optional<MessageFailure>& dead_letter = decoding_.dead_letter;
    if (dead_letter && dead_letter->partition == note_.partition &&
        dead_letter->offset == static_cast<std::int64_t>(messages.line(message)))
        throw BadMessage(dead_letter->fault);
    if (const std::size_t size = messages.column(MessageRun::value).text(message).size();
        size > settings().max_message_size) {
        throw BadMessage(error_class::too_large, fmt::format("it has {} bytes, and the setting max_message_size is {}",
                                                             size, settings().max_message_size));
    }
}

void Decoder::refuse(const Batch& messages, std::size_t message, const Fault& fault) {
    MessageFailure failed_message = failure_of(messages, message, fault);
    if (!decoding_.sets_aside) throw DecodeError(std::move(failed_message));
    note_.dead_letters.push_back(std::move(failed_message));
}

std::shared_ptr<const Table> Decoder::table_named(std::string_view schema, std::string_view name) {
    if (name.empty() && settings().target.empty())
        throw BadMessage(error_class::no_table, "the message names no table, so the setting target must");
    std::shared_ptr<const Table> table =
        decoding_.catalog->table(schema, name, decoding_.rereads_tables ? batch_began_ : run_began_);
    if (!table) table = decoding_.catalog->table(schema, name, batch_began_);
    if (table) {
        if (std::ranges::find(note_.tables, table) == note_.tables.end()) note_.tables.push_back(table);
    } else if (!settings().skip_missing_tables) {
        const std::string named = schema.empty() ? std::string(name) : fmt::format("{}.{}", schema, name);
        const std::string wanted = decoding_.catalog->target_for(std::string(schema), std::string(name));
        throw BadMessage({error_class::no_table,
                          wanted.empty() ? "create it, or name another with the setting map" : "create it",
                          plain_text((wanted.empty() ? named : wanted).substr(0, 200))});
    }
    return table;
}

void Decoder::emit(const Table& table, Batch rows, Output& out) {
    // A sink that is not ours knows the one target by the name that the user gave both.
    const bool keeps_name = !decoding_.sink && settings().tables.empty() && !settings().target.empty();
    const std::string& name = keeps_name ? settings().target : table.definition().name;
    const std::optional<OnConflict> policy = settings().has_plain_rows() ? settings().on_conflict : OnConflict::replace;
    const bool upserts = policy && !table.key().empty();
    if (decoding_.sink && targets_.insert(name).second) {
        Target target{.table = name};
        if (upserts) std::tie(target.upsert_key, target.on_conflict) = std::pair(table.key_names(), *policy);
        for (const Column& column : table.columns()) {
            if (column.format) target.column_format[column.name] = *column.format;
        }
        if (upserts || !target.column_format.empty()) decoding_.sink->add_target(std::move(target));
    }
    // As changes, new rows are copied in without a look for the old.
    if (upserts && policy == OnConflict::replace && rows.changes() == nullptr)
        rows = rows.with_changes({.operations = std::vector(rows.size(), Operation::insert)});
    note_.counts.changes += rows.size();
    out.emit(rows.with_target(name));
}

std::unique_ptr<Operator> decoder(Decoding decoding) {
    const bool is_delimited = decoding.settings->format == Format::delimited;
    return is_delimited ? delimited_decoder(std::move(decoding)) : event_decoder(std::move(decoding));
}

}  // namespace headrace::kafka
