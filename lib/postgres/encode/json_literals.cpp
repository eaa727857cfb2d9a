#include "postgres/encode/json_literals.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"
#include "data/batch/cells.hpp"
#include "data/values/json.hpp"
#include "postgres/encode/cells.hpp"

namespace headrace::pg {
namespace {

/// An entry of a map, as ["k", "v"] or as {"key": "k", "value": "v"}.
std::optional<JsonMember> map_entry_of(std::string_view json) {
    std::vector<std::string_view> pair = json_elements(json).value_or(std::vector<std::string_view>());
    if (const auto members = json_members(json);
        members && members->size() == 2 && members->front().key == "key" && members->back().key == "value")
        pair = {members->front().value, members->back().value};
    if (pair.size() != 2 || pair[0] == "null") return std::nullopt;
    return JsonMember{.key = json_unquote(pair[0]), .value = pair[1]};
}

/// Takes JSON values apart into one column for each of a composite's attributes.
class AttributeColumns {
public:
    explicit AttributeColumns(const ColumnType& type) : type_(&type) {
        std::vector<Field> fields;
        for (const TypeMember& member : type.members) {
            fields.push_back({.name = member.name});
            builders_.emplace_back(Kind::json);
        }
        names_ = Schema(std::move(fields));
    }

    /// Adds a row, which has only NULLs unless it returns true. Throws BadValue for JSON that does not fit.
    bool add(std::string_view text) {
        values_.assign(builders_.size(), {});
        bool is_json = false;
        try {
            is_json = text.starts_with('{') ? take_by_name(text) : text.starts_with('[') && take_by_position(text);
        } catch (const BadValue&) {
            for (ColumnBuilder& builder : builders_) builder.append_null();
            throw;
        }
        for (std::size_t place = 0; place < builders_.size(); ++place) {
            const std::string_view value = values_[place];
            value.empty() || value == "null" ? builders_[place].append_null() : builders_[place].append_text(value);
        }
        return is_json;
    }

    [[nodiscard]] Column finish(std::size_t place) { return builders_[place].finish(); }

private:
    bool take_by_name(std::string_view text) {
        const std::optional<std::vector<JsonMember>> members = json_members(text);
        if (!members) return false;
        for (const auto& [key, value] : *members) {
            const std::optional<std::size_t> place = names_.find(key);
            if (!place) throw BadValue(fmt::format("the type {} has no attribute {}", name(), in_quotes(key)));
            if (!std::exchange(values_[*place], value).empty())
                throw BadValue(fmt::format("the attribute {} has two values", in_quotes(names_[*place].name)));
        }
        return true;
    }

    bool take_by_position(std::string_view text) {
        std::optional<std::vector<std::string_view>> elements = json_elements(text);
        if (!elements) return false;
        if (elements->size() != builders_.size()) {
            throw BadValue(fmt::format("the type {} has {} attributes, and the value has {}", name(), builders_.size(),
                                       elements->size()));
        }
        values_ = *std::move(elements);
        return true;
    }

    [[nodiscard]] std::string_view name() const { return trim(type_->base_name, "[]"); }

