#include "kafka/replay.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <headrace/graph.hpp>
#include <headrace/kafka/decoding.hpp>
#include <headrace/kafka/reader.hpp>
#include <map>
#include <set>

#include "common/text.hpp"
#include "kafka/running/failure_location.hpp"
#include "kafka/store/consumers.hpp"
#include "kafka/store/membership.hpp"
#include "kafka/store/schema.hpp"
#include "kafka/store/sql.hpp"

namespace kafka {
namespace {

using headrace::Batch;
using headrace::Database;
using headrace::Error;
using headrace::ErrorCode;
using headrace::Record;

constexpr std::size_t page_letters = 1000;
constexpr std::int64_t page_bytes = 8 << 20;

struct Letter {
    const Partition* partition = nullptr;
    std::int64_t offset = 0;
    std::int64_t bytes = 0;
    std::vector<std::string> rows{};  ///< Those that it changes, as RowFinder names them.
    std::string reason{};             ///< Why it stays.
    bool is_applied = false;
    bool is_outdated = false;
};

using Page = std::span<Letter* const>;

/// The same text for all spellings of a value. Nothing if only the server could tell.
std::optional<std::string> one_spelling(std::string_view text, const headrace::TableDefinition::Column& column) {
    using headrace::Kind;
    if (column.type_name == "citext") return cli::lower(text);
    if (column.type_name == "character") return std::string(text.substr(0, text.find_last_not_of(' ') + 1));
    if (column.type.list || column.type.kind == Kind::text || column.type.kind == Kind::bytes) return std::string(text);
    try {
        // Two numbers that are too close for a float pass for one, which at worst keeps a letter waiting.
        headrace::ColumnBuilder values(column.type.kind == Kind::decimal ? Kind::float64 : column.type);
        values.append_text(text);
        return values.finish().value(0).as<std::string>();
    } catch (const headrace::BadValue&) {
        return std::nullopt;
    }
}

/// Decodes messages only to learn which rows they change. A row's name is its table's and its key's values, and a
/// truncate is named as the table alone. What only adds a row has no name.
class RowFinder final : headrace::Output {
public:
    using Found = std::function<void(std::uint64_t line, std::string row)>;

    RowFinder(const Host& host, Settings settings, Decoding decoding)
        : settings_(std::move(settings)), tables_({.db = host.db}) {
        settings_.create = false;
        settings_.skip_missing_tables = true;
        settings_.new_fields = headrace::NewFields::ignore;
        decoding.settings = &settings_;
        decoding.catalog = &tables_;
        decoding.sets_aside = true;
        decoding.sink = headrace::postgres(settings_.values);
        decoding.on_note = [this](const Note& note) {
            for (const auto& table : note.tables) {
                std::vector<headrace::TableDefinition::Column>& key = keys_[table->definition().name] = {};
                for (const std::string& name : table->key_names())
                    key.push_back(*std::ranges::find(table->definition().columns, name,
                                                     &headrace::TableDefinition::Column::name));
            }
        };
        decoder_ = decoder(std::move(decoding));
    }

    void find(const Batch& messages, const Found& found) {
        batches_.clear();
        decoder_->process(messages, *this);
        for (const Batch& rows : batches_) {
            for (std::size_t row = 0; row < rows.size(); ++row) name_rows(rows, row, found);
        }
    }

private:
    void emit(Batch batch) override { batches_.push_back(std::move(batch)); }
    void reject(headrace::Reject /*reject*/) override {}
    void skip(std::size_t /*rows*/) override {}

    void name_rows(const Batch& rows, std::size_t row, const Found& found) {
        const headrace::Changes* changes = rows.changes();
        const auto& key = keys_.at(rows.target());
        if (changes != nullptr && changes->operations[row] == headrace::Operation::truncate)
            return found(rows.line(row), rows.target());
        if (changes == nullptr && (key.empty() || !settings_.on_conflict)) return;
        for (const Batch* image : {&rows, changes != nullptr && changes->old_key ? &*changes->old_key : &rows}) {
            std::string name = rows.target() + '\0';
            for (const headrace::TableDefinition::Column& part : key) {
                const headrace::Column& values =
                    (image->column(part.name).is_absent(row) ? rows : *image).column(part.name);
                const std::optional<std::string> value =
                    values.is_null(row) ? "" : one_spelling(values.text(row), part);
                // It could be any row.
                if (!value) return found(rows.line(row), rows.target());
                name.append(*value).push_back('\0');
            }
            found(rows.line(row), std::move(name));
        }
    }

