#include "formats/rejects/reject_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "base/hash.hpp"
#include "base/strings.hpp"
#include "data/values/numbers.hpp"

namespace headrace {
namespace {

constexpr std::size_t window_bytes = std::size_t{32} << 20;
constexpr std::size_t group_bytes = std::size_t{1} << 20;
/// A line has the row with JSON's escapes, and perhaps once more in hexadecimal.
constexpr std::size_t most_growth = 8;

}  // namespace

RejectReader::RejectReader(const Input& input, std::size_t max_row_bytes, const SourceContext& context)
    : name_(input.name()),
      max_row_bytes_(max_row_bytes),
      path_(input.path()),
      repair_(context.repair ? context.repair : std::make_shared<RejectRepair>()),
      tables_(&repair_->tables()),
      commits_in_parts_(context.wants_checkpoints),
      log_(context.log),
      input_(std::make_unique<Lookahead>(input.open(0))) {
    // An editor may have saved the file in another encoding.
    const std::string declared = declared_encoding(*input_, context.stop);
    if (!is_utf8_encoding(declared)) input_ = std::make_unique<Lookahead>(as_utf8(std::move(input_), declared));
    if (declared == "UTF-8") input_->skip(3);
}

void RejectReader::refuse(std::string_view why, std::string remedy) const {
    throw Error(ErrorCode::input, fmt::format("{}: line {} {}", name_, line_, why), std::move(remedy));
}

/// With its line end, if it has one.
std::string_view RejectReader::peek_line(const std::stop_token& stop) {
    std::string_view ahead = input_->peek(1, {.stop = stop});
    while (ahead.find('\n') == std::string_view::npos && !input_->sees_end()) {
        if (ahead.size() > group_bytes + (most_growth * max_row_bytes_))
            refuse("is too long", "If its row is meant to be that long, raise `max_row_bytes`.");
        ahead = input_->peek(2 * ahead.size(), {.stop = stop});
    }
    const std::size_t end = ahead.find('\n');
    return end == std::string_view::npos ? ahead : ahead.substr(0, end + 1);
}

std::optional<RejectLine> RejectReader::read_line(const std::stop_token& stop) {
    std::string_view line;
    do {
        ++line_;
        line = peek_line(stop);
        if (line.empty()) return std::nullopt;
        input_->skip(line.size());
        bytes_ += line.size();
    } while (trim(line).empty());
    std::optional<RejectLine> parsed = parse_reject_line(line);
    if (!parsed)
        refuse("is not a rejected row", "Each line must be a whole JSON object with the key raw, as jq -c writes it.");
    return parsed;
}

Reject RejectReader::row_of(const RejectLine& line) const {
    Reject row = line.row;
    const bool has_origin = row.line > 0 && !row.input.empty();
    row.input = has_origin ? printable(row.input, 4000) : name_;
    if (!has_origin) row.line = line_;
    if (const std::string& hex = line.raw_hex; !hex.empty()) {
        std::string bytes(hex.size() / 2, '\0');
        if (hex.size() % 2 == 0 && parse_hex(hex, bytes.data())) row.raw = std::move(bytes);
        row.error = "the row had bytes that are not UTF-8";
        row.remedy = "Put the right characters into raw, and remove raw_hex.";
    }
    return row;
}

bool RejectReader::is_wanted(const RejectLine& line) {
    const RejectOrigin& origin = line.origin;
    if (!tables_->empty() && !origin.table.empty() && !tables_->contains(origin.table)) {
        ++rows_of_other_tables_[origin.table];
        return false;
    }
    ++own_rows_;
    if (reject_state::is_closed(origin.state)) {
        ++(origin.state == reject_state::expired ? expired_rows_ : applied_rows_);
        return false;
    }
    if (!has_same_options(origin)) return false;
    if (!origin.state.empty() && origin.state != reject_state::checked) check_is_missing(line);
    ++wanted_rows_;
    return true;
}

bool RejectReader::has_same_options(const RejectOrigin& origin) {
    if (tables_->empty()) return true;
    const std::vector<std::string>& given =
        (origin.table.empty() ? tables_->begin() : tables_->find(origin.table))->second.options;
    const auto has = [](const std::vector<std::string>& options, const std::string& option) {
        return std::ranges::find(options, option) != options.end();
    };
    const auto is_session_zone = [](const std::string& option) { return option.starts_with(session_zone_option); };
    // Whoever gives `timezone` has said which zone the rows are in.
    const bool names_zone = std::ranges::none_of(given, is_session_zone);
    for (const std::string& option : origin.options) {
        if (has(given, option) || (names_zone && is_session_zone(option))) continue;
        ++rows_by_lacking_option_[option];
        return false;
    }
    for (const std::string& option : given) {
        if (!option.starts_with(condition_option) || has(origin.options, option)) continue;
        if (origin.state != reject_state::missing) continue;
        refuse("is from a load without this `where`, and would count as loaded even if that left it out",
               "Load the file without `where`. If the rows that it leaves out are never wanted, you can instead change "
               "their state to \"checked\".");
    }
    return true;
}

void RejectReader::check_is_missing(const RejectLine& line) {
    const RejectOrigin& origin = line.origin;
    const auto doubt = [&](std::string_view why, std::string_view lines) {
        refuse(fmt::format("may not be wanted in the table any more: {}", why),
               fmt::format("Change the state of {} to \"checked\" if the table lacks the row and should have it, and "
                           "to \"expired\" if not.",
                           lines));
    };
    if (origin.state == reject_state::pending) {
        doubt("a load or a repair of it was killed or has not ended",
              origin.label.empty() ? "each line that is \"pending\""
                                   : "each line that is still \"pending\" once its label has been completed");
    }
    if (origin.state == reject_state::unknown)
        doubt("rows have been deleted or loaded since that may include it", "each line that is \"unknown\"");
    if (origin.state != reject_state::missing) doubt("its state is misspelt", "that line");
    const auto table = tables_->find(origin.table);
    if (table != tables_->end() && intact_.emplace(origin.table, origin.storage).second &&
        table->second.storage.was_reset_since(origin.storage)) {
        doubt("the table or a partition has been truncated, replaced, dropped or rewritten since",
              "each line whose run is " + printable(origin.run, 100));
    }
    // One file may have been given under two names.
    const std::uint64_t run = hash_bytes(origin.run);
    const std::uint64_t hash = hash_bytes(line.row.raw, hash_bytes(line.row.header, line.row.line));
    const auto is_of_another_run = [&](std::uint64_t key) { return runs_.try_emplace(key, run).first->second != run; };
    if (is_of_another_run(hash) || (!origin.version.empty() && is_of_another_run(line.version_hash()))) {
        doubt("another run has rejected the same row on the same line, so one input may have been loaded twice",
              "that line, and of any others that repeat a row,");
    }
}

void RejectReader::report_left_out() {
    const auto rows = [](std::uint64_t count) { return fmt::format("{} row{}", count, count == 1 ? "" : "s"); };
    for (const auto& [table, count] : std::exchange(rows_of_other_tables_, {})) {
        if (own_rows_ == 0) {
            throw Error(
                ErrorCode::input,
                fmt::format("{} has rows for {}, and none for {}", name_, printable(table, 300),
                            printable(tables_->begin()->first, 300)),
                "If they are meant for this table, as after a rename, put its name into the key table of those lines.");
        }
        if (log_)
            log_(LogLevel::warning, fmt::format("{}: left out {} for {}", name_, rows(count), printable(table, 300)));
    }
    for (const auto& [option, count] : std::exchange(rows_by_lacking_option_, {})) {
        const bool is_zone = option.starts_with(session_zone_option);
        const std::string what = is_zone
                                     ? fmt::format("{} from a session with the time zone {}", rows(count),
                                                   in_quotes(option.substr(session_zone_option.size())))
                                     : fmt::format("{} from a load with the option {}", rows(count), in_quotes(option));
        if (wanted_rows_ == 0 && is_zone) {
            throw Error(ErrorCode::input, fmt::format("{} has {}, and this session has another", name_, what),
                        "Set the environment variable PGTZ to that zone.");
        }
        if (wanted_rows_ == 0) {
            throw Error(ErrorCode::input, fmt::format("{} has {}, which this load lacks", name_, what),
                        "Give the option as it was. To load the rows without it, remove it from the key options of "
                        "their lines.");
        }
        if (log_) log_(LogLevel::warning, fmt::format("{}: left out {}", name_, what));
    }
    if (const std::uint64_t count = std::exchange(expired_rows_, 0); count > 0 && log_) {
        log_(LogLevel::warning, fmt::format("{}: left out {} whose state is expired", name_, rows(count)));
    }
    if (const std::uint64_t count = std::exchange(applied_rows_, 0); count > 0 && log_)
        log_(LogLevel::info, fmt::format("{}: left out {} loaded before", name_, rows(count)));
}

void RejectReader::read_window(const std::stop_token& stop) {
    std::map<std::pair<std::string, std::string>, std::size_t> ranks;
    for (bytes_ = 0; bytes_ < window_bytes || window_.empty();) {
        const std::optional<RejectLine> line = read_line(stop);
        if (!line) {
            report_left_out();
            break;
        }
        if (!is_wanted(*line)) continue;
        Entry entry{.row = row_of(*line), .run = line->origin.run, .line = line_};
        if (repair_->take(path_, *line, entry.row) && commits_in_parts_) {
            throw Error(ErrorCode::usage, "a reject file is loaded whole, and notes itself which rows have loaded",
                        "Load it without `label`, `commit_every`, `commit_interval` and `new_files`.");
        }
        entry.rank = ranks.try_emplace({entry.run, entry.row.input}, ranks.size()).first->second;
        window_.push_back(std::move(entry));
    }
    // Lines that do not say which run they are from may be from several, and stay as they are.
    std::ranges::stable_sort(window_, {}, [](const Entry& entry) {
        return std::tuple(std::string_view(entry.run), entry.rank, entry.run.empty() ? entry.line : entry.row.line);
    });
}

std::optional<RejectGroup> RejectReader::next(const std::stop_token& stop) {
    if (window_.empty()) read_window(stop);
    if (window_.empty()) return std::nullopt;
    RejectGroup group{.first_line = window_.front().line};
    const auto belongs = [&](const Reject& row) {
        const Reject& first = group.rows.empty() ? row : group.rows.front();
        return row.input == first.input && row.header == first.header && row.reading == first.reading &&
               row.error == first.error;
    };
    for (std::size_t bytes = 0; bytes < group_bytes && !window_.empty() && belongs(window_.front().row);) {
        bytes += group.rows.emplace_back(std::move(window_.front().row)).raw.size() + 1;
        window_.pop_front();
    }
    return group;
}

}  // namespace headrace
