// Messages of JSON, Avro or Protobuf, each with any number of changes or plain rows.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "headrace/kafka/message_run.hpp"
#include "kafka/decoding/decoder.hpp"
#include "kafka/decoding/log_position.hpp"
#include "kafka/decoding/new_columns.hpp"
#include "kafka/decoding/table_rows.hpp"
#include "kafka/spelling.hpp"

namespace headrace::kafka {
namespace {

constexpr const char* last_position = "pos";
constexpr const char* last_delete = "last delete";
constexpr const char* keys_differ = "keys differ";
constexpr const char* newest_change = "newest change";
constexpr const char* known_format = "format";
constexpr const char* several_sources = "*";

/// As a partition's memory stores them.
constexpr auto format_names = std::to_array<std::pair<Format, std::string_view>>({{Format::ogg, "ogg"},
                                                                                  {Format::debezium, "debezium"},
                                                                                  {Format::flattened, "debezium-flat"},
                                                                                  {Format::canal, "canal"},
                                                                                  {Format::maxwell, "maxwell"},
                                                                                  {Format::json, "json"}});

/// All that is needed to read one format.
struct Dialect {
    Dialect(Settings given, const std::shared_ptr<SchemaRegistry>& registry)
        : settings(std::move(given)), reader(event_reader(settings, registry)), formatter(settings) {}

    Settings settings;
    std::unique_ptr<EventReader> reader;
    ValueFormatter formatter;
};

/// Of numbers without leading zeros, which may pass 64 bits.
bool is_above(std::string_view number, std::string_view other) {
    return std::pair(number.size(), number) > std::pair(other.size(), other);
}

std::string key_list(const Table& table, std::vector<std::size_t> columns) {
    std::ranges::sort(columns);
    std::vector<std::string> names;
    for (const std::size_t column : columns) names.push_back(table.columns()[column].name);
    return fmt::format("{}", fmt::join(names, ", "));
}

/// Gathers a run's events into one batch for each table. A message counts whole or not at all: a bad one takes back its
/// rows and what it taught.
class EventDecoder final : public Decoder, EventHandler {
public:
    explicit EventDecoder(Decoding decoding)
        : Decoder(std::move(decoding)), values_(this->decoding().registry), keys_(this->decoding().registry) {}

private:
    /// Where the changes go that name one table in one way.
    struct Route {
        TableRows* rows = nullptr;
        std::string checked_key_names;
        bool is_noted = false;
    };

    /// What is known of one partition while a batch is decoded.
    struct Reading {
        Dialect* dialect = nullptr;  ///< Null until its format is known.
        bool is_only_partition = false;
        ResendFilter resends;
        Memory* memory = nullptr;
        std::map<SourceTable, Route> routes{};
        std::pair<const SourceTable, Route>* last_route = nullptr;
    };

    void decode(const Batch& messages, Output& out) override {
        readings_.clear();
        rows_.clear();
        for (std::size_t i = 0; i < messages.size(); ++i) {
            if (turn_to(messages, i)) find_reading();
            decode_message(messages, i);
        }
        for (auto& [note, reading] : readings_) {
            Memory& memory = *reading.memory;
            if (std::string state = reading.resends.state(); !state.empty() || memory.contains(newest_change))
                note->learnt[newest_change] = memory[newest_change] = std::move(state);
        }
        std::vector<TableRows*> filled;
        for (auto& [name, rows] : rows_) {
            if (rows.size() > 0) filled.push_back(&rows);
        }
        std::ranges::sort(filled, {}, &TableRows::first_order);
        for (TableRows* rows : filled)
            emit(*rows->table(), rows->finish(messages.provenance().input), rows->settings(), out);
    }

    Dialect& dialect_for(Format format) {
        if (const auto known = dialects_.find(format); known != dialects_.end()) return known->second;
        Settings own = *decoding().settings;
        own.is_recognised = std::exchange(own.format, format) == Format::automatic;
        return dialects_.try_emplace(format, std::move(own), decoding().registry).first->second;
    }

