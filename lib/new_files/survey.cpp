#include "new_files/survey.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/require.hpp"
#include "base/strings.hpp"
#include "io/places/find_inputs.hpp"

namespace headrace::new_files {
namespace {

/// The table or the ledger may have been put right in the meantime.
constexpr std::chrono::seconds problem_retry{60};
/// An index entry has room for 2,700 bytes.
constexpr std::size_t longest_key = 2400;

/// Goes by its name in the ledger, so that rejects and `file_column` can be joined with that.
class KeyedInput final : public Input {
public:
    KeyedInput(std::shared_ptr<Input> inner, const std::string& key)
        : inner_(std::move(inner)), name_(printable(key, longest_key)) {}

    [[nodiscard]] std::string name() const override { return name_; }
    [[nodiscard]] std::string path() const override { return inner_->path(); }
    [[nodiscard]] std::optional<std::uint64_t> size() const override { return inner_->size(); }
    [[nodiscard]] std::string version() const override { return inner_->version(); }
    [[nodiscard]] bool is_remote() const override { return inner_->is_remote(); }
    [[nodiscard]] std::string digest(const std::stop_token& stop) const override { return inner_->digest(stop); }
    [[nodiscard]] std::optional<std::chrono::system_clock::time_point> modified() const override {
        return inner_->modified();
    }
    [[nodiscard]] bool has_writer() const override { return inner_->has_writer(); }
    void refresh() override { inner_->refresh(); }
    [[nodiscard]] std::unique_ptr<ByteStream> open(std::uint64_t offset) const override { return inner_->open(offset); }
    [[nodiscard]] RangeReader open_ranges() const override { return inner_->open_ranges(); }

private:
    std::shared_ptr<Input> inner_;
    std::string name_;
};

}  // namespace

Survey::Survey(std::vector<std::filesystem::path> addresses, const LoadOptions& options, Log log)
    : addresses_(std::move(addresses)), options_(&options), log_(std::move(log)) {
    require(!addresses_.empty() && std::ranges::find(addresses_, "-") == addresses_.end(),
            "`new_files` needs files or folders, and cannot read standard input");
}

std::vector<ListedFile> Survey::list(const std::stop_token& stop) {
    Inputs inputs = find_any_inputs(addresses_, options_->file, options_->new_files->follow, stop);
    std::vector<ListedFile> files;
    std::unordered_map<std::string, State> earlier = std::exchange(states_, {});
    for (std::shared_ptr<Input>& input : inputs) {
        const std::string location = input->location();
        ListedFile file{.input = input,
                        .key = is_storable(location) ? location : printable(location, longest_key),
                        .version = input->version()};
        const auto [place, is_first] = states_.try_emplace(file.key, State{.version = file.version});
        if (!is_first) continue;
        State& state = place->second;
        if (const auto before = earlier.find(file.key);
            before != earlier.end() && before->second.version == file.version)
            state = std::move(before->second);
        const bool is_problem = state.is == State::Is::changed || state.is == State::Is::failed;
        if (state.is == State::Is::waiting || (is_problem && Clock::now() - state.since > problem_retry)) {
            file.input = std::make_shared<KeyedInput>(input, file.key);
            files.push_back(std::move(file));
        }
    }
    return files;
}

bool Survey::has_same_content(const ListedFile& file, const LedgerEntry& entry, const std::stop_token& stop) {
    return file.input->size().value_or(0) == entry.bytes && file.input->digest(stop) == entry.digest;
}

std::vector<ListedFile> Survey::unknown(std::vector<ListedFile> files, Ledger& ledger, bool may_write,
                                        const std::stop_token& stop) {
    std::vector<std::string> keys;
    for (const ListedFile& file : files) keys.push_back(file.key);
    const std::unordered_map<std::string, LedgerEntry> entries = ledger.find(keys);
    std::vector<LedgerEntry> touched;
    std::erase_if(files, [&](const ListedFile& file) {
        const auto entry = entries.find(file.key);
        try {
            if (file.version.empty() || file.key.size() > longest_key) {
                file.input->refresh();
                throw Error(ErrorCode::input, file.version.empty()
                                                  ? "it has no version (such as an ETag or a modification time) by "
                                                    "which a later run could recognise it"
                                                  : "its path has more than 2,400 bytes");
            }
            // A writer may make its file long before it has anything to write.
            if (entry == entries.end() && file.input->size() != 0) return false;
            if (entry != entries.end() && entry->second.version != file.version) {
                if (!has_same_content(file, entry->second, stop)) {
                    note_problem(file, State::Is::changed, "it has changed since it was loaded");
                    return true;
                }
                touched.push_back({.file = file.key, .version = file.version});
            }
            if (entry != entries.end() && !entry->second.is_complete) return false;
            if (State& state = states_[file.key]; state.is != State::Is::loaded) state.is = State::Is::known;
        } catch (const Error& error) {
            if (error.code() != ErrorCode::input) throw;
            note_failed(file, error);
        }
        return true;
    });
    if (may_write) ledger.note_versions(touched);
    return files;
}

/// The file's own clock may be ahead, so one whose version has been the same for that long is quiet too.
Clock::duration Survey::keep_quiet(std::vector<ListedFile>& files) {
    const Clock::duration period = options_->new_files->quiet_period;
    Clock::duration longest{};
    std::erase_if(files, [&](const ListedFile& file) {
        const auto modified = file.input->modified();
        if (!modified) return false;
        const Clock::duration age = std::max<Clock::duration>(std::chrono::system_clock::now() - *modified,
                                                              Clock::now() - states_[file.key].since);
        longest = std::max(longest, period - age);
        return age < period || file.input->has_writer();
    });
    return longest;
}

void Survey::note_loaded(const ListedFile& file) {
    states_[file.key].is = State::Is::loaded;
    ++loaded_;
}

void Survey::note_failed(const ListedFile& file, const Error& error) {
    const Failure& failure = error.failure();
    note_problem(file, State::Is::failed, failure.message + (failure.remedy.empty() ? "" : ". " + failure.remedy));
}

void Survey::note_problem(const ListedFile& file, State::Is problem, std::string error) {
    State& state = states_[file.key];
    if (state.error != error) log_(LogLevel::warning, fmt::format("{} is not loaded: {}", file.input->name(), error));
    state = {.version = file.version, .is = problem, .name = file.input->name(), .error = std::move(error)};
}

void Survey::describe(Report& report) const {
    report.files_loaded = loaded_;
    report.files_known = report.files_waiting = 0;
    report.file_problems.clear();
    for (const auto& [key, state] : states_) {
        report.files_known += state.is == State::Is::known ? 1 : 0;
        report.files_waiting += state.is == State::Is::waiting ? 1 : 0;
        if (state.is == State::Is::changed || state.is == State::Is::failed)
            report.file_problems.push_back(
                {.file = state.name, .has_changed = state.is == State::Is::changed, .error = state.error});
    }
    std::ranges::sort(report.file_problems, {}, &FileProblem::file);
}

}  // namespace headrace::new_files
