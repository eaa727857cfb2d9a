#include "dry_run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iostream>

#include "common/json.hpp"

namespace cli {
namespace {

using Table = std::vector<std::vector<std::string>>;

constexpr std::size_t rows_shown = 10;
constexpr std::size_t widest_cell = 40;

/// Escapes what a terminal would act on.
std::string shown(const std::string& text) {
    const std::string escaped = fmt::format("{:?}", text);
    const bool plain = plain_text(text) == text;
    const std::string& whole = plain && !text.empty() && text != "NULL" ? text : escaped;
    const std::string cut = fmt::format("{:.{}}", whole, widest_cell);
    return cut.size() < whole.size() ? cut + "..." : cut;
}

void print(const Table& table) {
    std::vector<std::size_t> widths(table.front().size());
    for (const auto& row : table) {
        for (std::size_t i = 0; i < row.size(); ++i) {
            const auto characters = std::ranges::count_if(row[i], [](char c) { return (c & 0xC0) != 0x80; });
            widths[i] = std::max(widths[i], static_cast<std::size_t>(characters));
        }
    }
    for (const auto& row : table) {
        for (std::size_t i = 0; i < row.size(); ++i)
            std::cout << fmt::format("  {:{}}", row[i], i + 1 < row.size() ? widths[i] : 0);
        std::cout << '\n';
    }
    std::cout << '\n';
}

/// Each decision as the flag that would give the same reading.
void print_decisions(const std::vector<headrace::Decision>& decisions) {
    Table table;
    for (const auto& [input, column, option, value] : decisions) {
        if (option == "column_type") continue;  // The mapping shows the types.
        const std::string given = column.empty() ? value : column + '=' + value;
        const bool is_switch = option == "header" || option == "trim";
        const std::string flag = with_flags(is_switch ? fmt::format("`{}{}`", value == "true" ? "" : "no_", option)
                                                      : fmt::format("`{}` \"{}\"", option, plain_text(given)));
        if (table.empty() || !column.empty()) table.push_back({column.empty() ? plain_text(input) : shown(column), ""});
        table.back()[1] += (table.back()[1].empty() ? "" : " ") + flag;
    }
    if (table.empty()) return;
    std::cout << "Read as if these flags were given:\n";
    print(table);
}

void print_words(const headrace::Preview& preview) {
    print_decisions(preview.decisions);
    if (!preview.create_sql.empty()) std::cout << "Would run: " << plain_text(preview.create_sql) << "\n\n";
    if (!preview.alter_sql.empty()) std::cout << "Would run: " << plain_text(preview.alter_sql) << "\n\n";
    if (!preview.method.empty()) std::cout << plain_text(with_flags(preview.method)) << "\n\n";
    Table mapping{{"field", "column", "type"}};
    Table rows(1);
    for (const auto& [field, column, type] : preview.mapping) {
        mapping.push_back({field.empty() ? "(default)" : shown(field), column.empty() ? "(ignored)" : shown(column),
                           plain_text(type)});
        if (!field.empty() && !column.empty()) rows[0].push_back(shown(column));
    }
    std::cout << "Mapping into " << plain_text(preview.table) << ":\n";
    print(mapping);
    for (const auto& row : preview.rows) {
        std::ranges::transform(row, std::back_inserter(rows.emplace_back()),
                               [](const auto& cell) { return cell ? shown(*cell) : "NULL"; });
    }
    std::cout << "The first rows, as they would load:\n";
    print(rows);
    std::cout << "Nothing was changed.\n";
}

void print_json(const headrace::Preview& preview) {
    Json json{{"status", "dry_run"},
              {"rows_loaded", 0},
              {"rows_rejected", preview.rejects.size()},
              {"table", preview.table},
              {"create_sql", or_null(preview.create_sql)},
              {"alter_sql", or_null(preview.alter_sql)},
              {"method", or_null(with_flags(preview.method))},
              {"mapping", Json::array()},
              {"rows", Json::array()},
              {"rejects", Json::array()}};
    for (const auto& [field, column, type] : preview.mapping)
        json["mapping"].push_back({{"field", or_null(field)}, {"column", or_null(column)}, {"type", or_null(type)}});
    for (const auto& row : preview.rows) {
        Json& cells = json["rows"].emplace_back(Json::array());
        for (const auto& cell : row) cells.push_back(cell ? Json(*cell) : Json());
    }
    for (const headrace::Reject& reject : preview.rejects) json["rejects"].push_back(reject_json(reject));
    add_notes(json, preview.warnings, preview.decisions);
    std::cout << json_text(json) << '\n';
}

}  // namespace

ExitStatus dry_run(const LoadCommand& command, headrace::Source& source, Console& console) {
    const headrace::Preview preview =
        headrace::preview(source, command.postgres, rows_shown,
                          [&](headrace::LogLevel level, std::string_view text) { console.log(level, text); });
    (command.json ? print_json : print_words)(preview);
    for (const headrace::Reject& reject : preview.rejects) console.error(headrace::Error(reject).what());
    if (preview.rejects.empty()) return all_loaded;
    return preview.rejects.size() <= command.job.max_errors ? loaded_with_rejects : failed;
}

}  // namespace cli
