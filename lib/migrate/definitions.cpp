#include "migrate/definitions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <sstream>

#include "base/strings.hpp"

namespace headrace::migration {
namespace {

/// The header of each object's part of a script, by the line of the table of contents that announces it. The text of a
/// function or a comment could look like a header, but it cannot know these numbers.
std::map<std::string, Definition, std::less<>> announced_in(const std::string& contents) {
    std::map<std::string, Definition, std::less<>> announced;
    std::istringstream lines(contents);
    for (std::string line; std::getline(lines, line);) {
        Definition entry;
        char semicolon = 0;
        if (!(std::istringstream(line) >> entry.id >> semicolon >> entry.catalog >> entry.oid)) continue;
        announced[fmt::format("-- TOC entry {} (class {} OID {})", entry.id, entry.catalog, entry.oid)] = entry;
    }
    return announced;
}

void read_header_line(std::string_view line, Definition& entry) {
    if (constexpr std::string_view start = "-- Dependencies:"; line.starts_with(start)) {
        std::istringstream ids{std::string(line.substr(start.size()))};
        for (int id = 0; ids >> id;) entry.needs.push_back(id);
    }
    if (!line.starts_with("-- Name: ")) return;
    const auto take_last = [&](std::string_view label) {
        const std::size_t at = line.rfind(label);
        if (at == std::string_view::npos) return std::string();
        return std::string(std::exchange(line, line.substr(0, at)).substr(at + label.size()));
    };
    take_last("; Owner: ");
    entry.schema = take_last("; Schema: ");
    entry.type = take_last("; Type: ");
    entry.name = take_last("-- Name: ");
    if (entry.schema == "-") entry.schema.clear();
}

/// A script names a tablespace or an access method only where it changes, just before the header of the object.
void take_trailing_settings(std::string& text, std::map<std::string, std::string>& settings) {
    while (true) {
        text.resize(text.find_last_not_of('\n') + 1);
        const std::size_t start = text.rfind('\n') + 1;
        const std::string line = text.substr(start);
        const bool is_setting =
            line.starts_with("SET default_tablespace = ") || line.starts_with("SET default_table_access_method = ");
        if (!is_setting && line != "--") return;
        if (is_setting) settings[line.substr(0, line.find('='))] = "SET LOCAL" + line.substr(3);
        text.resize(start);
    }
}

void split_script(std::string script, bool is_late, std::map<std::string, Definition, std::less<>>& announced,
                  std::vector<Definition>& definitions) {
    script.resize(std::min(script.rfind("\n-- Completed on "), script.size()));
    std::map<std::string, std::string> settings;
    std::string text;
    std::optional<Definition> entry;
    const auto finish = [&] {
        if (!entry && text.find("SET standard_conforming_strings = off;") != std::string::npos)
            throw Error(ErrorCode::input, "the source has standard_conforming_strings off",
                        "Set it to on for this role.");
        std::string before;
        for (const auto& [name, sql] : settings) before += sql + '\n';
        take_trailing_settings(text, settings);
        if (entry) definitions.emplace_back(std::move(*entry)).sql = before + text + '\n';
        text.clear();
    };
    bool in_header = false;
    for (const auto part : std::views::split(script, '\n')) {
        const std::string_view line(part.begin(), part.end());
        if (const auto next = line.starts_with("-- TOC") ? announced.find(line) : announced.end();
            next != announced.end()) {
            finish();
            entry = std::move(announced.extract(next).mapped());
            entry->is_late = is_late;
            in_header = true;
        } else if (in_header && entry) {
            read_header_line(line, *entry);
            in_header = line != "--";
        } else {
            text.append(line) += '\n';
        }
    }
    finish();
}

/// It says something more about the object that it needs.
bool is_remark(const Definition& entry) {
    return entry.type == "COMMENT" || entry.type == "ACL" || entry.type == "SECURITY LABEL";
}

using Links = std::multimap<int, int>;

/// Adds all that can be reached, but goes through none of `barred`.
void spread(std::set<int>& ids, const Links& links, const std::set<int>& barred = {}) {
    for (std::vector<int> open(ids.begin(), ids.end()); !open.empty();) {
        const auto [first, last] = links.equal_range(open.back());
        open.pop_back();
        for (const auto& [from, to] : std::ranges::subrange(first, last)) {
            if (!barred.contains(to) && ids.insert(to).second) open.push_back(to);
        }
    }
}

}  // namespace

std::string Definition::title() const {
    return printable(fmt::format("{} {}{}{}", ascii_lower(type), schema, schema.empty() ? "" : ".", name), 300);
}

std::vector<Definition> read_definitions(const SchemaDump& dump, const std::vector<std::string>& flags) {
    auto announced = announced_in(dump.restored({"--list"}));
    std::vector<Definition> definitions;
    for (const bool is_late : {false, true}) {
        std::vector<std::string> arguments{"--verbose", "--file=-",
                                           is_late ? "--section=post-data" : "--section=pre-data"};
        arguments.insert(arguments.end(), flags.begin(), flags.end());
        split_script(dump.restored(arguments), is_late, announced, definitions);
    }
    return definitions;
}

void filter_definitions(std::vector<Definition>& definitions, SourceTables& tables, const TableFilter& filter,
                        std::vector<std::string>& left_out) {
    const bool takes_all = filter.schemas.empty() && filter.tables.empty();
    Links needs;
    Links parts;  ///< From an object to those that need it.
    std::set<int> dropped;
    std::set<int> kept;
    for (const Definition& entry : definitions) {
        for (const int needed : entry.needs) {
            needs.emplace(entry.id, needed);
            parts.emplace(needed, entry.id);
        }
        const SourceTable* table = entry.is_relation() ? tables.find(entry.oid) : nullptr;
        const std::string& schema = entry.type == "SCHEMA" ? entry.name : entry.schema;
        // A sequence that no table owns may be needed by a default.
        const bool is_optional = table == nullptr || (table->kind == 'S' && table->parent == 0);
        const bool is_parent =
            table != nullptr && table->kind == 'p' && std::ranges::any_of(tables.all(), [&](const SourceTable& each) {
                return each.is_selected && &tables.root_of(each) == &tables.root_of(*table);
            });
        if (table != nullptr ? table->is_selected : (schema.empty() ? takes_all : is_schema_selected(schema, filter))) {
            kept.insert(entry.id);
        } else if (!is_optional && !is_parent) {
            dropped.insert(entry.id);
        }
    }
    const std::set<int> unwanted = dropped;
    spread(dropped, parts);
    std::set<int> attached;
    for (const Definition& entry : definitions) {
        if (entry.is_relation() && kept.contains(entry.id)) attached.insert(entry.id);
    }
    const std::set<int> wanted = attached;
    spread(attached, parts, dropped);
    kept.merge(attached);
    std::erase_if(kept, [&](int id) { return dropped.contains(id); });
    spread(kept, needs);

    std::set<Oid> made;
    std::erase_if(definitions, [&](const Definition& entry) {
        const auto is_kept = [&](int id) { return kept.contains(id); };
        const bool belongs = is_remark(entry) || entry.type == "CONSTRAINT" || entry.type.starts_with("INDEX");
        if (is_kept(entry.id) || (belongs && !entry.needs.empty() && std::ranges::all_of(entry.needs, is_kept))) {
            kept.insert(entry.id);
            if (entry.is_relation()) made.insert(entry.oid);
            return false;
        }
        const bool is_loss = wanted.contains(entry.id) ||
                             (dropped.contains(entry.id) &&
                              std::ranges::any_of(entry.needs, [&](int id) { return wanted.contains(id); }));
        if (is_loss && !unwanted.contains(entry.id) && !is_remark(entry) && !entry.type.ends_with("ATTACH"))
            left_out.push_back(entry.title() + ": it needs a table that is not selected");
        return true;
    });
    for (SourceTable& table : tables.all()) {
        if (!table.is_extensions) table.is_selected = made.contains(table.oid);
    }
}

}  // namespace headrace::migration
