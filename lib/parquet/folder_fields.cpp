#include "parquet/folder_fields.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace headrace {
namespace {

Kind kind_for_both(Kind a, Kind b) {
    const auto is_number = [](Kind kind) { return kind == Kind::int64 || kind == Kind::decimal; };
    if (a == b) return a;
    return is_number(a) && is_number(b) ? Kind::decimal : Kind::text;
}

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

FolderFields::FolderFields(const std::vector<InputFile>& files, const SourceContext& context) {
    for (const InputFile& file : files) {
        for (const auto& [key, value] : hive_folders(file.path())) {
            if (!context.guess_kind && !context.expected.empty() && !context.expected.find(key)) continue;
            const auto known = std::ranges::find(fields_, key, &Field::name);
            Field& field = known != fields_.end() ? *known : fields_.emplace_back(Field{.name = key});
            if (!value || !context.guess_kind) continue;
            const Kind kind = context.guess_kind(*value);
            field.looks_like = kind_for_both(field.looks_like.value_or(kind).kind, kind);
        }
    }
}

Schema FolderFields::added_to(const Schema& stored) const {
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
