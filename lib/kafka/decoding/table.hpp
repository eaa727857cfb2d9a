#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/kafka/settings.hpp"
#include "headrace/kafka/table_cache.hpp"
#include "kafka/values/encoding.hpp"

#include "headrace/database.hpp"
#include "headrace/field_mapper.hpp"
#include "headrace/schema.hpp"

namespace headrace::kafka {

struct Column {
    /// Types that read the same spellings.
    enum class Family {
        other,
        text,
        integer,
        real,
        numeric,
        bytes,
        uuid,
        json,
        bits,
        date,
        time,
        timestamp,
        timestamptz,
        interval,
        geometry,
        point,
        hstore
    };

    std::string name{};
    Family family = Family::other;
    Kind kind = Kind::text;
    bool list = false;
    std::optional<int> precision{};
    Encoding encoding{};                  ///< Where the message does not say.
    std::optional<std::string> format{};  ///< How the sink is to read its text.
    bool encoding_is_set = false;         ///< By a setting, which overrules the message.
    std::string default_sql{};

    [[nodiscard]] bool is_number() const { return family >= Family::integer && family <= Family::numeric; }
    [[nodiscard]] bool is_dated() const {
        return family == Family::date || family == Family::timestamp || family == Family::timestamptz;
    }
};

/// A target, as one consumer's messages see it.
class Table : public TargetTable {
public:
    static constexpr std::size_t no_column = ~std::size_t{0};
    static constexpr std::size_t generated_column = no_column - 1;

    /// Throws BadMessage if the settings name a key that it does not have.
    Table(TableDefinition definition, std::string name, const Settings& settings);

    /// Those that take values and, for delimited rows, are not left out.
    [[nodiscard]] const std::vector<Column>& columns() const { return columns_; }
    [[nodiscard]] const std::vector<std::size_t>& key() const { return key_; }
    [[nodiscard]] const Schema& schema() const { return schema_; }
    [[nodiscard]] const Schema& key_schema() const { return key_schema_; }

    /// Where a field goes among columns(), or no_column or generated_column.
    [[nodiscard]] FieldMapper::Found match(std::string_view name) const;
    [[nodiscard]] std::size_t find(std::string_view name) const { return match(name).column; }

private:
    /// What a setting says about the column that is being added.
    template <class T>
    [[nodiscard]] std::optional<T> set_for_next(const std::vector<ForColumn<T>>& values) const;
    void add(const TableDefinition::Column& declared, const Settings& settings);
    void choose_key(const Settings& settings);

    std::vector<Column> columns_;
    std::vector<std::size_t> key_;
    Schema schema_;
    Schema key_schema_;
    FieldMapper mapper_;
    std::vector<std::size_t> places_;  ///< For each of the definition's columns, what find() gives.
};

/// How a column of one of the types in Encoding::sql_type would take values.
[[nodiscard]] Column column_of_type(std::string_view sql_type);
/// The columns that the setting key gives that table, which is named as schema.table.
[[nodiscard]] std::vector<std::string> key_setting_for(std::string_view table, const Settings& settings);

}  // namespace headrace::kafka