    void find_reading() {
        const auto remembered = [&](const char* name) { return memory().contains(name) ? memory().at(name) : ""; };
        auto found = readings_.find(&note());
        if (found == readings_.end()) {
            const auto topic = decoding().topics.find(note().partition.topic);
            Reading reading{.is_only_partition = topic != decoding().topics.end() && topic->second.partitions == 1,
                            .resends = ResendFilter(remembered(newest_change)),
                            .memory = &memory()};
            Format format = decoding().settings->format;
            for (const auto& [each, name] : format_names) {
                if (format == Format::automatic && name == remembered(known_format)) format = each;
            }
            if (format != Format::automatic) reading.dialect = &dialect_for(format);
            found = readings_.emplace(&note(), std::move(reading)).first;
        }
        reading_ = &found->second;
    }

    void choose_dialect() {
        dialect_ = reading_->dialect;
        if (dialect_ == nullptr) {
            const auto [format, is_sure] = recognise(message_, values_, keys_);
            dialect_ = &dialect_for(format);
            reading_->routes.clear();
            reading_->last_route = nullptr;
            if (is_sure)
                learning_[known_format] =
                    std::ranges::find(format_names, format, [](const auto& name) { return name.first; })->second;
        }
        use_settings(dialect_->settings);
    }

    void decode_message(const Batch& messages, std::size_t index) {
        line_ = static_cast<std::int64_t>(messages.line(index));
        const Counts counts = note().counts;
        learning_.clear();
        try {
            admit(messages, index);
            message_ = {.value = messages.column(MessageRun::value).text(index),
                        .key = messages.column(MessageRun::key).text(index),
                        .new_key = messages.column(MessageRun::new_key).text(index),
                        .topic = note().partition.topic,
                        .is_of_only_partition = reading_->is_only_partition};
            const bool is_tombstone = messages.column(MessageRun::is_tombstone).values<std::int16_t>()[index] != 0;
            choose_dialect();
            is_tombstone ? take_tombstone() : dialect_->reader->read(message_, *this);
            if (reading_->dialect == nullptr && learning_.contains(known_format)) reading_->dialect = dialect_;
            for (auto& [name, value] : learning_) learn(name, std::move(value));
        } catch (const BadMessage& bad) {
            for (auto& [name, rows] : rows_) rows.forget_from(line_);
            for (auto& [name, route] : reading_->routes) route = {.rows = route.rows, .checked_key_names = {}};
            note().counts = counts;
            refuse(messages, index, bad.fault);
        }
    }

    void pass_over() override { ++note().counts.passed_over; }

    void take(const Event& event) override {
        if (!settings().ignore_pos && is_repeated(event.position)) return void(++note().counts.duplicates);
        const bool deletes = event.operation == Operation::remove || event.operation == Operation::move;
        if (deletes && settings().is_debezium()) learning_[last_delete] = delete_mark(note().last_offset);
        if (event.change != nullptr && settings().skip_resent && reading_->resends.is_resent(*event.change))
            return void(++note().counts.duplicates);
        const bool truncates = event.operation == Operation::truncate;
        if (truncates && settings().truncates == Truncates::skip) return pass_over();
        Route& route = route_for(event);
        if (route.rows == nullptr) return pass_over();
        if (!route.is_noted && settings().truncates == Truncates::apply) note_source(route);
        if (truncates) check_truncate(*route.rows->table());
        if (event.key_names != nullptr && event.key_names->raw != route.checked_key_names) {
            check_key_names(*event.key_names, *route.rows->table());
            route.checked_key_names = event.key_names->raw;
        }
        try {
            route.rows->add(event, {&message_, dialect_->reader.get(), line_, &next_order_});
        } catch (const TableTooNarrow& narrow) {
            alter(*route.rows->table(), event, narrow);
        }
        ++note().counts.changes;
        if (settings().format == Format::json && !deletes && !message_.key.empty())
            compare_keys(*event.after.row, *route.rows->table());
    }

    [[noreturn]] void alter(const Table& table, const Event& event, const TableTooNarrow& narrow) {
        std::vector<std::string> statements{narrow.statement};
        if (narrow.statement.empty()) {
            decoding().catalog->with_database(
                [&](Database& database) { statements = column_additions(database, table, event.after, settings()); });
        }
        decoding().catalog->alter_later(std::move(statements));
        throw Error(ErrorCode::transient, fmt::format("{} must be altered for a message", table.name()));
    }

