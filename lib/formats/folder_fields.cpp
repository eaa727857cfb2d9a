#include "formats/folder_fields.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <span>
#include <utility>

namespace headrace {
namespace {

Column repeated_folder_value(const std::string& key, const std::vector<HiveFolder>& folders, std::size_t rows) {
    ColumnBuilder one(Kind::text);
    const auto folder = std::ranges::find(folders, key, &HiveFolder::key);
    if (folder == folders.end()) {
        one.append_absent();
    } else {
        one.append(folder->value);
    }
    return one.finish().take(std::vector<std::uint32_t>(rows));
}

bool is_used_by_sink(const std::string& key, const SourceContext& context) {
    std::vector<Field> fields(1);
    fields[0].name = key;
    const Schema alone(std::move(fields), Match::by_name);
    return context.uses_fields && context.uses_fields(alone).at(0);
}

}  // namespace

FolderFields::FolderFields(const Inputs& inputs, const SourceContext& context) {
    std::vector<HiveFolder> folders;
    for (const std::shared_ptr<Input>& input : inputs)
        std::ranges::move(hive_folders(input->path()), std::back_inserter(folders));
    add(folders, context);
}

FolderFields FolderFields::with(const std::vector<HiveFolder>& folders, const SourceContext& context) const {
    FolderFields more = *this;
    more.add(folders, context);
    return more;
}

void FolderFields::add(const std::vector<HiveFolder>& folders, const SourceContext& context) {
    const std::size_t earlier = fields_.size();
    std::vector<ColumnBuilder> values;
    std::map<std::string, bool> is_wanted;
    for (const auto& [key, value] : folders) {
        auto [verdict, is_first] = is_wanted.try_emplace(key, true);
        if (is_first && !context.guess_kind && !context.expected.empty() && !context.expected.find(key))
            verdict->second = is_used_by_sink(key, context);
        if (!verdict->second) continue;
        const auto known = static_cast<std::size_t>(std::ranges::find(fields_, key, &Field::name) - fields_.begin());
        if (known == fields_.size()) {
            fields_.push_back({.name = key, .origin = Field::Origin::path});
            values.emplace_back(Kind::text);
        }
        if (known >= earlier) values[known - earlier].append(value);
    }
    for (std::size_t i = earlier; i < fields_.size() && context.guess_kind; ++i)
        fields_[i].looks_like = context.guess_kind(fields_[i], std::array{values[i - earlier].finish()});
}

Schema FolderFields::added_to(const Schema& stored) const {
    if (fields_.empty() || stored.empty()) return stored;
    std::vector<Field> fields = stored.fields();
    for (const Field& field : fields_) {
        if (!stored.find(field.name)) fields.push_back(field);
    }
    return Schema(std::move(fields), stored.match());
}

Batch FolderFields::added_to(const Batch& stored, const std::vector<HiveFolder>& folders) const {
    if (fields_.empty()) return stored;
    const Schema schema = added_to(stored.schema());
    std::vector<Column> columns = stored.columns();
    for (const Field& field : std::span(schema.fields()).subspan(columns.size()))
        columns.push_back(repeated_folder_value(field.name, folders, stored.size()));
    return stored.with_columns(schema, std::move(columns));
}

}  // namespace headrace
