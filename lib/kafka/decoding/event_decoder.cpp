// Messages of JSON, each with any number of changes or plain rows.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "headrace/kafka/message_run.hpp"
#include "kafka/decoding/decoder.hpp"
#include "kafka/decoding/table_rows.hpp"
#include "kafka/spelling.hpp"

namespace headrace::kafka {
namespace {

constexpr const char* last_position = "pos";
constexpr const char* last_delete = "last delete";
constexpr const char* keys_differ = "keys differ";
constexpr const char* several_sources = "*";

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
        : Decoder(std::move(decoding)),
          reader_(event_reader(settings(), this->decoding().one_partition)),
          formatter_(settings()) {}

private:
    /// Where the changes go that name one table in one way.
    struct Route {
        TableRows* rows = nullptr;
        std::string checked_key_names;
        bool is_noted = false;
    };
    using Name = std::pair<std::string, std::string>;

    void decode(const Batch& messages, Output& out) override {
        for (std::size_t i = 0; i < messages.size(); ++i) {
            offset_ = static_cast<std::int64_t>(messages.line(i));
            const Counts counts = note().counts;
            try {
                admit(messages, i);
                message_ = {.value = messages.column(MessageRun::value).text(i),
                            .key = messages.column(MessageRun::key).text(i),
                            .new_key = messages.column(MessageRun::new_key).text(i)};
                const bool is_tombstone = messages.column(MessageRun::is_tombstone).values<std::int16_t>()[i] != 0;
                is_tombstone ? take_tombstone() : reader_->read(message_, *this);
                for (auto& [name, value] : learning_) note().learnt[name] = memory()[name] = std::move(value);
            } catch (const BadMessage& bad) {
                for (auto& [name, rows] : rows_) rows.forget_from(offset_);
                for (auto& [name, route] : routes_) route = {.rows = route.rows, .checked_key_names = {}};
                note().counts = counts;
                refuse(messages, i, bad.fault);
            }
            learning_.clear();
        }
        std::vector<TableRows*> filled;
        for (auto& [name, rows] : rows_) {
            if (rows.size() > 0) filled.push_back(&rows);
        }
        std::ranges::sort(filled, {}, &TableRows::first_order);
        for (TableRows* rows : filled) emit(*rows->table(), rows->finish(messages.provenance().input), out);
        route_ = nullptr;
        routes_.clear();
        rows_.clear();
    }

    void pass_over() override { ++note().counts.passed_over; }

    void take(const Event& event) override {
        if (!settings().ignore_pos && is_repeated(event.position)) return void(++note().counts.duplicates);
        const bool deletes = event.operation == Operation::remove || event.operation == Operation::move;
        if (deletes && settings().format == Format::debezium) learning_[last_delete] = delete_mark(offset_);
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
        route.rows->add(event, *reader_, offset_, next_order_++);
        if (settings().format == Format::json && !deletes && !message_.key.empty())
            compare_keys(*event.after.row, *route.rows->table());
    }

    /// What is remembered of a delete, so that the tombstone which follows it is not applied as a second one.
    [[nodiscard]] std::string delete_mark(std::int64_t offset) const {
        return fmt::format("{} {}", offset, std::hash<std::string_view>()(message_.key));
    }

    /// The text of a Kafka key that is one value, in quotes or not.
    [[nodiscard]] std::string_view bare_key() const {
        const std::string_view key = message_.key;
        return key.size() > 1 && key.starts_with('"') && key.ends_with('"') ? key.substr(1, key.size() - 2) : key;
    }

    /// A bare Kafka key does not name its column, so a row that shows it to be something else is remembered.
    void compare_keys(const Json& row, const Table& table) {
        if (table.key().size() != 1 || message_.key.starts_with('{') || memory().contains(keys_differ)) return;
        for (const Json& value : row) {
            if (value.text == bare_key() && table.find(value.name) == table.key()[0]) return;
        }
        learning_[keys_differ] = "yes";
    }