    /// What is remembered of a delete, so that the tombstone which follows it is not applied as a second one.
    [[nodiscard]] std::string delete_mark(std::int64_t offset) const {
        return fmt::format("{} {}", offset, std::hash<std::string_view>()(message_.key));
    }

    /// A bare Kafka key does not name its column, so a row that shows it to be something else is remembered.
    void compare_keys(const Json& row, const Table& table) {
        if (table.key().size() != 1 || memory().contains(keys_differ)) return;
        const std::optional<std::string_view> key = dialect_->reader->bare_key(message_);
        if (!key) return;
        for (const Json& value : row) {
            if (value.text == *key && table.find(value.name) == table.key()[0]) return;
        }
        learning_[keys_differ] = "yes";
    }

    /// Compaction removes a delete, and leaves only its tombstone.
    void take_tombstone() override {
        const auto earlier = memory().find(last_delete);
        if (message_.key.empty() || settings().skips_tombstones ||
            (earlier != memory().end() && earlier->second == delete_mark(note().last_offset - 1)))
            return pass_over();
        std::optional<Event> event = dialect_->reader->tombstone(message_);
        if (!event) return pass_over();
        const auto stop = [](std::string_view error_class, const char* reason) {
            throw BadMessage(error_class, fmt::format("{}; the setting tombstones can skip such messages", reason));
        };
        if (event->table.empty() && settings().target.empty() && settings().format == Format::debezium)
            stop(error_class::no_table, "the tombstone's key names no table, so the setting target must name one");
        const TableRows* rows = route_for(*event).rows;
        const bool is_plain = settings().has_plain_rows();
        if (rows == nullptr || (is_plain && (rows->table()->key().empty() || !settings().on_conflict)))
            return pass_over();
        if (is_plain && settings().on_conflict != OnConflict::replace)
            stop(error_class::missing_key, "a tombstone can delete only if the setting on_conflict is replace");
        if (event->before.row != nullptr) return take(*event);

        const Table& table = *rows->table();
        const std::string_view bare = dialect_->reader->bare_key(message_).value_or("\\");
        if (!is_plain || table.key().size() != 1 || memory().contains(keys_differ) ||
            bare.find('\\') != std::string_view::npos)
            stop(error_class::missing_key, "the tombstone's key is not that of the table");
        // An object is followed by its members.
        const std::array<Json, 2> key{Json{.name = {}, .raw = {}, .text = {}, .nodes = 2, .type = Json::Type::object},
                                      Json{.name = table.columns()[table.key()[0]].name,
                                           .raw = message_.key,
                                           .text = bare,
                                           .nodes = 1,
                                           .type = Json::Type::string}};
        event->before.row = key.data();
        take(*event);
    }

    /// Null if it is missing and may be.
    std::shared_ptr<const Table> table_for(const SourceTable& source, const Event& event) {
        std::shared_ptr<const Table> table = table_named(source, settings().skip_missing_tables || settings().create);
        const bool stores = event.operation == Operation::insert || event.operation == Operation::update;
        if (table || !settings().create || !stores) return table;
        const Image key = dialect_->reader->key_of(message_);
        decoding().catalog->with_database(
            [&](Database& database) { create_table(database, source, event, key, settings()); });
        return table_named(source, false);
    }

    Route& route_for(const Event& event) {
        auto*& last = reading_->last_route;
        const auto is_meant = [&](const SourceTable& known) {
            return event.table.empty() ? known.name.empty() || !known.topic.empty()
                                       : known.name == event.table && known.schema == event.schema;
        };
        if (last == nullptr || !is_meant(last->first)) {
            const SourceTable source = event.table.empty()
                                           ? table_of_topic()
                                           : SourceTable{std::string(event.schema), std::string(event.table)};
            if (!reading_->routes.contains(source))
                reading_->routes.emplace(source, Route{rows_for(source, event), {}});
            last = &*reading_->routes.find(source);
        }
        if (last->second.rows == nullptr && settings().create) last->second.rows = rows_for(last->first, event);
        return last->second;
    }

