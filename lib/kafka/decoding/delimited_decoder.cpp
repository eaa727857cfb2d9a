// Messages of delimited rows, in the order of the target's columns.

#include <algorithm>

#include "headrace/kafka/message_run.hpp"
#include "kafka/decoding/decoder.hpp"
#include "kafka/decoding/value_formatter.hpp"
#include "kafka/spelling.hpp"

#include "headrace/files.hpp"

namespace headrace::kafka {
namespace {

/// By the index of their messages.
using Faults = std::map<std::size_t, Fault>;

class DelimitedDecoder final : public Decoder {
public:
    explicit DelimitedDecoder(Decoding decoding) : Decoder(std::move(decoding)), formatter_(settings()) {}

private:
    void decode(const Batch& messages, Output& out) override {
        const auto& topics = messages.column(MessageRun::topic_name);
        const auto numbers = messages.column(MessageRun::partition_number).values<std::int32_t>();
        for (std::size_t first = 0, last = 0; first < messages.size(); first = last) {
            while (last < messages.size() && numbers[last] == numbers[first] && topics.text(last) == topics.text(first))
                ++last;
            decode_one_partition(messages.slice(first, last - first), out);
        }
    }

    void decode_one_partition(const Batch& messages, Output& out) {
        Faults faults;
        std::shared_ptr<const Table> table;
        for (std::size_t i = 0; i < messages.size(); ++i) {
            turn_to(messages, i);
            try {
                admit(messages, i);
                const bool empty = messages.column(MessageRun::value).text(i).empty();
                const bool deletes = messages.column(MessageRun::is_tombstone).values<std::int16_t>()[i] != 0 &&
                                     !messages.column(MessageRun::key).text(i).empty() && !settings().skips_tombstones;
                if ((!empty || deletes) && !table)
                    table = table_named(table_of_topic(), settings().skip_missing_tables);
                if (deletes && table && !table->key().empty() && settings().on_conflict) {
                    throw BadMessage(error_class::missing_key,
                                     "delimited rows cannot be deleted; the setting tombstones can skip such messages");
                }
                if (empty || !table) ++note().counts.passed_over;
            } catch (const BadMessage& bad) {
                faults.emplace(i, bad.fault);
            }
        }
        const std::optional<Batch> rows = table ? parse(messages, *table, faults) : std::nullopt;
        for (const auto& [message, fault] : faults) refuse(messages, message, fault);
        if (!rows) return;
        const Batch good = with_lines(without(*rows, faults), messages);
        note().counts.changes += good.size();
        emit(*table, good, settings(), out);
    }

    std::optional<Batch> parse(const Batch& messages, const Table& table, Faults& faults) {
        std::vector<std::string> names;
        for (const Column& column : table.columns()) names.push_back(column.name);
        const Chunk chunk = parse_pieces(messages.column(MessageRun::value), names, settings().file);
        for (const Reject& reject : chunk.rejects)
            faults.try_emplace(reject.line, Fault{error_class::mismatch, reject.error, table.name(), reject.column});
        if (chunk.batches.empty()) return std::nullopt;
        const Batch& rows = chunk.batches.front();
        std::vector<headrace::Column> columns = rows.columns();
        for (std::size_t i = 0; i < columns.size(); ++i) {
            if (table.columns()[i].encoding_is_set) columns[i] = respell(rows, i, table, faults);
        }
        return rows.with_columns(rows.schema(), std::move(columns));
    }

    headrace::Column respell(const Batch& rows, std::size_t index, const Table& table, Faults& faults) {
        const Column& about = table.columns()[index];
        const headrace::Column& texts = rows.column(index);
        ColumnBuilder builder(Kind::text);
        for (std::size_t row = 0; row < rows.size(); ++row) {
            std::optional<std::string_view> text;
            try {
                if (!texts.is_null(row)) text = texts.text(row);
                if (text && is_count(*text))
                    text = formatter_.spell({{}, *text, *text, 1, Json::Type::number}, about, about.encoding);
            } catch (const BadValue& bad) {
                faults.try_emplace(rows.line(row), Fault{error_class::insertion, bad.what(), table.name(), about.name});
            }
            text ? builder.append_text(*text) : builder.append_null();
        }
        return builder.finish();
    }

    static Batch without(const Batch& rows, const Faults& faults) {
        if (faults.empty()) return rows;
        std::vector<std::uint32_t> kept;
        for (std::uint32_t row = 0; row < rows.size(); ++row) {
            if (!faults.contains(rows.line(row))) kept.push_back(row);
        }
        return rows.take(kept);
    }

    static Batch with_lines(const Batch& rows, const Batch& messages) {
        const auto lines = std::make_shared<std::vector<std::int64_t>>(rows.size());
        for (std::size_t row = 0; row < rows.size(); ++row)
            (*lines)[row] = static_cast<std::int64_t>(messages.line(rows.line(row)));
        return rows.with_provenance(
            {.input = messages.provenance().input,
             .lines = headrace::Column(Kind::int64, rows.size(), {.values = lines->data(), .owner = lines})});
    }

    ValueFormatter formatter_;
};

}  // namespace

std::unique_ptr<Decoder> delimited_decoder(Decoding decoding) {
    return std::make_unique<DelimitedDecoder>(std::move(decoding));
}

}  // namespace headrace::kafka
