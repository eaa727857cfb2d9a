#include "kafka/decoding/decoder.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "headrace/kafka/message_run.hpp"
#include "kafka/decoding/event.hpp"

namespace headrace::kafka {

void Decoder::process(const Batch& messages, Output& out) {
    batch_began_ = Clock::now();
    notes_.clear();
    note_ = nullptr;
    decode(messages, out);
    for (auto& [partition, note] : notes_) {
        note.counts.dead_letters = note.dead_letters.size();
        decoding_.on_note(std::move(note));
    }
}

bool Decoder::turn_to(const Batch& messages, std::size_t message) {
    const std::string_view topic = messages.column(MessageRun::topic_name).text(message);
    const std::int32_t number = messages.column(MessageRun::partition_number).values<std::int32_t>()[message];
    const bool turns = note_ == nullptr || note_->partition.number != number || note_->partition.topic != topic;
    if (turns) {
        const Partition partition{std::string(topic), number};
        const auto [place, is_new] = notes_.try_emplace(partition);
        if (is_new) place->second = {.partition = partition, .received = std::chrono::system_clock::now()};
        note_ = &place->second;
        memory_ = &decoding_.memories[partition];
    }
    note_->last_offset = messages.column(MessageRun::message_offset).values<std::int64_t>()[message];
    return turns;
}

void Decoder::admit(const Batch& messages, std::size_t message) const {
    const std::optional<MessageFailure>& dead_letter = decoding_.dead_letter;
    if (dead_letter && dead_letter->offset == note_->last_offset && dead_letter->partition == note_->partition)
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
    note_->dead_letters.push_back(std::move(failed_message));
}

SourceTable Decoder::table_of_topic() const {
    if (!settings().target.empty() && settings().tables.empty()) return {};
    const auto [schema, name] = split_table_name(note_->partition.topic);
    return {std::string(schema), std::string(name), note_->partition.topic};
}

std::shared_ptr<const Table> Decoder::table_named(const SourceTable& source, bool may_be_missing) {
    TableCache& tables = *decoding_.catalog;
    std::shared_ptr<const Table> table =
        tables.table(source, settings(), decoding_.rereads_tables ? batch_began_ : run_began_);
    // One that is about to be made must not be remembered as missing.
    if (!table) table = tables.table(source, settings(), settings().create ? Clock::now() : batch_began_);
    if (table) {
        if (std::ranges::find(note_->tables, table) == note_->tables.end()) note_->tables.push_back(table);
    } else if (!may_be_missing) {
        const std::string named = source.schema.empty() ? source.name : source.schema + '.' + source.name;
        const std::string wanted = target_for(source, settings());
        const char* remedy = source.topic.empty()
                                 ? "create it, use the setting create, or name another with the setting map"
                                 : "the message names no table, and no table has its topic's name; use the setting "
                                   "target, map or create";
        throw BadMessage({error_class::no_table, wanted.empty() ? remedy : "create it, or use the setting create",
                          plain_text((wanted.empty() ? named : wanted).substr(0, 200))});
    }
    return table;
}

void Decoder::emit(const Table& table, Batch rows, const Settings& settings, Output& out) {
    // A sink that is not ours knows the one target by the name that the user gave both.
    const bool keeps_name = !decoding_.sink && settings.tables.empty() && !settings.target.empty();
    const std::string& name = keeps_name ? settings.target : table.definition().name;
    const std::optional<OnConflict> policy = settings.has_plain_rows() ? settings.on_conflict : OnConflict::replace;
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
    out.emit(rows.with_target(name));
}

std::unique_ptr<Operator> decoder(Decoding decoding) {
    const bool is_delimited = decoding.settings->format == Format::delimited;
    return is_delimited ? delimited_decoder(std::move(decoding)) : event_decoder(std::move(decoding));
}

}  // namespace headrace::kafka
