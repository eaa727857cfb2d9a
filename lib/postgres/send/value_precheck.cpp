#include "postgres/send/value_precheck.hpp"

#include <algorithm>

#include "base/sqlstate.hpp"
#include "base/strings.hpp"
#include "postgres/write/explain.hpp"

namespace headrace::pg {
namespace {

constexpr int first_with_input_checks = 160000;
constexpr std::size_t most_answers = 10'000;
constexpr std::size_t longest_value = 1000;
/// For each batch whose odd values were all valid, as when a whole column has an unusual spelling.
constexpr std::size_t rest_batches = 16;

}  // namespace

void ValuePrecheck::ask(const std::vector<Question>& questions) {
    std::vector<std::string> types;
    std::vector<std::string> texts;
    for (const auto& [type, text] : questions) {
        types.push_back(type);
        texts.push_back(text);
    }
    pause_();
    connection_->defer("SAVEPOINT headrace");
    try {
        for (const Record& row : connection_->query(R"(
            SELECT n, sql_error_code, message, detail
            FROM ROWS FROM (pg_catalog.unnest($1::text[]), pg_catalog.unnest($2::text[])) WITH ORDINALITY asked(type, text, n),
                 pg_catalog.pg_input_error_info(text, type)
            WHERE message IS NOT NULL)",
                                                    {array_parameter(types), array_parameter(texts)})) {
            ServerError& error = answers_[questions.at(static_cast<std::size_t>(row.number(0) - 1))].emplace();
            error.sqlstate = row.text(1);
            error.message = row.text(2);
            error.detail = row.text(3);
        }
        connection_->defer("RELEASE headrace");
    } catch (const ServerError& error) {
        // Some types can only fail outright. Their rows are found the ordinary way.
        if (error.fatal || cause_of(error.sqlstate) != Cause::request) throw;
        connection_->defer("ROLLBACK TO headrace; RELEASE headrace");
    }
}

bool ValuePrecheck::wants(const Converted& rows) {
    if (connection_->server_version() < first_with_input_checks) return false;
    if (batches_to_pass_ > 0) {
        --batches_to_pass_;
        return false;
    }
    return std::ranges::any_of(rows.cells, [](const auto& cells) { return cells && !cells->unsure.empty(); });
}

void ValuePrecheck::apply(std::span<Converted> batches) {
    if (answers_.size() > most_answers) answers_.clear();

    struct Doubt {
        Converted* rows;
        std::size_t binding;
        std::uint32_t row;
        const std::optional<ServerError>* answer;
    };
    std::vector<Doubt> doubts;
    std::vector<Question> questions;
    for (Converted& rows : batches) {
        for (std::size_t i = 0; i < rows.cells.size(); ++i) {
            const std::optional<Cells>& cells = rows.cells[i];
            if (!cells) continue;
            for (const std::uint32_t row : cells->unsure) {
                std::string text = Cell{.rows = &rows, .binding = i, .row = row}.text();
                if (text.size() > longest_value || !is_storable(text) || rows.refused.contains(row)) continue;
                const auto [answer, is_new] =
                    answers_.try_emplace({rows.mapping->bindings[i].column->type_name, std::move(text)});
                if (is_new) questions.push_back(answer->first);
                doubts.push_back({.rows = &rows, .binding = i, .row = row, .answer = &answer->second});
            }
        }
    }
    if (!questions.empty()) ask(questions);

    std::erase_if(doubts, [](const Doubt& doubt) { return !*doubt.answer; });
    for (const auto& [rows, binding, row, answer] : doubts) {
        Refusal refusal(**answer);
        refusal.binding = binding;
        rows->refused.try_emplace(row, explain(refusal, *rows, row));
    }
    if (!questions.empty() && doubts.empty()) batches_to_pass_ = rest_batches * batches.size();
}

}  // namespace headrace::pg
