#include "formats/sniff/sniff_header.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/names.hpp"
#include "base/strings.hpp"
#include "formats/csv/other_lines.hpp"
#include "formats/sniff/two_row_header.hpp"

namespace headrace {
namespace {

constexpr std::size_t most_title_rows = 100;
constexpr std::size_t longest_field_name = 1000;

using Verdict = FirstRowEvidence::Verdict;

/// Decides where a sample's rows begin, and whether a header stands above them.
class HeaderSniffer {
public:
    HeaderSniffer(const Head& head, const Sample& sample)
        : head_(&head),
          options_(head.options),
          columns_(&head.context->expected),
          sample_(&sample),
          records_(sample.records),
          names_(head),
          width_(width_of_rows(sample)) {}

    [[nodiscard]] Top run() const {
        const std::size_t start = after_comments();
        if (options_->header == false) return {.first_row = start};
        if (const std::optional<std::size_t> header = names_.clear_header(*sample_)) {
            const std::optional<Top> joined = with_two_rows(*header);
            return joined ? *joined : below_named_header(*header);
        }
        if (is_commented_header(start)) return with_header(start - 1);
        if (start == records_.size()) return {.first_row = start};

        const std::size_t candidate = options_->skip_lines ? start : after_titles(start);
        if (const std::optional<Top> joined = with_two_rows(candidate)) return *joined;
        const Verdict verdict = weigh_first_row(*sample_, candidate).verdict();
        const bool titles_are_certain = are_certain_titles(start, candidate, verdict);
        if (options_->header) {
            const bool has_titles = titles_are_certain && verdict != Verdict::row;
            return with_header(has_titles ? candidate : start);
        }
        if (!columns_->empty()) return by_columns(start, candidate, verdict);
        if (!titles_are_certain) refuse_title(start, candidate);
        if (verdict == Verdict::doubtful) refuse_header(candidate);
        return verdict == Verdict::row ? Top{.first_row = candidate} : with_header(candidate);
    }

private:
    [[nodiscard]] Top with_header(std::size_t header) const {
        return {.header = header, .first_row = header + 1, .names = records_[header].fields};
    }

    /// A header of two rows, one of which is `record`. For a table that exists, it must name more columns than that.
    [[nodiscard]] std::optional<Top> with_two_rows(std::size_t record) const {
        for (std::size_t upper = std::max<std::size_t>(record, 1) - 1; upper <= record && !options_->skip_lines;
             ++upper) {
            std::optional<std::vector<std::string>> names = two_row_names(*sample_, upper);
            if (!names || (!columns_->empty() &&
                           names_.matches({.fields = *names, .raw = {}}) <=
                               std::max(names_.matches(records_[upper]), names_.matches(records_[upper + 1]))))
                continue;
            return Top{.header = upper + 1, .first_row = upper + 2, .names = std::move(*names)};
        }
        return std::nullopt;
    }

    /// The commonest number of fields, which a long block of comments must not decide.
    static std::size_t width_of_rows(const Sample& sample) {
        const auto is_comment = [](const SampleRecord& record) { return is_plain_comment(record.raw); };
        const auto first = std::ranges::find_if_not(sample.records, is_comment);
        return sample.usual_width(
            first == sample.records.end() ? 0 : static_cast<std::size_t>(first - sample.records.begin()));
    }

    [[nodiscard]] std::uint64_t line_of(std::size_t record) const {
        return head_->line_at(records_[record].raw.data());
    }