    const ColumnType* type_;
    Schema names_;
    std::vector<ColumnBuilder> builders_;
    std::vector<std::string_view> values_;
};

Column composite_literals(const Column& column, const ColumnType& to, const std::vector<ColumnRewrite>& rewrites,
                          std::vector<ClientReject>& refusals) {
    AttributeColumns attributes(to);
    std::vector<bool> is_json(column.size());
    for (std::uint32_t row = 0; row < column.size(); ++row) {
        try {
            is_json[row] = attributes.add(column.is_null(row) ? "" : trim(column.text(row)));
        } catch (const BadValue& bad) {
            refusals.push_back({.row = row, .reason = bad.what()});
        }
    }
    if (std::ranges::find(is_json, true) == is_json.end()) return column;
    std::vector<Column> texts;
    for (std::size_t place = 0; place < rewrites.size(); ++place) {
        const Column given = attributes.finish(place);
        const ColumnRewrite& rewrite = rewrites[place];
        texts.push_back(as_text_for(rewrite.apply ? rewrite.apply(given, refusals) : given, to.members[place].type));
    }
    std::string literal;
    return restated(column, Kind::text, [&](std::size_t row, ColumnBuilder& out) {
        if (!is_json[row]) return out.append_text(column.text(row));
        literal = "(";
        for (const Column& values : texts) {
            if (&values != texts.data()) literal += ',';
            if (!values.is_null(row)) append_array_element(literal, values.text(row));
        }
        out.append_text(literal += ')');
    });
}

Column array_literals(const Column& column, const ColumnRewrite& rewrite, std::vector<ClientReject>& refusals) {
    ColumnBuilder given(Kind::json);
    std::vector<std::uint32_t> ends;
    std::vector<bool> is_json(column.size());
    for (std::size_t row = 0; row < column.size(); ++row) {
        const bool may_be_json = !column.is_null(row) && trim(column.text(row)).starts_with('[');
        if (const auto elements = may_be_json ? json_elements(column.text(row)) : std::nullopt) {
            is_json[row] = true;
            for (const std::string_view element : *elements) given.append_text(element);
        }
        ends.push_back(static_cast<std::uint32_t>(given.size()));
    }
    std::vector<ClientReject> of_elements;
    const Column elements = rewrite.apply(given.finish(), of_elements);
    for (ClientReject& refusal : of_elements) {
        refusal.row = static_cast<std::uint32_t>(std::ranges::upper_bound(ends, refusal.row) - ends.begin());
        refusals.push_back(std::move(refusal));
    }
    return restated(column, Kind::text, [&](std::size_t row, ColumnBuilder& out) {
        if (!is_json[row]) return out.append_text(column.text(row));
        const std::uint32_t first = row > 0 ? ends[row - 1] : 0;
        out.append_text(array_literal(elements.slice(first, ends[row] - first)));
    });
}

}  // namespace

std::optional<std::string> json_as_hstore(std::string_view text) {
    text = trim(text);
    std::optional<std::vector<JsonMember>> entries = text.starts_with('{') ? json_members(text) : std::nullopt;
    if (const auto elements = text.starts_with('[') ? json_elements(text) : std::nullopt) {
        entries.emplace();
        for (const std::string_view element : *elements) {
            std::optional<JsonMember> entry = map_entry_of(element);
            if (!entry) throw BadValue("an hstore takes a map, an object, or a list of keys with their values");
            entries->push_back(*std::move(entry));
        }
    }
    if (!entries) return std::nullopt;
    // The server would keep any one of a key's values. The last wins here, as it does in jsonb.
    std::ranges::stable_sort(*entries, {}, &JsonMember::key);
    std::string literal;
    for (auto entry = entries->begin(); entry != entries->end(); ++entry) {
        if (entry + 1 != entries->end() && entry[1].key == entry->key) continue;
        if (!literal.empty()) literal += ',';
        append_array_element(literal, entry->key);
        literal += entry->value == "null" ? "=>NULL" : "=>";
        if (entry->value != "null") append_array_element(literal, json_unquote(entry->value));
    }
    return literal;
}

ColumnRewrite json_as_composites(const Field& field, const ColumnType& to, const ValueFormat& format,
                                 const PostgresOptions& options) {
    std::vector<ColumnRewrite> rewrites;
    rewrites.reserve(to.members.size());
    for (const TypeMember& member : to.members)
        rewrites.push_back(choose_rewrite({.name = field.name, .type = Kind::json}, member.type, format, options));
    return {.output = Kind::text, .apply = [to, rewrites](const Column& column, std::vector<ClientReject>& refusals) {
                return composite_literals(column, to, rewrites, refusals);
            }};
}

ColumnRewrite json_as_arrays(ColumnRewrite elements) {
    return {.output = Kind::text,
            .apply = [elements = std::move(elements)](const Column& column, std::vector<ClientReject>& refusals) {
                return array_literals(column, elements, refusals);
            }};
}

}  // namespace headrace::pg
