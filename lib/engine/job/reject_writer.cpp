#include "engine/job/reject_writer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <system_error>
#include <utility>

#include "base/hash.hpp"

namespace headrace {
namespace {

bool is_reject_state(std::string_view text) {
    return text == reject_state::pending || text == reject_state::missing || text == reject_state::expired;
}

bool has_at(std::span<const char> line, std::size_t at, std::string_view text) {
    return at <= line.size() && std::string_view(line.data(), line.size()).substr(at).starts_with(text);
}

std::string_view state_in(std::span<const char> line, const RejectPlace& place) {
    return std::string_view(line.data(), line.size()).substr(place.state, reject_state::pending.size());
}

std::string version_of(const std::string& input) {
    std::error_code no_file;
    const std::uintmax_t size = std::filesystem::file_size(input, no_file);
    if (no_file) return {};
    const auto changed = std::filesystem::last_write_time(input, no_file).time_since_epoch().count();
    const std::string path = std::filesystem::absolute(input, no_file).string();
    return fmt::format("{:016x}", hash_bytes(fmt::format("{} {}", changed, path), size));
}

}  // namespace

RejectWriter::RejectWriter(std::filesystem::path path, RejectFileOptions options)
    : file_(std::move(path)), options_(std::move(options)), origin_{.label = options_.label, .run = new_run_name()} {
    if (file_.can_change()) origin_.state = reject_state::pending;
}

RejectWriter::RejectWriter(const RejectFile& file, const std::string& label)
    : RejectWriter(file.writer_->file_.path(), {.label = label, .reword = file.writer_->options_.reword}) {}

void RejectWriter::set_sink(const SinkInfo& sink) {
    origin_.table = sink.table;
    is_idempotent_ = sink.is_idempotent;
    replaces_rows_ = sink.replaces_rows;
}

bool RejectWriter::has_state(const RejectLine& line) const {
    return line.place.state > 0 && is_reject_state(line.origin.state) && line.origin.run.size() == origin_.run.size();
}

void RejectWriter::read_earlier_rows() {
    // Under any other load, the same line of another file with that name is one more row that the table lacks.
    const bool repeats = is_idempotent_ || !origin_.label.empty();
    file_.read([&](const RejectLine& line) {
        if (!has_state(line)) {
            if (!line.origin.label.empty()) earlier_without_state_.insert(line.labelled_row);
        } else if (repeats || line.origin.state != reject_state::missing) {
            earlier_[line.row] = line.place;
        } else if (!line.origin.version.empty()) {
            earlier_[hash_bytes(line.origin.version, line.row)] = line.place;
        }
    });
}

/// Makes an earlier run's line for this row, if there is one, this run's.
bool RejectWriter::take_over(std::string_view line, std::uint64_t mark) {
    if (earlier_.empty() && earlier_without_state_.empty()) return false;
    const std::optional<RejectLine> parsed = parse_reject_line(line);
    if (!parsed) return false;
    auto earlier = earlier_.extract(hash_bytes(origin_.version, parsed->row));
    if (!earlier) earlier = earlier_.extract(parsed->row);
    if (!earlier) return earlier_without_state_.contains(parsed->labelled_row);
    const bool is_taken = file_.edit({earlier.mapped()}, [&](std::span<char> text, const RejectPlace& place) {
        const std::optional<RejectLine> found = parse_reject_line({text.data(), text.size()});
        if (!found || found->row != parsed->row || !has_state(*found) || found->place.state != place.state ||
            found->place.run != place.run)
            return false;
        std::ranges::copy(origin_.run, &text[place.run]);
        if (found->origin.state == reject_state::expired) std::ranges::copy(reject_state::pending, &text[place.state]);
        return true;
    });
    if (is_taken) unsettled_.push_back({.mark = mark, .place = earlier.mapped()});
    return is_taken;
}

void RejectWriter::write(const Reject& reject) {
    if (!std::exchange(has_written_, true)) read_earlier_rows();
    if (reject.input != input_) {
        input_ = reject.input;
        origin_.version = version_of(input_);
    }
    std::string line = options_.reword ? reject_line(options_.reword(reject), origin_) : reject_line(reject, origin_);
    const std::uint64_t mark = reject_mark(reject.input, reject.line);
    if (take_over(line, mark)) return;
    const RejectPlace place = file_.append(std::move(line));
    if (file_.can_change()) unsettled_.push_back({.mark = mark, .place = place});
}

/// Someone has edited, moved or removed the file. Lines that the one now at its path lacks are carried over to it.
void RejectWriter::find_own_lines() {
    RejectLinesFile before = std::exchange(file_, RejectLinesFile(file_.path()));
    std::multimap<std::uint64_t, RejectPlace> found;
    file_.read([&](const RejectLine& line) {
        if (has_state(line) && line.origin.run == origin_.run) found.emplace(line.mark, line.place);
    });
    std::vector<RejectPlace> carried;
    for (Unsettled row : std::exchange(unsettled_, {})) {
        if (const auto own = found.extract(row.mark)) {
            row.place = own.mapped();
        } else if (std::string line = before.line_at(row.place);
                   before.has_moved() && has_at(line, row.place.run, origin_.run)) {
            carried.push_back(std::exchange(row.place, file_.append(std::move(line))));
        } else {
            continue;
        }
        if (file_.can_change()) unsettled_.push_back(row);
    }
    (void)set_state(before, std::move(carried), reject_state::expired);
}

bool RejectWriter::set_state(RejectLinesFile& file, std::vector<RejectPlace> places, std::string_view state) const {
    return file.edit(std::move(places), [&](std::span<char> line, const RejectPlace& place) {
        if (!has_at(line, place.run, origin_.run) || !is_reject_state(state_in(line, place))) return false;
        // What an earlier run has committed stays so, although this one has failed.
        if (state_in(line, place) != reject_state::missing) std::ranges::copy(state, &line[place.state]);
        return true;
    });
}

void RejectWriter::settle_if(const std::function<bool(const Unsettled&)>& is_meant, std::string_view state) {
    const auto set = [&] {
        std::vector<RejectPlace> places;
        for (const Unsettled& row : unsettled_) {
            if (is_meant(row)) places.push_back(row.place);
        }
        return set_state(file_, std::move(places), state);
    };
    if (file_.has_moved() || !set()) {
        find_own_lines();
        (void)set();
    }
    std::erase_if(unsettled_, is_meant);
}

void RejectWriter::settle(std::span<const std::uint64_t> marks, Outcome outcome) {
    std::vector<std::uint64_t> sorted(marks.begin(), marks.end());
    std::ranges::sort(sorted);
    settle_if([&](const Unsettled& row) { return std::ranges::binary_search(sorted, row.mark); },
              outcome == Outcome::committed ? reject_state::missing : reject_state::pending);
}

void RejectWriter::settle_all() {
    settle_if([](const Unsettled&) { return true; }, reject_state::missing);
}

void RejectWriter::expire_earlier_rows() {
    std::vector<RejectPlace> places;
    file_.read([&](const RejectLine& line) {
        const RejectOrigin& origin = line.origin;
        if (has_state(line) && origin.table == origin_.table && origin.run < origin_.run &&
            origin.state != reject_state::expired)
            places.push_back(line.place);
    });
    has_written_ |= !places.empty();
    file_.edit(std::move(places), [](std::span<char> line, const RejectPlace& place) {
        if (!is_reject_state(state_in(line, place))) return false;
        std::ranges::copy(reject_state::expired, &line[place.state]);
        return true;
    });
}

void RejectWriter::finish(bool has_committed) {
    const bool replaces = has_committed && replaces_rows_;
    if (!unsettled_.empty() || replaces) settle_if([](const Unsettled&) { return true; }, reject_state::expired);
    if (replaces) expire_earlier_rows();
    if (has_written_) file_.flush();
}

}  // namespace headrace