    /// The first record that is neither a comment nor a rule.
    [[nodiscard]] std::size_t after_comments() const {
        if (options_->skip_lines || options_->keep_lines) return 0;
        const auto has_hash = [](const SampleRecord& record) { return record.raw.starts_with('#'); };
        // Colours, tags and ticket numbers start with # too, but then they do so all through the file.
        const auto below = std::ranges::find_if_not(records_, has_hash);
        const auto is_hash_row = [&](const SampleRecord& record) {
            return has_hash(record) && !is_plain_comment(record.raw) && record.fields.size() == width_;
        };
        const bool rows_have_hash = below == records_.end() || std::any_of(below, records_.end(), is_hash_row);
        std::size_t first = 0;
        for (; first < records_.size(); ++first) {
            const SampleRecord& record = records_[first];
            const bool is_comment = !options_->comment && has_hash(record) &&
                                    (is_hash_row(record) ? !rows_have_hash && is_hash_comment(first)
                                                         : below != records_.end() || record.fields.size() != width_);
            if (!is_comment && !is_rule(record.raw, sample_->dialect.delimiter)) break;
        }
        return first;
    }

    /// A line such as #a,b is a header or a row, unless a header stands below it.
    [[nodiscard]] bool is_hash_comment(std::size_t record) const {
        for (std::size_t next = record + 1; next < records_.size(); ++next) {
            if (!records_[next].raw.starts_with('#'))
                return weigh_first_row(*sample_, next).verdict() == Verdict::header;
        }
        return false;
    }

    /// Whether the last comment names the fields, as in "# x,y", with rows right below it.
    [[nodiscard]] bool is_commented_header(std::size_t start) const {
        if (start == 0 || start == records_.size() || !records_[start - 1].raw.starts_with('#')) return false;
        const SampleRecord& comment = records_[start - 1];
        const bool is_sentence = comment.fields[0].find(':') != std::string::npos ||
                                 words_of_name(comment.fields[0]).size() > 3 || width_ == 1;
        return columns_->empty() && comment.fields.size() == width_ && comment.filled() == width_ && !is_sentence &&
               weigh_first_row(*sample_, start - 1).verdict() == Verdict::header &&
               weigh_first_row(*sample_, start).verdict() != Verdict::header;
    }

    /// Whether a record above a header could be one of its rows, and so must not be taken for a title.
    [[nodiscard]] bool looks_like_row(const SampleRecord& record, const SampleRecord& header) const {
        if (record.fields.size() != header.fields.size() || is_plain_comment(record.raw) ||
            is_rule(record.raw, sample_->dialect.delimiter) || trim(record.fields[0]).ends_with(':'))
            return false;
        std::size_t fitting = 0;
        std::size_t misfits = 0;
        for (std::size_t i = 0; i < record.fields.size(); ++i) {
            const Field* column = names_.find(header.fields[i]);
            if (column == nullptr || column->type == Type(Kind::text) || record.fields[i].empty()) continue;
            ++(names_.fits(*column, record.fields[i]) ? fitting : misfits);
        }
        const bool is_mostly_filled = 2 * record.filled() > header.filled();
        if (fitting + misfits == 0) return is_mostly_filled;
        return fitting >= misfits && (misfits == 0 || record.filled() == header.filled()) &&
               (is_value(record.fields[0]) || is_mostly_filled);
    }

    [[nodiscard]] Top below_named_header(std::size_t header) const {
        for (std::size_t i = 0; i < header; ++i) {
            if (!looks_like_row(records_[i], records_[header])) continue;
            if (options_->header) return with_header(i);
            throw Error(
                ErrorCode::input,
                fmt::format("{}: line {} looks like a header, but line {} above it like a row", head_->name,
                            line_of(header), line_of(i)),
                fmt::format("If the lines above the header are not data, use `skip_lines` \"{}\". Otherwise say "
                            "how the file starts with `header` or `no_header`.",
                            line_of(header) - 1));
        }
        return with_header(header);
    }

    /// Whether a record has a value where the rows below it have values too.
    [[nodiscard]] bool has_values_of_rows(std::size_t record) const {
        const SampleRecord& each = records_[record];
        if (trim(each.fields[0]).ends_with(':')) return false;
        if (each.fields.size() < width_) return each.fields.size() > 1 && is_value(each.fields[0]);
        return weigh_first_row(*sample_, record).values > 0;
    }

