#include "engine/job/reject_writer.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>
#include <utility>

#include "base/hash.hpp"
#include "base/strings.hpp"

namespace headrace {
namespace {

constexpr std::size_t changed_block_bytes = std::size_t{256} << 10;

bool is_reject_state(std::string_view text) {
    return text == reject_state::pending || text == reject_state::missing || text == reject_state::expired;
}

std::string version_of(const std::string& input) {
    std::error_code no_file;
    const std::uintmax_t size = std::filesystem::file_size(input, no_file);
    if (no_file) return {};
    const auto changed = std::filesystem::last_write_time(input, no_file).time_since_epoch().count();
    return fmt::format("{:016x}", hash_bytes(std::to_string(changed), size));
}

}  // namespace

RejectWriter::RejectWriter(std::filesystem::path path, RejectFileOptions options)
    : path_(std::move(path)),
      options_(std::move(options)),
      origin_{.label = options_.label, .run = new_run_name()},
      appending_(open_file(O_WRONLY | O_CREAT | O_APPEND)),
      changing_(nullptr, nullptr) {
    if (!appending_) refuse();
    path_ = std::filesystem::absolute(path_);
    if (std::error_code missing; std::filesystem::is_regular_file(path_, missing)) changing_ = open_file(O_RDWR);
    if (changing_) origin_.state = reject_state::pending;
}

RejectWriter::RejectWriter(const RejectFile& file, const std::string& label)
    : RejectWriter(file.writer_->path_, {.label = label, .reword = file.writer_->options_.reword}) {}

RejectWriter::Descriptor RejectWriter::open_file(int flags) const {
    const int opened = open(path_.c_str(), flags | O_CLOEXEC, S_IRUSR | S_IWUSR);
    return {opened < 0 ? nullptr : new int(opened), [](const int* file) { close(*std::unique_ptr<const int>(file)); }};
}

void RejectWriter::refuse() const {
    throw Error(ErrorCode::destination, fmt::format("{} cannot be written: {}", printable(path_.string(), 1000),
                                                    std::generic_category().message(errno)));
}

void RejectWriter::set_sink(const SinkInfo& sink) {
    origin_.table = sink.table;
    is_idempotent_ = sink.is_idempotent;
    replaces_rows_ = sink.replaces_rows;
}

void RejectWriter::append(std::string_view text) {
    while (!text.empty()) {
        const ssize_t count = ::write(*appending_, text.data(), text.size());
        if (count < 0 && errno != EINTR) refuse();
        text.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    }
}

bool RejectWriter::read_lines(const std::function<void(const RejectLine&)>& take) const {
    if (!changing_) return true;
    std::ifstream in(path_);
    std::uint64_t start = 0;
    for (std::string text; std::getline(in, text); start += text.size() + 1) {
        if (std::optional<RejectLine> line = parse_reject_line(text)) {
            if (line->place.state == 0 || line->origin.run.size() != origin_.run.size()) line->origin.state.clear();
            line->place = {.run = start + line->place.run, .state = start + line->place.state};
            take(*line);
        }
        if (in.eof()) return false;
    }
    return true;
}

void RejectWriter::read_earlier_rows() {
    // Under any other load, the same line of another file with that name is one more row that the table lacks.
    const bool repeats = is_idempotent_ || !origin_.label.empty();
    const bool is_whole = read_lines([&](const RejectLine& line) {
        const std::string& state = line.origin.state;
        if (state.empty() && !line.origin.label.empty()) earlier_without_state_.insert(line.labelled_row);
        if (!is_reject_state(state)) return;
        if (repeats || state != reject_state::missing) {
            earlier_[line.row] = line.place;
        } else if (!line.origin.version.empty()) {
            earlier_[hash_bytes(line.origin.version, line.row)] = line.place;
        }
    });
    if (!is_whole) append("\n");
}

/// Lets an earlier run's line stand for this row, if there is one.
bool RejectWriter::take_over(std::string_view line, std::uint64_t mark) {
    if (earlier_.empty() && earlier_without_state_.empty()) return false;
    const std::optional<RejectLine> parsed = parse_reject_line(line);
    if (!parsed) return false;
    auto earlier = earlier_.extract(hash_bytes(origin_.version, parsed->row));
    if (!earlier) earlier = earlier_.extract(parsed->row);
    if (!earlier) return earlier_without_state_.contains(parsed->labelled_row);
    change({earlier.mapped()}, reject_state::expired, reject_state::pending);
    unsettled_.push_back({.mark = mark, .place = earlier.mapped()});
    return true;
}

void RejectWriter::write(const Reject& reject, std::uint64_t mark) {
    if (!std::exchange(has_written_, true)) read_earlier_rows();
    if (reject.input != input_) {
        input_ = reject.input;
        origin_.version = version_of(input_);
    }
    const std::string line =
        (options_.reword ? reject_line(options_.reword(reject), origin_) : reject_line(reject, origin_)) + '\n';
    if (take_over(line, mark)) return;
    append(line);
    if (!changing_) return;
    const std::uint64_t start = static_cast<std::uint64_t>(lseek(*appending_, 0, SEEK_CUR)) - line.size();
    const RejectPlace place = place_in(line);
    unsettled_.push_back({.mark = mark, .place = {.run = start + place.run, .state = start + place.state}});
}

/// An empty `from` is any state. A line that becomes missing is this run's from then on.
void RejectWriter::change(std::vector<RejectPlace> places, std::string_view from, std::string_view to) {
    // Whole blocks are written back, which must not undo what another run has just changed in them.
    if (places.empty() || flock(*changing_, LOCK_EX) != 0) return;
    const auto start_of = [](const RejectPlace& place) { return std::min(place.run, place.state); };
    const auto end_of = [&](const RejectPlace& place) {
        return std::max(place.run + origin_.run.size(), place.state + to.size());
    };
    std::ranges::sort(places, {}, start_of);
    for (auto first = places.begin(), last = first; first != places.end(); first = last) {
        const std::uint64_t start = start_of(*first);
        last = std::find_if(first + 1, places.end(),
                            [&](const RejectPlace& place) { return end_of(place) > start + changed_block_bytes; });
        std::string block(end_of(*(last - 1)) - start, '\0');
        if (pread(*changing_, block.data(), block.size(), static_cast<off_t>(start)) != std::ssize(block)) break;
        bool has_changed = false;
        for (const RejectPlace& place : std::span(first, last)) {
            // Someone may have edited the file meanwhile.
            const std::string_view state = std::string_view(block).substr(place.state - start, to.size());
            if (from.empty() ? !is_reject_state(state) : state != from) continue;
            block.replace(place.state - start, to.size(), to);
            if (to == reject_state::missing) block.replace(place.run - start, origin_.run.size(), origin_.run);
            has_changed = true;
        }
        if (has_changed && pwrite(*changing_, block.data(), block.size(), static_cast<off_t>(start)) < 0) break;
    }
    flock(*changing_, LOCK_UN);
}

void RejectWriter::settle(std::span<const std::uint64_t> marks, Outcome outcome) {
    std::vector<std::uint64_t> sorted(marks.begin(), marks.end());
    std::ranges::sort(sorted);
    std::vector<RejectPlace> places;
    std::erase_if(unsettled_, [&](const Unsettled& row) {
        if (!std::ranges::binary_search(sorted, row.mark)) return false;
        places.push_back(row.place);
        return true;
    });
    if (outcome == Outcome::committed) change(std::move(places), {}, reject_state::missing);
}

void RejectWriter::finish(bool has_committed) {
    std::vector<RejectPlace> rolled_back;
    for (const Unsettled& row : std::exchange(unsettled_, {})) rolled_back.push_back(row.place);
    change(std::move(rolled_back), reject_state::pending, reject_state::expired);
    std::vector<RejectPlace> replaced;
    if (has_committed && replaces_rows_) {
        read_lines([&](const RejectLine& line) {
            const RejectOrigin& origin = line.origin;
            if (origin.table == origin_.table && origin.run < origin_.run && !origin.state.empty() &&
                origin.state != reject_state::expired)
                replaced.push_back(line.place);
        });
    }
    change(replaced, {}, reject_state::expired);
    // A pipe or a terminal has nothing to flush.
    if ((has_written_ || !replaced.empty()) && fsync(*appending_) != 0 && errno != EINVAL) refuse();
}

}  // namespace headrace