    Settings settings_;
    TableCache tables_;
    std::unique_ptr<headrace::Operator> decoder_;
    std::map<std::string, std::vector<headrace::TableDefinition::Column>> keys_;
    std::vector<Batch> batches_;
};

/// Gives a graph one run of messages, with a checkpoint, so that a transaction is made even if they have no rows.
class PageSource final : public headrace::Source {
public:
    explicit PageSource(Batch messages) : messages_(std::move(messages)) {}

    [[nodiscard]] headrace::Schema schema() const override { return MessageRun::schema(); }
    headrace::SourceInfo open(const headrace::SourceContext& /*context*/) override { return {.max_splits = 1}; }
    std::optional<headrace::Chunk> next(std::stop_token /*stop*/) override {
        if (messages_.size() == 0) return std::nullopt;
        headrace::Chunk chunk(std::exchange(messages_, {}));
        chunk.checkpoint = {.split = "letters", .offset = 1};
        return chunk;
    }

private:
    Batch messages_;
};

/// One replay. A letter is outdated if a later message of its partition, which is no letter, changes the same row.
class Replay {
public:
    Replay(const Host& host, const std::string& name)
        : host_(&host), database_({.db = host.db}), tables_({.db = host.db}) {
        prepare_tables(database_);
        Consumers consumers(database_);
        definition_ = consumers.named(name);
        if (consumers.is_running(definition_))
            throw Error(ErrorCode::input, fmt::format("the consumer {} is started; STOP it first", shown(name)));
        settings_ = settings_from(definition_.given);
        settings_.skip_resent = false;
        settings_.ignore_pos = true;
        if (settings_.dead_letter_table.empty())
            throw Error(ErrorCode::input, fmt::format("the consumer {} has no dead_letter_table", shown(name)));
        table_ = database_.qualified_name(settings_.dead_letter_table);
        address_ = address_of(definition_, host.properties);
        decoding_ = {.settings = &settings_,
                     .catalog = &tables_,
                     .registry = schema_registry(settings_, address_.properties),
                     .on_note = [](const Note&) {}};
        progress_ = progress_in(database_);
        read_state();
    }

    Replayed run(bool forced) {
        if (!forced) find_later_changes();
        // A letter may need a later one, as a row does its parent.
        for (std::uint64_t before = ~std::uint64_t{0}; std::exchange(before, applied_) != applied_;) {
            each_page([&](Page page) { apply(page); },
                      [&](Letter& letter) {
                          letter.is_outdated =
                              letter.is_outdated || (!forced && !letter.is_applied && is_outdated(letter));
                          return !letter.is_applied && !letter.is_outdated;
                      });
        }
        Replayed replayed{.applied = applied_};
        for (const Letter& letter : letters_) {
            if (letter.is_applied) continue;
            ++(letter.is_outdated ? replayed.outdated : replayed.failed);
            database_.query(fmt::format(R"(
                UPDATE {} SET error = $5 WHERE (consumer, topic, "partition", message_offset) = ($1, $2, $3, $4))",
                                        table_),
                            {definition_.name, letter.partition->topic, std::to_string(letter.partition->number),
                             std::to_string(letter.offset), plain_text(letter.reason)});
        }
        return replayed;
    }

private:
    [[nodiscard]] std::string progress_in(Database& database) const {
        return database
            .query("SELECT sum(next_offset) FROM headrace.kafka_offsets WHERE consumer = $1",
                   {std::to_string(definition_.id)})
            .at(0)
            .text(0);
    }