    /// The first record that is about as full as the rows are, unless an earlier one has their values.
    [[nodiscard]] std::size_t first_full(std::size_t start) const {
        std::vector<std::size_t> fills;
        for (const SampleRecord& record : records_.subspan(start)) {
            if (record.fields.size() == width_) fills.push_back(record.filled());
        }
        if (fills.empty()) return start;
        std::ranges::sort(fills);
        const std::size_t usual = fills[(fills.size() - 1) / 2];
        for (std::size_t i = start; i < std::min(records_.size(), start + most_title_rows); ++i) {
            const SampleRecord& record = records_[i];
            // The header of a data frame leaves its index unnamed, and a row may have one separator too many.
            const bool lacks_row_name =
                record.raw.starts_with('"') && record.filled() > 1 && record.filled() + 1 == width_;
            const std::size_t filled = record.filled() + (trim(record.fields[0]).empty() || lacks_row_name ? 1 : 0);
            const bool is_wide = record.fields.size() + 1 >= width_ && 2 * record.fields.size() > width_;
            const bool is_lone = record.filled() == 1 && filled == 1 && width_ > 1 && usual > 1;
            if (is_wide && 4 * filled >= 3 * usual && !is_lone) return i;
            if (has_values_of_rows(i)) return i;
        }
        return start;
    }

    /// The record that is the header or the first row.
    [[nodiscard]] std::size_t after_titles(std::size_t start) const {
        const std::size_t full = first_full(start);
        const auto is_label = [&](const SampleRecord& record) {
            return trim(record.fields[0]).ends_with(':') || record.filled() == 1 || record.fields.size() > width_;
        };
        if (!is_label(records_[full]) &&
            2 * weigh_first_row(*sample_, full).names_over_values > records_[full].filled())
            return full;
        // Lines such as "Account:,1234" are as full as the rows of a narrow table. A header below them ends them.
        constexpr std::size_t longest_preamble = 30;
        bool only_labels = true;
        for (std::size_t i = full + 1; i + 1 < records_.size() && i <= full + longest_preamble; ++i) {
            const SampleRecord& record = records_[i];
            only_labels = only_labels && is_label(records_[i - 1]);
            if ((!only_labels && !record.after_gap) || record.fields.size() != width_ ||
                record.raw == records_[full].raw ||
                record.filled() <
                    std::clamp<std::size_t>(records_[i - 1].filled(), 2, std::max<std::size_t>(width_, 2)))
                continue;
            const FirstRowEvidence evidence = weigh_first_row(*sample_, i);
            // A line with too many fields may be a header that has a comma in a name, so usual names do not outweigh
            // it.
            const bool is_set_apart = only_labels && records_[full].fields.size() <= width_;
            const bool has_names = is_set_apart || 2 * evidence.names_over_values > (only_labels ? record.filled() : 0);
            if (evidence.verdict() == Verdict::header && has_names && (only_labels || !has_rows_between(full, i)))
                return i;
        }
        return full;
    }

    /// Whether one of some records has values, and has them just where the rows below `header` do.
    [[nodiscard]] bool has_rows_between(std::size_t first, std::size_t header) const {
        const SampleRecord& row = records_[header + 1];
        const auto is_alike = [&](const SampleRecord& record) {
            return std::ranges::equal(record.fields, row.fields, {}, is_value, is_value);
        };
        return std::ranges::any_of(records_.subspan(first, header - first), is_alike) ||
               (header > first + 1 && weigh_first_row(*sample_, first).verdict() == Verdict::header &&
                records_[first].filled() >= records_[header].filled());
    }

    /// Whether the records from `start` to before `end` can only be titles, and neither a header nor rows.
    [[nodiscard]] bool are_certain_titles(std::size_t start, std::size_t end, Verdict below) const {
        if (start == end) return true;
        const SampleRecord& last = records_[end - 1];
        if (records_[end].after_gap && below != Verdict::doubtful) return true;
        // Under a wrong delimiter, the header of one column looks like a title over two.
        if (width_ == 2 && end == 1 && last.fields.size() == 1 && !options_->delimiter) return below == Verdict::header;
        if (below == Verdict::header) return true;
        const bool is_phrase = last.filled() == 1 && trim(last.fields[0]).find(' ') != std::string_view::npos;
        return below == Verdict::row ? last.fields.size() == 1 && is_phrase : is_phrase || last.fields.size() == 1;
    }

