#include "headrace/field_mapper.hpp"

#include <utility>

#include "base/names.hpp"
#include "base/strings.hpp"

namespace headrace {

FieldMapper::FieldMapper(std::vector<Column> columns) : columns_(std::move(columns)) {
    for (std::size_t i = 0; i < columns_.size(); ++i) {
        by_name_.emplace(columns_[i].name, i);
        by_key_.emplace(name_key(columns_[i].name), i);
        by_loose_key_.emplace(loose_name_key(columns_[i].name), i);
    }
}

std::optional<FieldMapper::Found> FieldMapper::by_name(std::string_view field) const {
    if (const auto exact = by_name_.find(field); exact != by_name_.end()) return Found{exact->second};
    if (const std::string key = name_key(field); by_key_.contains(key)) {
        if (by_key_.count(key) > 1) return std::nullopt;
        return Found{by_key_.find(key)->second, Closeness::other_case};
    }
    std::optional<Found> clipped;
    for (std::size_t i = 0; i < columns_.size(); ++i) {
        const std::string& name = columns_[i].name;
        if (is_clipped_from(name, field) && (!clipped || name.size() > columns_[clipped->column].name.size()))
            clipped = {i, Closeness::similar};
    }
    const std::string key = loose_name_key(field);
    if (clipped || by_loose_key_.count(key) != 1) return clipped;
    return Found{by_loose_key_.find(key)->second, Closeness::similar};
}

std::vector<std::size_t> FieldMapper::by_position(const std::vector<std::string>& exclude_columns,
                                                  bool exclude_serial) const {
    std::vector<std::size_t> kept;
    for (std::size_t i = 0; i < columns_.size(); ++i) {
        if (!columns_[i].generated && !(exclude_serial && columns_[i].serial)) kept.push_back(i);
    }
    for (const std::string& name : exclude_columns) {
        if (const std::optional<Found> found = by_name(name)) std::erase(kept, found->column);
    }
    return kept;
}

}  // namespace headrace