    void read_state() {
        for (const Record& row : database_.query(R"(
            SELECT topic, "partition", coalesce(next_offset, 0), memory ->> 'format' FROM headrace.kafka_offsets
            WHERE consumer = $1)",
                                                 {std::to_string(definition_.id)})) {
            const Partition partition{row.text(0), static_cast<std::int32_t>(row.number(1))};
            committed_[partition] = row.number(2);
            decoding_.memories[partition]["format"] = row.text(3);
            ++decoding_.topics[partition.topic].partitions;
        }
        if (!database_.describe(table_)) return;
        for (const Record& row : database_.query(fmt::format(R"(
            SELECT topic, "partition", message_offset, max(length(value)) FROM {} WHERE consumer = $1
            GROUP BY 1, 2, 3 ORDER BY min(failed_at), 1, 2, 3)",
                                                             table_),
                                                 {definition_.name})) {
            const auto place = committed_.try_emplace({row.text(0), static_cast<std::int32_t>(row.number(1))}).first;
            letters_.push_back({.partition = &place->first, .offset = row.number(2), .bytes = row.number(3)});
        }
    }

    void each_page(const std::function<void(Page)>& use, const std::function<bool(Letter&)>& is_wanted) {
        std::vector<Letter*> page;
        std::int64_t bytes = 0;
        for (Letter& letter : letters_) {
            if (!is_wanted(letter)) continue;
            page.push_back(&letter);
            if ((bytes += letter.bytes) < page_bytes && page.size() < page_letters) continue;
            use(std::exchange(page, {}));
            bytes = 0;
        }
        if (!page.empty()) use(page);
    }

    [[nodiscard]] std::vector<std::string> places_of(Page page) const {
        const auto partition = [](const Letter* letter) { return *letter->partition; };
        return {definition_.name, topics_of(page, partition), numbers_of(page, partition),
                array_of(page, &Letter::offset)};
    }

    /// Their lines count from 1. They are read as they are in the table now, where someone may have mended them.
    [[nodiscard]] MessageRun messages_of(Page page) {
        MessageRun::Builder run;
        for (const Record& row : database_.query(fmt::format(R"(
            SELECT DISTINCT ON (place) place, encode(key, 'hex'), encode(value, 'hex')
            FROM unnest($2::text[], $3::int[], $4::bigint[]) WITH ORDINALITY wanted (topic, "partition", message_offset, place)
                JOIN {} USING (topic, "partition", message_offset)
            WHERE consumer = $1 ORDER BY place, failed_at DESC)",
                                                             table_),
                                                 places_of(page))) {
            const Letter& letter = *page[static_cast<std::size_t>(row.number(0) - 1)];
            const std::string key = cli::from_hex(row.text(1));
            const std::string value = cli::from_hex(row.text(2));
            run.add({.partition = letter.partition,
                     .offset = letter.offset,
                     .value = value.empty() ? std::string_view() : value,
                     .key = key});
        }
        if (run.size() != page.size()) throw Error(ErrorCode::transient, "dead letters were deleted during the replay");
        return std::move(run).finish();
    }

    static Batch numbered(const MessageRun& run) {
        return run.batch().with_provenance({.input = "letters", .first_line = 1});
    }

    void find_later_changes() {
        RowFinder finder(*host_, settings_, decoding_);
        std::map<Partition, std::set<std::int64_t>> offsets;
        each_page(
            [&](Page page) {
                finder.find(numbered(messages_of(page)), [&](std::uint64_t line, std::string row) {
                    last_change_[row] = {};
                    last_change_[row.substr(0, row.find('\0'))] = {};
                    page[line - 1]->rows.push_back(std::move(row));
                });
            },
            [](Letter&) { return true; });
        for (const Letter& letter : letters_) offsets[*letter.partition].insert(letter.offset);
        for (const auto& [partition, own] : offsets) {
            const auto first = std::ranges::find_if(
                letters_, [&](const Letter& letter) { return *letter.partition == partition && !letter.rows.empty(); });
            if (first != letters_.end()) scan(finder, partition, first->offset + 1, own);
        }
    }

    void scan(RowFinder& finder, const Partition& partition, std::int64_t from, const std::set<std::int64_t>& letters) {
        const std::int64_t end = committed_.at(partition);
        if (from >= end) return;
        const std::int64_t oldest = oldest_[partition] = Client(address_).oldest({&partition, 1}).at(partition);
        const ReadPosition start{partition, std::max(from, oldest)};
        Reader reader(address_, settings_, {&start, 1}, {{partition, end}});
        for (std::int64_t next = start.offset; next < end;) {
            if (reader.halt())
                throw Error(ErrorCode::transient, "cannot read the later messages: " + reader.halt()->reason);
            for (const MessageRun& run : reader.read(std::chrono::seconds(1))) {
                next = run.ends().front().offset;
                if (run.size() == 0) continue;
                finder.find(run.batch(), [&](std::uint64_t offset, const std::string& row) {
                    if (!letters.contains(std::int64_t(offset))) note_change(row, partition, std::int64_t(offset));
                });
            }
        }
    }

    void note_change(const std::string& row, const Partition& partition, std::int64_t offset) {
        const std::string table = row.substr(0, row.find('\0'));
        if (!last_change_.contains(table)) return;
        last_of_table_[table][partition] = std::max(last_of_table_[table][partition], offset);
        // Without a key, a name is the same for all rows, and their changes can go in any order.
        const auto known = last_change_.find(row);
        if (known != last_change_.end() && row != table + '\0')
            known->second[partition] = std::max(known->second[partition], offset);
    }

    bool is_outdated(Letter& letter) {
        const Partition& partition = *letter.partition;
        for (const std::string& row : letter.rows) {
            const std::string table = row.substr(0, row.find('\0'));
            const std::int64_t last = row == table
                                          ? last_of_table_[table][partition]
                                          : std::max(last_change_[row][partition], last_change_[table][partition]);
            if (last > letter.offset) {
                letter.reason =
                    fmt::format("not replayed, because the message at offset {} has changed the row since", last);
            } else if (oldest_[partition] > letter.offset + 1) {
                letter.reason =
                    "not replayed, because Kafka no longer has the later messages, which may have changed the row";
            } else {
                continue;
            }
            return true;
        }
        return false;
    }

    void load(Page page, const MessageRun& run) {
        headrace::PostgresOptions options = settings_.values;
        options.db = host_->db;
        options.store_positions = [&](Database& transaction, std::span<const headrace::Checkpoint>) {
            const std::size_t deleted = transaction
                                            .query(fmt::format(R"(
                DELETE FROM {} WHERE consumer = $1 AND (topic, "partition", message_offset) IN (
                    SELECT * FROM unnest($2::text[], $3::int[], $4::bigint[])) RETURNING 1)",
                                                               table_),
                                                   places_of(page))
                                            .size();
            if (deleted < page.size() || progress_in(transaction) != progress_)
                throw Error(ErrorCode::transient, "the consumer or another replay has run meanwhile");
        };
        Decoding decoding = decoding_;
        decoding.sink = headrace::postgres(std::move(options));
        headrace::Graph graph({.log = host_->log});
        graph.from(std::make_shared<PageSource>(numbered(run)))
            .then([&] { return decoder(decoding); })
            .to(decoding.sink, {.parallel = 1, .retry_count = 0});
        graph.run();
    }

    void apply(Page page) {
        const MessageRun run = messages_of(page);
        try {
            load(page, run);
        } catch (const Error& error) {
            if (error.may_pass() && tables_.alter_tables()) return apply(page);
            if (error.may_pass()) throw;
            if (page.size() == 1) return void(page[0]->reason = locate_failure(error, {run}, {}).fault.reason);
            apply(page.first(page.size() / 2));
            return apply(page.subspan(page.size() / 2));
        }
        for (Letter* letter : page) {
            letter->is_applied = true;
            ++applied_;
            for (const std::string& row : letter->rows) note_change(row, *letter->partition, letter->offset);
        }
    }

    const Host* host_;
    Database database_;
    TableCache tables_;
    Definition definition_;
    Settings settings_;
    std::string table_;
    Address address_;
    Decoding decoding_;
    std::string progress_;
    Offsets committed_;
    Offsets oldest_;
    std::vector<Letter> letters_;
    std::map<std::string, Offsets> last_change_;  ///< Of the rows that letters change, and of their tables' truncates.
    std::map<std::string, Offsets> last_of_table_;  ///< Of any row of those tables.
    std::uint64_t applied_ = 0;
};

}  // namespace

Replayed replay_dead_letters(const Host& host, const std::string& name, bool forced) {
    return Replay(host, name).run(forced);
}

}  // namespace kafka
