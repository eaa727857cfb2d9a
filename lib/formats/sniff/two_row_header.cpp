#include "formats/sniff/two_row_header.hpp"

#include <algorithm>
#include <set>

#include "base/strings.hpp"
#include "formats/sniff/first_row_evidence.hpp"

namespace headrace {

std::optional<std::vector<std::string>> two_row_names(const Sample& sample, std::size_t upper) {
    if (upper + 2 >= sample.records.size()) return std::nullopt;
    const SampleRecord& groups = sample.records[upper];
    const SampleRecord& parts = sample.records[upper + 1];
    if (parts.after_gap || groups.fields.size() != parts.fields.size() || groups.filled() < 2 ||
        groups.filled() == groups.fields.size() || groups.raw.starts_with('#') || trim(groups.fields[0]).ends_with(':'))
        return std::nullopt;

    std::vector<std::string> names;
    std::set<std::string_view> seen;
    std::string_view group;
    bool needs_groups = false;
    bool needs_parts = false;
    for (std::size_t i = 0; i < parts.fields.size(); ++i) {
        const std::string_view above = trim(groups.fields[i]);
        const std::string_view part = trim(parts.fields[i]);
        if (!above.empty()) group = above;
        needs_groups |= part.empty() ? !above.empty() : !seen.insert(part).second;
        needs_parts |= above.empty() && !part.empty();
        names.push_back(part.empty() || group.empty() ? std::string(part.empty() ? above : part)
                                                      : std::string(group).append(" ").append(part));
    }
    if (!needs_groups || !needs_parts) return std::nullopt;
    const FirstRowEvidence lower = weigh_first_row(sample, upper + 1);
    const bool are_names =
        lower.values == 0 && lower.names_over_values > 1 && weigh_first_row(sample, upper).values == 0;
    return are_names ? std::optional(std::move(names)) : std::nullopt;
}

}  // namespace headrace