    [[noreturn]] void refuse_title(std::size_t start, std::size_t candidate) const {
        if (records_[start].fields.size() == 1 && candidate == start + 1 && !options_->delimiter) {
            throw Error(
                ErrorCode::input,
                fmt::format("{}: line {} could be a title, or the header of one column", head_->name, line_of(start)),
                fmt::format("If it is a title, use `skip_lines` \"{}\". If there is one column, give a "
                            "`delimiter` that the file does not have.",
                            line_of(candidate) - 1));
        }
        throw Error(ErrorCode::input,
                    fmt::format("{}: line {} could be a title, a header or a row", head_->name, line_of(candidate - 1)),
                    fmt::format("If it is a title, use `skip_lines` \"{}\". Otherwise say which it is with `header` or "
                                "`no_header`.",
                                line_of(candidate) - 1));
    }

    [[noreturn]] void refuse_header(std::size_t record) const {
        throw Error(ErrorCode::input,
                    fmt::format("{}: line {} could be a header or a row", head_->name, line_of(record)),
                    "Say which with `header` or `no_header`.");
    }

    /// For a table that exists, and a record that is not mostly its names.
    [[nodiscard]] Top by_columns(std::size_t start, std::size_t candidate, Verdict verdict) const {
        const SampleRecord& record = records_[candidate];
        const std::size_t count = names_.matches(record);
        const bool words = std::ranges::none_of(record.fields, is_value);
        const bool misfits = names_.misfits(record) > 0;
        const auto resembles = [](const std::string& name, const Field& column) {
            return one_name_contains_other(name, column.name);
        };
        if (count > 0 && misfits) return with_header(candidate);
        if (count > 0 && (2 * count == names_.possible(record) || (words && record.fields.size() != columns_->size())))
            refuse_header(candidate);
        const FirstRowEvidence evidence = weigh_first_row(*sample_, candidate);
        const bool is_unlike_rows = words && (misfits || evidence.names_over_values > 0);
        if (words && std::ranges::equal(record.fields, columns_->fields(), resembles) && (is_unlike_rows || width_ > 1))
            return with_header(candidate);

        const auto is_like_a_column = [&](const std::string& name) {
            return std::ranges::any_of(columns_->fields(), [&](const Field& column) {
                return name.size() > 2 && name_likeness(name, column.name) >= 0.8;
            });
        };
        const auto alike = static_cast<std::size_t>(std::ranges::count_if(record.fields, is_like_a_column));
        const bool has_usual_names = verdict == Verdict::header && 2 * evidence.usual_names >= record.filled();
        if (is_unlike_rows || has_usual_names || (words && 2 * alike > record.filled()) ||
            (evidence.years > 1 && verdict == Verdict::header)) {
            if (count > 0) return with_header(candidate);
            refuse_unmatched_header(candidate);
        }

        // Above rows, only a line that is set apart from them, or that the table could not hold, is a title.
        const auto is_title = [&](const SampleRecord& above) {
            return above.filled() == 1 && !is_value(above.fields[0]) && (record.after_gap || names_.misfits(above) > 0);
        };
        Top top{.first_row =
                    std::ranges::all_of(records_.subspan(start, candidate - start), is_title) ? candidate : start};
        if (count > 0) {
            top.warning = fmt::format(
                "{}: line {} has a column's name in it, but is read as data; if it is a header, use `header`",
                head_->name, line_of(candidate));
        }
        return top;
    }

