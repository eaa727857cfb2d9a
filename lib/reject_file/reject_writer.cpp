#include "reject_file/reject_writer.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <set>
#include <system_error>
#include <utility>

#include "base/hash.hpp"

namespace headrace {
namespace {

std::string version_of(const std::string& input) {
    struct stat file{};
    if (stat(input.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return {};
    std::error_code no_file;
    const auto written = std::filesystem::last_write_time(input, no_file).time_since_epoch().count();
    // Tools that unpack or copy a file set the time of its last write, but cannot set that of its last change.
    return fmt::format("{:016x}",
                       hash_bytes(fmt::format("{} {} {} {}", written, file.st_ctime, file.st_ino, file.st_size)));
}

}  // namespace

RejectWriter::RejectWriter(std::filesystem::path path, RejectFileOptions options)
    : file_(std::move(path)), options_(std::move(options)), origin_{.label = options_.label, .run = new_run_name()} {
    if (file_.can_change()) origin_.state = reject_state::pending;
}

RejectWriter::RejectWriter(const RejectFile& file, const std::string& label)
    : RejectWriter(file.writer_->file_.path(), {.label = label, .reword = file.writer_->options_.reword}) {}

void RejectWriter::set_target(std::shared_ptr<const RejectTarget> target) {
    target_ = std::move(target);
    origin_.table = target_->table;
    origin_.options = target_->options;
    if (!file_.can_change()) return;
    before_ = target_->look();
    origin_.storage = before_.stamp();
    // The rows may have been moved on from a staging table, or be about to be loaded afresh.
    if (before_.is_empty && !before_.has_uncommitted_changes) mark_earlier_rows(reject_state::unknown, {});
}

void RejectWriter::read_earlier_rows() {
    // Under any other load, a row that is missing and comes again may be one more row that the table lacks.
    const bool repeats = (target_ && target_->is_idempotent) || !origin_.label.empty();
    file_.read([&](std::span<char> text, const RejectPlace& place) {
        const std::optional<LineStatus> status = LineStatus::of(text);
        if (status && status->state() == reject_state::applied) return;
        const std::optional<RejectLine> line = parse_reject_line({text.data(), text.size()});
        if (!line) return;
        const RejectOrigin& origin = line->origin;
        const KnownLine known{place, hash_bytes(origin.run), origin.state == reject_state::expired};
        if (!status) {
            if (!origin.label.empty()) earlier_without_state_.insert(line->labelled_hash());
            return;
        }
        if (repeats || known.has_expired || origin.state == reject_state::pending) earlier_[line->hash()] = known;
        if (!origin.version.empty() && (repeats || !reject_state::awaits_loading(origin.state)))
            earlier_[line->version_hash()] = known;
    });
}

/// Finds an earlier run's line for this row. One that still counts is left as it is until this run commits.
std::optional<RejectWriter::KnownLine> RejectWriter::take_over(const RejectLine& row) {
    auto earlier = earlier_.find(row.version_hash());
    if (earlier == earlier_.end()) earlier = earlier_.find(row.hash());
    if (earlier == earlier_.end() || !taken_over_.insert(earlier->second.place.start).second) return std::nullopt;
    const KnownLine& known = earlier->second;
    if (!known.has_expired) return known;
    const bool is_taken = file_.edit({&known.place, 1}, [&](LineStatus& line, std::size_t) {
        const std::optional<RejectLine> found = parse_reject_line(line.text());
        if (!found || line.state() != reject_state::expired) return false;
        if (found->hash() != earlier->first && found->version_hash() != earlier->first) return false;
        line.set_run(origin_.run);
        line.set_state(reject_state::pending);
        return true;
    });
    return is_taken ? std::optional(KnownLine{known.place, hash_bytes(origin_.run)}) : std::nullopt;
}

void RejectWriter::write(const Reject& reject) {
    if (!std::exchange(has_rows_, true)) read_earlier_rows();
    if (reject.input != input_) {
        input_ = reject.input;
        origin_.version = version_of(input_);
    }
    std::string line = options_.reword ? reject_line(options_.reword(reject), origin_) : reject_line(reject, origin_);
    if (!file_.can_change()) return void(file_.append(std::move(line)));
    const bool may_repeat = !earlier_.empty() || !earlier_without_state_.empty();
    const std::optional<RejectLine> row = may_repeat ? parse_reject_line(line) : std::nullopt;
    const std::optional<KnownLine> earlier = row ? take_over(*row) : std::nullopt;
    if (row && !earlier && earlier_without_state_.contains(row->labelled_hash())) return;
    const RejectPlace copy{.start = copies_.size(), .size = line.size()};
    copies_.append(line);
    unsettled_.push_back(
        {.mark = reject_mark(reject.input, reject.line),
         .line = earlier ? *earlier : KnownLine{file_.append(std::move(line)), hash_bytes(origin_.run)},
         .copy = copy});
}

/// Someone has edited, moved or removed the file. Lines that the one now at its path lacks are added to it.
void RejectWriter::find_own_lines() {
    const bool has_moved = file_.has_moved();
    RejectLinesFile before = std::exchange(file_, RejectLinesFile(file_.path()));
    const std::uint64_t own_run = hash_bytes(origin_.run);
    std::set<std::uint64_t> runs{own_run};
    for (const Unsettled& row : unsettled_) runs.insert(row.line.run);
    std::multimap<std::pair<std::uint64_t, std::uint64_t>, KnownLine> found;
    file_.read([&](std::span<char> text, const RejectPlace& place) {
        const std::optional<LineStatus> status = LineStatus::of(text);
        const std::uint64_t run = status ? hash_bytes(status->run()) : 0;
        if (const auto line = status && runs.contains(run) ? parse_reject_line(status->text()) : std::nullopt)
            found.emplace(std::pair(run, reject_mark(line->row.input, line->row.line)), KnownLine{place, run});
    });
    std::vector<KnownLine> left_behind;
    for (Unsettled& row : unsettled_) {
        auto own = found.extract({row.line.run, row.mark});
        if (!own) own = found.extract({own_run, row.mark});
        if (!own && has_moved) left_behind.push_back(row.line);
        row.line = own ? own.mapped() : KnownLine{file_.append(copies_.read(row.copy.start, row.copy.size)), own_run};
    }
    if (!file_.can_change()) unsettled_.clear();
    (void)set_state(before, left_behind, reject_state::expired);
}

bool RejectWriter::set_state(RejectLinesFile& file, std::span<const KnownLine> lines, std::string_view state) const {
    std::vector<RejectPlace> places;
    for (const KnownLine& line : lines) places.push_back(line.place);
    return file.edit(places, [&](LineStatus& line, std::size_t index) {
        const bool is_own = line.run() == origin_.run;
        if (!is_own && hash_bytes(line.run()) != lines[index].run) return false;
        if (state == reject_state::missing && line.state() != reject_state::applied) {
            line.set_run(origin_.run);
            line.set_storage(origin_.storage);
            line.set_state(state);
        } else if (is_own && line.state() == reject_state::pending) {
            line.set_state(state);
        }
        return true;
    });
}

void RejectWriter::settle_if(const std::function<bool(const Unsettled&)>& is_meant, std::string_view state) {
    const auto set = [&] {
        std::vector<KnownLine> lines;
        for (const Unsettled& row : unsettled_) {
            if (is_meant(row)) lines.push_back(row.line);
        }
        return set_state(file_, lines, state);
    };
    if (file_.has_moved() || !set()) {
        find_own_lines();
        (void)set();
    }
    std::erase_if(unsettled_, is_meant);
    if (unsettled_.empty()) copies_ = {};
}

void RejectWriter::settle(std::span<const std::uint64_t> marks, Outcome outcome) {
    may_have_committed_ = true;
    has_committed_ |= outcome == Outcome::committed;
    if (marks.empty()) return;
    std::vector<std::uint64_t> sorted(marks.begin(), marks.end());
    std::ranges::sort(sorted);
    settle_if([&](const Unsettled& row) { return std::ranges::binary_search(sorted, row.mark); },
              outcome == Outcome::committed ? reject_state::missing : reject_state::pending);
}

void RejectWriter::settle_all() {
    settle_if([](const Unsettled&) { return true; }, reject_state::missing);
}

/// Goes through the rows of other runs that are still open, and are for this table or one that overlaps with it.
void RejectWriter::edit_earlier_rows(const std::function<void(LineStatus&, const RejectLine&, bool)>& edit) {
    std::map<std::string_view, bool> is_in_table{{origin_.table, true}};
    for (const std::string& table : before_.partitions) is_in_table.emplace(table, true);
    for (const std::string& table : before_.overlapping) is_in_table.emplace(table, false);
    if (file_.has_moved()) find_own_lines();
    bool has_changed = false;
    file_.edit_all([&](LineStatus& line) {
        if (line.run() == origin_.run || reject_state::is_closed(line.state())) return;
        const std::optional<RejectLine> row = parse_reject_line(line.text());
        if (!row) return;
        if (const auto table = is_in_table.find(row->origin.table); table != is_in_table.end())
            edit(line, *row, table->second);
        has_changed |= line.has_changed();
    });
    if (has_changed) file_.flush();
}

void RejectWriter::before_commit() {
    if (!target_ || !file_.can_change()) return;
    if (target_->deletes == RejectTarget::Deletes::none && !before_.has_uncommitted_changes) return;
    edit_earlier_rows([&](LineStatus& line, const RejectLine& row, bool) {
        if (!reject_state::awaits_loading(line.state())) return;
        states_before_commit_[row.run_hash()] =
            line.state() == reject_state::checked ? reject_state::checked : reject_state::missing;
        line.set_state(reject_state::unknown);
    });
}

/// An empty state stands for the one that a row had before the commit.
void RejectWriter::mark_earlier_rows(std::string_view own_state, std::string_view overlapping_state) {
    if (own_state.empty() && states_before_commit_.empty()) return;
    edit_earlier_rows([&](LineStatus& line, const RejectLine& row, bool is_in_table) {
        const std::string_view state = is_in_table ? own_state : overlapping_state;
        const auto before = states_before_commit_.find(row.run_hash());
        const bool was_there = before != states_before_commit_.end();
        // A run that began after this one counts as earlier only if it has committed first.
        if (line.run() > origin_.run && !was_there) return;
        if (state.empty()) {
            if (was_there && line.state() == reject_state::unknown) line.set_state(before->second);
        } else if (state == reject_state::expired || reject_state::awaits_loading(line.state())) {
            line.set_state(state);
        }
    });
}

/// A repaired row may belong to any part of the table, so a load that replaces a part leaves all of them in doubt.
void RejectWriter::mark_deleted_rows(bool has_succeeded) {
    using enum RejectTarget::Deletes;
    const bool replaces_some = before_.has_uncommitted_changes || target_->deletes != none;
    const bool replaces_all = (target_->deletes == all && has_succeeded && !before_.hides_rows) ||
                              (before_.has_uncommitted_changes && before_.is_empty);
    const std::string_view doubt = replaces_some ? reject_state::unknown : "";
    mark_earlier_rows(replaces_all ? reject_state::expired : doubt, doubt);
}

/// The load itself may have made the table, or swapped it.
void RejectWriter::stamp_own_rows() {
    const std::string stamp = target_->look().stamp();
    if (stamp == origin_.storage) return;
    if (file_.has_moved()) find_own_lines();
    file_.edit_all([&](LineStatus& line) {
        if (line.run() == origin_.run) line.set_storage(stamp);
    });
}

void RejectWriter::finish(bool has_succeeded) {
    if (!unsettled_.empty()) settle_if([](const Unsettled&) { return true; }, reject_state::expired);
    if (has_rows_) file_.flush();
    if (!target_ || !file_.can_change()) return;
    if (!may_have_committed_) mark_earlier_rows({}, {});
    if (!has_committed_) return;
    mark_deleted_rows(has_succeeded);
    if (has_rows_ && has_succeeded) stamp_own_rows();
}

}  // namespace headrace