    /// Compaction removes a delete, and leaves only its tombstone.
    void take_tombstone() {
        const auto earlier = memory().find(last_delete);
        if (message_.key.empty() || settings().skips_tombstones ||
            (earlier != memory().end() && earlier->second == delete_mark(offset_ - 1)))
            return pass_over();
        std::optional<Event> event = reader_->tombstone(message_);
        if (!event) return pass_over();
        const auto stop = [](std::string_view error_class, const char* reason) {
            throw BadMessage(error_class, fmt::format("{}; the setting tombstones can skip such messages", reason));
        };
        if (event->table.empty() && settings().target.empty())
            stop(error_class::no_table, "the tombstone's key names no table, so the setting target must");
        const TableRows* rows = route_for(*event).rows;
        const bool is_plain = settings().has_plain_rows();
        if (rows == nullptr || (is_plain && (rows->table()->key().empty() || !settings().on_conflict)))
            return pass_over();
        if (is_plain && settings().on_conflict != OnConflict::replace)
            stop(error_class::missing_key, "a tombstone can delete only if the setting on_conflict is replace");
        if (event->before.row != nullptr) return take(*event);

        const Table& table = *rows->table();
        if (!is_plain || table.key().size() != 1 || memory().contains(keys_differ) ||
            bare_key().find('\\') != std::string_view::npos)
            stop(error_class::missing_key, "the tombstone's key is not that of the table");
        // An object is followed by its members.
        const std::array<Json, 2> key{Json{.name = {}, .raw = {}, .text = {}, .nodes = 2, .type = Json::Type::object},
                                      Json{.name = table.columns()[table.key()[0]].name,
                                           .raw = message_.key,
                                           .text = bare_key(),
                                           .nodes = 1,
                                           .type = Json::Type::string}};
        event->before.row = key.data();
        take(*event);
    }

    Route& route_for(const Event& event) {
        if (route_ != nullptr && route_->first.second == event.table && route_->first.first == event.schema)
            return route_->second;
        Name name(event.schema, event.table);
        auto found = routes_.find(name);
        if (found == routes_.end()) {
            Route route;
            if (const std::shared_ptr<const Table> table = table_named(event.schema, event.table))
                route.rows = &rows_.try_emplace(table->definition().name, table, settings(), formatter_).first->second;
            found = routes_.emplace(std::move(name), std::move(route)).first;
        }
        route_ = &*found;
        return found->second;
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
        const std::string name = plain_text((route_->first.first + '.' + route_->first.second).substr(0, 400));
        if (const std::string earlier = source_of(table); earlier != name && earlier != several_sources)
            learning_["source of " + table.name()] = earlier.empty() ? name : several_sources;
        route.is_noted = true;
    }

    void check_truncate(const Table& table) {
        if (source_of(table) == several_sources && settings().truncates == Truncates::apply) {
            throw BadMessage(
                {error_class::truncate, "the table also holds rows of other tables of the source", table.name()});
        }
        if (settings().truncates == Truncates::apply && decoding().one_partition) return;
        throw BadMessage({error_class::truncate,
                          settings().truncates == Truncates::apply
                              ? "the topic has several partitions, so it has no place among the table's changes"
                              : "the setting truncate must be apply or skip",
                          table.name()});
    }

    /// A new list is in order once the table has that key.
    void check_key_names(const Json& names, const Table& table) {
        if (!names.is(Json::Type::array) || names.empty()) return;
        std::vector<std::size_t> columns;
        for (const Json& name : names) {
            columns.push_back(table.find(name.text));
            if (columns.back() == Table::no_column && !settings().skip_unknown_columns) {
                throw BadMessage({error_class::invalid_key, "the message's key names a column that the table lacks",
                                  table.name(), shown(name.text)});
            }
            if (columns.back() >= table.columns().size()) columns.pop_back();
        }
        const std::string list = key_list(table, columns);
        const std::string subject = plain_text(
            fmt::format("key of {}.{}", route_->first.first.substr(0, 200), route_->first.second.substr(0, 200)));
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

    std::unique_ptr<EventReader> reader_;
    Message message_;
    ValueFormatter formatter_;
    std::map<std::string, TableRows> rows_;
    std::map<Name, Route> routes_;
    std::pair<const Name, Route>* route_ = nullptr;
    Memory learning_;  ///< From the message being read, which may yet turn out bad.
    std::int64_t offset_ = 0;
    std::uint64_t next_order_ = 0;
};

}  // namespace

std::unique_ptr<Decoder> event_decoder(Decoding decoding) {
    return std::make_unique<EventDecoder>(std::move(decoding));
}

}  // namespace headrace::kafka