    [[noreturn]] void refuse_unmatched_header(std::size_t header) const {
        const SampleRecord& record = records_[header];
        std::string renames;
        std::vector<Field> columns = columns_->fields();
        for (const std::string& name :
             std::span(record.fields).first(std::min({record.fields.size(), columns.size(), std::size_t{20}}))) {
            const auto likeness = [&](const Field& column) { return name_likeness(name, column.name); };
            auto likely = std::ranges::max_element(columns, {}, likeness);
            if (likeness(*likely) < 0.6) likely = columns.begin();
            const std::string field = trim(name).empty() ? fmt::format("unnamed_{}", &name - record.fields.data() + 1)
                                                         : printable(trim(name), 100);
            renames += fmt::format(" `rename` \"{}={}\"", field, printable(likely->name, 100));
            columns.erase(likely);
        }
        throw Error(
            ErrorCode::input,
            fmt::format("{}: line {} looks like a header, but none of its names ({}) is a column's", head_->name,
                        line_of(header), printable(fmt::format("{}", fmt::join(record.fields, ", ")), 300)),
            fmt::format("If its fields are in the table's order, use `header`; if it is a row, `no_header`. "
                        "Otherwise name each field's column, as with{}.",
                        renames));
    }

    const Head* head_;
    const FileOptions* options_;
    const Schema* columns_;
    const Sample* sample_;
    std::span<const SampleRecord> records_;
    ColumnNames names_;
    std::size_t width_;
};

}  // namespace

ColumnNames::ColumnNames(const Head& head) : options_(head.options), columns_(&head.context->expected) {
    for (const Field& column : columns_->fields()) by_key_.emplace(loose_name_key(column.name), &column);
}

const Field* ColumnNames::find(std::string_view name) const {
    if (by_key_.empty() || name.empty() || name.size() > longest_field_name) return nullptr;
    if (const auto found = by_key_.find(loose_name_key(name)); found != by_key_.end()) return found->second;
    const auto is_cut_from_it = [&](const Field& column) { return is_clipped_from(column.name, name); };
    const auto clipped = name.size() > longest_column_name ? std::ranges::find_if(columns_->fields(), is_cut_from_it)
                                                           : columns_->fields().end();
    return clipped != columns_->fields().end() ? &*clipped : nullptr;
}

std::size_t ColumnNames::matches(const SampleRecord& record) const {
    std::set<const Field*> matched;
    for (const std::string& field : record.fields) matched.insert(find(field));
    return matched.size() - matched.count(nullptr);
}

std::size_t ColumnNames::possible(const SampleRecord& record) const {
    return std::min(record.filled(), columns_->size());
}

std::optional<std::size_t> ColumnNames::clear_header(const Sample& sample) const {
    if (options_->header == false || columns_->empty()) return std::nullopt;
    std::optional<std::size_t> best;
    std::size_t most = 0;
    for (std::size_t i = 0; i < std::min(sample.records.size(), options_->skip_lines ? 1 : most_title_rows); ++i) {
        const SampleRecord& record = sample.records[i];
        const std::size_t count = matches(record);
        // One name alone, among rows with more in them, is a title or a value.
        const bool is_lone = count == 1 && record.filled() == 1 && !trim(record.fields[0]).empty() &&
                             columns_->size() > 1 && sample.usual_width() > 1;
        // A comment may list the columns above the header itself.
        const bool takes_over = best && count == most && is_plain_comment(sample.records[*best].raw) && i == *best + 1;
        if ((count > most || takes_over) && 2 * count > possible(record) && !is_lone)
            std::tie(best, most) = std::pair(i, count);
        if (most == columns_->size() && !record.raw.starts_with('#')) break;
    }
    return best;
}

bool ColumnNames::fits(const Field& column, const std::string& text) const {
    const std::vector<std::string>& nulls = options_->null_as.words;
    return could_be(column.type, text) || std::ranges::find(nulls, text) != nulls.end();
}

std::size_t ColumnNames::misfits(const SampleRecord& record) const {
    std::size_t count = 0;
    for (std::size_t i = 0; i < std::min(record.fields.size(), columns_->size()); ++i)
        count += fits((*columns_)[i], record.fields[i]) ? 0U : 1U;
    return count;
}

Top sniff_header(const Head& head, const Sample& sample) {
    return HeaderSniffer(head, sample).run();
}

}  // namespace headrace
