#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/api.hpp"

namespace headrace {

/// Decides which column of a table a field goes to. The PostgreSQL sink goes by it, so a source that must know its
/// columns beforehand can ask it and will agree. Several threads may use it at once.
class HEADRACE_API FieldMapper {
public:
    struct Column {
        std::string name{};
        bool generated = false;
        bool serial = false;  ///< A sequence gives its default.
    };
    /// When two fields find one column, the closer one gets it. Two that are equally close are an error.
    enum class Closeness { similar, other_case, exact };
    struct Found {
        std::size_t column = 0;
        Closeness closeness = Closeness::exact;
    };

    FieldMapper() = default;
    explicit FieldMapper(std::vector<Column> columns);

    /// The column of that name or, failing that, the only one that differs in letter case, that the server has cut
    /// short, or whose words are joined in another way, as first_name is for firstName.
    [[nodiscard]] std::optional<Found> by_name(std::string_view field) const;
    /// The columns that fields without names go to, in order. Generated columns are always left out.
    [[nodiscard]] std::vector<std::size_t> by_position(const std::vector<std::string>& exclude_columns = {},
                                                       bool exclude_serial = false) const;

private:
    std::vector<Column> columns_;
    std::map<std::string, std::size_t, std::less<>> by_name_;
    std::multimap<std::string, std::size_t> by_key_;
    std::multimap<std::string, std::size_t> by_loose_key_;
};

}  // namespace headrace
