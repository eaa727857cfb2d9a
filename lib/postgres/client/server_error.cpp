#include "postgres/client/server_error.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/strings.hpp"

namespace headrace::pg {

void ServerError::unwrap() {
    // An MPP database adds which of its segments spoke, as in "  (seg0 10.0.0.1:6000 pid=7)".
    const std::size_t at = message.rfind("  (seg");
    if (at != std::string::npos && message.find(" pid=", at) != std::string::npos) message.resize(at);

    // Citus drops the code of a shard's error during a COPY.
    if (function != "ReportCopyError" || sqlstate != "XX000") return;
    constexpr auto codes =
        std::to_array<std::pair<std::string_view, std::string_view>>({{"violates not-null constraint", "23502"},
                                                                      {"violates foreign key constraint", "23503"},
                                                                      {"violates unique constraint", "23505"},
                                                                      {"violates check constraint", "23514"},
                                                                      {"no partition of relation", "23514"},
                                                                      {"violates exclusion constraint", "23P01"}});
    for (const auto& [phrase, code] : codes) {
        if (message.find(phrase) != std::string::npos) sqlstate = code;
    }
}

std::string ServerError::reason() const {
    // "Failing row contains" only repeats the row, which a reject has anyway.
    const bool useful = !detail.empty() && !detail.starts_with("Failing row contains");
    return useful ? message + ": " + detail : message;
}

bool ServerError::blames_row() const {
    if (fatal || cause_of(sqlstate) != Cause::request) return false;
    // These are mostly faults of the statement, but some input functions raise them, and so does row-level security.
    if (sqlstate.starts_with("42") || sqlstate.starts_with("XX") || sqlstate.starts_with("0A")) {
        const bool in_value =
            context.find("COPY ") != std::string::npos && context.find(": \"") != std::string::npos &&
            std::ranges::count(context.substr(context.find("COPY "), context.find(": \"") - context.find("COPY ")),
                               ',') >= 2;
        // As ltree has it for a value in a parameter. A fault in a trigger's code has that for its context.
        const bool bad_spelling = (sqlstate == "42601" || sqlstate == "42622") && !in_statement && !function.empty() &&
                                  (context.empty() || (parameter() && context.find('\n') == std::string::npos));
        // PostGIS has no code for a geometry that it cannot read, or whose SRID it does not know.
        const bool bad_geometry =
            function == "pg_error" || function == "pg_parser_errhint" || message.starts_with("Cannot find SRID");
        // Neither had hstore one for its syntax, before PostgreSQL 16.
        const bool bad_hstore = function == "parse_hstore" || function == "get_val";
        return in_value || bad_spelling || bad_geometry || bad_hstore || function == "ExecWithCheckOptions" ||
               function == "prssyntaxerror" || function == "exec_stmt_raise";
    }
    return true;
}

std::optional<std::size_t> ServerError::parameter() const {
    const std::size_t dollar = context.rfind(" $");
    std::size_t number = 0;
    if (dollar != std::string::npos)
        std::from_chars(context.data() + dollar + 2, context.data() + context.size(), number);
    return number > 0 ? std::optional(number - 1) : std::nullopt;
}

Error ServerError::to_error() const {
    if (row && blames_row()) return Error(*row);
    const bool passing = is_transient(sqlstate);
    const bool constraint_broken = sqlstate.starts_with("23");
    return Error(Failure{
        .code = passing ? ErrorCode::transient : (constraint_broken ? ErrorCode::bad_row : ErrorCode::destination),
        .message = printable(detail.empty() ? message : message + ": " + detail, 1000),
        .sqlstate = sqlstate});
}

std::optional<CopyPlace> copy_place(const ServerError& error, std::string_view table) {
    const std::string start = "COPY " + std::string(table) + ", ";
    std::string_view text = error.context;
    if (!text.starts_with(start)) {
        const std::size_t at = text.find('\n' + start);
        if (at == std::string_view::npos) return std::nullopt;
        text.remove_prefix(at + 1);
    }
    text.remove_prefix(start.size());
    text.remove_prefix(std::min(text.find(' ') + 1, text.size()));
    CopyPlace place;
    const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), place.line);
    if (failure != std::errc() || place.line == 0) return std::nullopt;
    place.rest = std::string_view(end, text.data() + text.size());
    return place;
}

}  // namespace headrace::pg
