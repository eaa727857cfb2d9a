#include "common/printer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/wording.hpp"

namespace cli {
namespace {

using Line = std::vector<std::string>;

void print_vertically(const Line& names, const std::vector<Line>& rows) {
    const std::size_t width = std::ranges::max(names, {}, &std::string::size).size();
    const char* gap = "";
    for (const Line& row : rows) {
        fmt::print("{}", std::exchange(gap, "\n"));
        for (std::size_t i = 0; i < row.size(); ++i)
            fmt::print("{:>{}}:{}{}\n", names[i], width, row[i].empty() ? "" : " ", row[i]);
    }
}

}  // namespace

void print_table(const Line& names, const std::vector<Line>& rows) {
    std::vector<std::size_t> widths;
    for (const std::string& name : names) widths.push_back(name.size());
    for (const Line& row : rows) {
        for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
    }
    const auto print = [&](const Line& cells) {
        std::string text;
        for (std::size_t i = 0; i < cells.size(); ++i)
            text += fmt::format("{}{:{}}", i > 0 ? " | " : "", cells[i], widths[i]);
        fmt::print("{}\n", text.substr(0, text.find_last_not_of(' ') + 1));
    };
    print(names);
    std::ranges::for_each(rows, print);
}

void print_query(headrace::Database& database, const std::string& query, const std::vector<std::string>& parameters,
                 Layout layout) {
    if (layout == Layout::json) {
        const std::string sql =
            fmt::format("SELECT coalesce(array_to_json(array_agg(answer)), '[]') FROM ({}\n) answer", query);
        return fmt::print("{}\n", database.query(sql, parameters).at(0).text(0));
    }
    Line names;
    std::vector<Line> rows;
    for (const headrace::Record& cell : database.query(fmt::format(R"(
        SELECT place, key, value FROM (SELECT row_number() OVER () AS number, to_json(answer) AS cells FROM ({}
        ) answer) numbered, json_each_text(cells) WITH ORDINALITY cell (key, value, place) ORDER BY number, place)",
                                                                   query),
                                                       parameters)) {
        if (cell.number(0) == 1) rows.emplace_back();
        if (rows.size() == 1) names.push_back(cell.text(1));
        rows.back().push_back(plain_text(cell.text(2)));
    }
    if (rows.empty()) return fmt::print("(no rows)\n");
    (layout == Layout::vertical ? print_vertically : print_table)(names, rows);
}

}  // namespace cli
