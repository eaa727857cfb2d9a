#include "data/batch/sampled_spellings.hpp"

#include <algorithm>
#include <vector>

namespace headrace {

Schema with_spellings(const Schema& schema, std::span<const Batch> rows, const SourceContext& context, bool semicolons,
                      bool& is_open) {
    std::vector<SpellingEvidence> evidence(schema.size());
    for (const Batch& batch : rows) {
        for (std::size_t i = 0; i < evidence.size(); ++i) {
            const Column& column = batch.column(i);
            if (column.type() != Type(Kind::text)) continue;
            for (std::size_t row = 0; row < column.size() && !evidence[i].is_words(); ++row) {
                if (!column.is_null(row)) evidence[i].add(column.text(row));
            }
        }
    }
    for (std::size_t i = 0; i < evidence.size() && schema.match() != Match::by_position; ++i) {
        const std::optional<std::size_t> column = context.expected.find(schema[i].name);
        if (column && context.expected[*column].type == Type(Kind::text)) evidence[i].take_as_text();
    }
    return with_spellings(schema, evidence, context, semicolons, is_open);
}

Schema with_spellings(const Schema& schema, std::span<const SpellingEvidence> evidence, const SourceContext& context,
                      bool semicolons, bool& is_open) {
    std::vector<Field> fields = schema.fields();
    std::vector<Spelling> spellings = SpellingEvidence::weigh(evidence, semicolons);
    for (std::size_t i = 0; i < fields.size(); ++i) {
        if (fields[i].type != Type(Kind::text)) continue;
        fields[i].spelling = std::move(spellings[i]);
        if (!evidence[i].is_open(Kind::date) && !evidence[i].is_open(Kind::decimal)) continue;
        const std::optional<std::size_t> column =
            schema.match() == Match::by_position ? std::optional(i) : context.expected.find(fields[i].name);
        is_open |=
            column && *column < context.expected.size() && evidence[i].is_open(context.expected[*column].type.kind);
    }
    return Schema(std::move(fields), schema.match());
}

bool SpellingSampler::wants_sample() const {
    const auto is_typed = [](const Field& column) { return column.type != Type(Kind::text); };
    return !spellings_ && std::ranges::any_of(context_.expected.fields(), is_typed);
}

bool SpellingSampler::wants_sample_of(const Schema& schema) const {
    return wants_sample() && std::ranges::any_of(schema.fields(), [&](const Field& field) {
               if (field.type != Type(Kind::text)) return false;
               const std::optional<std::size_t> column = context_.expected.find(field.name);
               return column ? context_.expected[*column].type != field.type : schema.match() != Match::by_name;
           });
}

void SpellingSampler::learn(const Batch& first) {
    const bool is_wanted = wants_sample_of(first.schema());
    spellings_.emplace();
    if (!is_wanted) return;
    bool is_open = false;
    const Schema learnt = with_spellings(first.schema(), {&first, 1}, context_, false, is_open);
    // A field that shows nothing is left as it is, so that batches of ordinary text keep their schema.
    for (const Field& field : learnt.fields()) {
        const Spelling& spelling = field.spelling;
        if (spelling.own_decimal_mark || spelling.date_order != DateOrder::unknown || spelling.mixed ||
            !spelling.currency.empty())
            spellings_->emplace(field.name, spelling);
    }
}

void SpellingSampler::apply(Chunk& chunk) const {
    if (!spellings_ || spellings_->empty()) return;
    for (Batch& batch : chunk.batches) {
        std::vector<Field> fields = batch.schema().fields();
        for (Field& field : fields) {
            const auto known = spellings_->find(field.name);
            if (known != spellings_->end() && field.type == Type(Kind::text)) field.spelling = known->second;
        }
        batch = batch.with_columns(Schema(std::move(fields), batch.schema().match()), batch.columns());
    }
}

}  // namespace headrace
