#include "formats/folder_fields.hpp"

#include <algorithm>
#include <array>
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

}  // namespace

FolderFields::FolderFields(const Inputs& inputs, const SourceContext& context) {
    std::vector<ColumnBuilder> values;
    for (const std::shared_ptr<Input>& input : inputs) {
        for (const auto& [key, value] : hive_folders(input->path())) {
            if (!context.guess_kind && !context.expected.empty() && !context.expected.find(key)) continue;
            const auto known =
                static_cast<std::size_t>(std::ranges::find(fields_, key, &Field::name) - fields_.begin());
            if (known == fields_.size()) {
                fields_.push_back({.name = key});
                values.emplace_back(Kind::text);
            }
            values[known].append(value);
        }
    }
    for (std::size_t i = 0; i < fields_.size() && context.guess_kind; ++i)
        fields_[i].looks_like = context.guess_kind(fields_[i], std::array{values[i].finish()});
}

Schema FolderFields::added_to(const Schema& stored) const {
    // Fields without names go to columns by their places, and an empty input has no fields at all.
    if (fields_.empty() || stored.empty() || stored.match() == Match::by_position) return stored;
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
