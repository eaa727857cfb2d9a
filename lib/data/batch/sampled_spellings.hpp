#pragma once

// Gives the text fields of a schema the spellings that a sample of their values shows.

#include <map>
#include <optional>
#include <span>
#include <string>

#include "data/values/spelling.hpp"
#include "headrace/batch.hpp"
#include "headrace/source.hpp"

namespace headrace {

/// `rows` have the schema's fields. `semicolons` says that those separate the fields in the input.
/// Sets `is_open` if one of the expected columns has values with two readings, which more rows could settle.
[[nodiscard]] Schema with_spellings(const Schema& schema, std::span<const Batch> rows, const SourceContext& context,
                                    bool semicolons, bool& is_open);

/// The same, from what has been counted for each field.
[[nodiscard]] Schema with_spellings(const Schema& schema, std::span<const SpellingEvidence> evidence,
                                    const SourceContext& context, bool semicolons, bool& is_open);

/// For a source of typed batches, in whose text fields there may still be numbers and dates. It learns their spellings
/// from the first batch, and gives them to every batch. Once it has learnt, any thread may use it.
class SpellingSampler {
public:
    SpellingSampler() = default;
    explicit SpellingSampler(const SourceContext& context) : context_{.expected = context.expected} {}

    /// False once it has learnt, and for a sink that expects only text, or nothing.
    [[nodiscard]] bool wants_sample() const;
    /// The same, for a schema that is known: some text field must have a column of another type.
    [[nodiscard]] bool wants_sample_of(const Schema& schema) const;
    void learn(const Batch& first);
    void apply(Chunk& chunk) const;

private:
    SourceContext context_;
    std::optional<std::map<std::string, Spelling>> spellings_;  ///< By field.
};

}  // namespace headrace