    TableRows* rows_for(const SourceTable& source, const Event& event) {
        const std::shared_ptr<const Table> table = table_for(source, event);
        if (!table) return nullptr;
        return &rows_.try_emplace({table->definition().name, settings().format}, table, settings(), dialect_->formatter)
                    .first->second;
    }

    /// The changes of one message may share their position.
    bool is_repeated(std::string_view position) {
        if (position.empty()) return false;
        if (!is_digits(position)) throw BadMessage(error_class::json, "pos " + shown(position) + " is not a number");
        position.remove_prefix(std::min(position.find_first_not_of('0'), position.size() - 1));
        const auto last = memory().find(last_position);
        if (last != memory().end() && !is_above(position, last->second)) return true;
        if (std::string& highest = learning_[last_position]; is_above(position, highest)) highest = position;
        return false;
    }

    [[nodiscard]] std::string source_of(const Table& table) {
        for (const Memory* known : {&learning_, &memory()}) {
            if (const auto found = known->find("source of " + table.name()); found != known->end())
                return found->second;
        }
        return {};
    }

    /// Remembers whether one table of the source feeds the route's table, or several do.
    void note_source(Route& route) {
        const Table& table = *route.rows->table();
        const std::string name =
            plain_text((reading_->last_route->first.schema + '.' + reading_->last_route->first.name).substr(0, 400));
        if (const std::string earlier = source_of(table); earlier != name && earlier != several_sources)
            learning_["source of " + table.name()] = earlier.empty() ? name : several_sources;
        route.is_noted = true;
    }

    void check_truncate(const Table& table) {
        if (source_of(table) == several_sources && settings().truncates == Truncates::apply) {
            throw BadMessage(
                {error_class::truncate, "the table also holds rows of other tables of the source", table.name()});
        }
        if (settings().truncates == Truncates::apply && reading_->is_only_partition) return;
        throw BadMessage(
            {error_class::truncate,
             settings().truncates == Truncates::apply
                 ? "the topic has several partitions, so the TRUNCATE cannot be ordered among the table's other changes"
                 : "to go on, change the setting truncate to apply or skip",
             table.name()});
    }

    /// A new list is in order once the table has that key.
    void check_key_names(const Json& names, const Table& table) {
        if (!names.is(Json::Type::array) || names.empty()) return;
        std::vector<std::size_t> columns;
        for (const Json& name : names) {
            columns.push_back(table.find(name.text));
            if (columns.back() == Table::no_column && settings().new_fields == NewFields::fail) {
                throw BadMessage({error_class::invalid_key, "the message's key names a column that the table lacks",
                                  table.name(), shown(name.text)});
            }
            if (columns.back() >= table.columns().size()) columns.pop_back();
        }
        const std::string list = key_list(table, columns);
        const std::string subject =
            plain_text(fmt::format("key of {}.{}", reading_->last_route->first.schema.substr(0, 200),
                                   reading_->last_route->first.name.substr(0, 200)));
        const auto earlier = memory().find(subject);
        if (earlier != memory().end() && earlier->second == list) return;
        if (earlier != memory().end() && list != key_list(table, table.key())) {
            throw BadMessage({error_class::key_changed,
                              fmt::format("the key was ({}), and is now ({}); give the table that key, or use the "
                                          "setting key",
                                          earlier->second, list),
                              table.name()});
        }
        learning_[subject] = list;
    }

    PayloadReader values_;  ///< These two are for recognising formats.
    PayloadReader keys_;
    std::map<Format, Dialect> dialects_;
    std::map<std::pair<std::string, Format>, TableRows> rows_;
    std::map<Note*, Reading> readings_;
    // These are of the message being read.
    Reading* reading_ = nullptr;
    Dialect* dialect_ = nullptr;
    Message message_;
    Memory learning_;  ///< It counts once the message has turned out good.
    std::int64_t line_ = 0;
    std::uint64_t next_order_ = 0;
};

}  // namespace

std::unique_ptr<Decoder> event_decoder(Decoding decoding) {
    return std::make_unique<EventDecoder>(std::move(decoding));
}

}  // namespace headrace::kafka
