#include "new_files/file_groups.hpp"

#include <fmt/format.h>

#include <deque>
#include <limits>
#include <utility>

#include "base/hash.hpp"
#include "base/strings.hpp"
#include "formats/inputs_source.hpp"
#include "new_files/whole_files.hpp"
#include "postgres/load/sink_state.hpp"
#include "postgres/schema/system_catalog.hpp"

namespace headrace::new_files {
namespace {

/// A crash or a bad file costs one group's work.
constexpr std::size_t most_group_files = 1000;
constexpr std::uint64_t most_group_bytes = std::uint64_t{512} << 20;
/// From this size on, several connections gain more than a label and a run of its own cost.
constexpr std::uint64_t large_file_bytes = std::uint64_t{32} << 20;

bool is_large(const ListedFile& file) {
    return file.input->size() >= large_file_bytes;
}

bool blames_files(const Error& error) {
    return error.code() == ErrorCode::input || error.code() == ErrorCode::bad_row;
}

}  // namespace

FileGroups::FileGroups(const LoadOptions& options, Survey& survey, std::function<Report(Graph&)> run, Log log)
    : options_(&options), survey_(&survey), run_(std::move(run)), log_(std::move(log)) {}

PostgresOptions FileGroups::sink_options() const {
    PostgresOptions options = options_->postgres;
    options.finalize_sql.clear();
    if (has_initialized_) options.init_sql.clear();
    return options;
}

/// SQL that only makes things would commit with each try of a group. Any other is left to commit with the first rows.
void FileGroups::run_harmless_init_sql(const std::stop_token& stop) {
    const PostgresOptions& options = options_->postgres;
    if (has_initialized_ || trim(options.init_sql).empty()) return;
    pg::with_errors([&] {
        pg::Connection connection(pg::endpoint_of(options, log_, stop));
        const std::string table = pg::resolve_target(connection, options.target.table).sql;
        has_initialized_ =
            pg::run_init_sql(connection, options.init_sql, table, std::nullopt).state == pg::InitState::committed;
    });
}

void FileGroups::pass_on(const Reject& reject) {
    const std::uint64_t mark = hash_bytes(reject.raw, hash_bytes(reject.input, reject.line));
    if (options_->job.on_reject && passed_on_.insert(mark).second) options_->job.on_reject(reject);
}

std::optional<FileGroups::Failed> FileGroups::load_whole(std::span<const ListedFile> files, const Ledger& ledger) {
    const auto source = std::make_shared<WholeFiles>(files, options_->file);
    PostgresOptions sink = sink_options();
    sink.store_positions = [&](Database& transaction, std::span<const Checkpoint> checkpoints) {
        ledger.add(transaction, source->entries_of(checkpoints));
    };
    JobOptions job = options_->job;
    const std::uint64_t most = job.max_errors;
    if (most > 0) job.max_errors = std::numeric_limits<std::uint64_t>::max();
    job.on_reject = [&](const Reject& reject) {
        if (source->count(reject) <= most) return pass_on(reject);
        Reject last = reject;
        last.remedy = fmt::format("That is one bad row more than the {} that `max_errors` allows a file.", most);
        throw Error(std::move(last));
    };
    try {
        Graph graph({.log = log_});
        graph.from(source).to(postgres(std::move(sink)), std::move(job));
        (void)run_(graph);
        return std::nullopt;
    } catch (const Error& error) {
        if (!blames_files(error) && !source->unreadable()) throw;
        const std::optional<Reject>& row = error.failure().reject;
        return Failed{.error = error, .suspect = row ? source->index_of(row->input) : source->unreadable()};
    }
}

/// Its rows are spread over several transactions. A label keeps them exactly once, should only some of those commit.
std::optional<FileGroups::Failed> FileGroups::load_large(const ListedFile& file, const Ledger& ledger,
                                                         const std::stop_token& stop) {
    try {
        LedgerEntry entry{.file = file.key,
                          .version = file.version,
                          .digest = file.input->digest(stop),
                          .bytes = file.input->size().value_or(0),
                          .is_complete = false};
        const auto with_counts = [&](const Report& report) {
            LedgerEntry counted = entry;
            counted.rows = report.rows_loaded + report.rows_uncommitted + report.rows_skipped;
            counted.rejects = report.rows_rejected;
            return counted;
        };
        std::optional<Job> handle;
        PostgresOptions sink = sink_options();
        sink.hooks.before_commit = [&, own = sink.hooks.before_commit](Database& transaction) {
            check_version(file);
            ledger.add_once(transaction, with_counts(handle->report()));
            if (own) own(transaction);
        };
        JobOptions job = options_->job;
        job.label = fmt::format("new file {:016x}", hash_bytes(file.key));
        job.on_reject = [&](const Reject& reject) { pass_on(reject); };
        Graph graph({.log = log_});
        handle = graph.from(read_inputs_lazily({file.input}, options_->file)).to(postgres(std::move(sink)), job);
        const Report report = run_(graph);
        entry.is_complete = true;
        ledger.complete(with_counts(report), !report.resumed, job.label);
        return std::nullopt;
    } catch (const Error& error) {
        if (!blames_files(error)) throw;
        return Failed{.error = error};
    }
}

void FileGroups::load(std::vector<ListedFile> files, Ledger& ledger, const std::stop_token& stop) {
    run_harmless_init_sql(stop);
    std::deque<std::vector<ListedFile>> groups;
    std::uint64_t bytes = 0;
    for (ListedFile& file : files) {
        if (groups.empty() || is_large(file) || is_large(groups.back().front()) ||
            groups.back().size() == most_group_files || bytes >= most_group_bytes) {
            groups.emplace_back();
            bytes = 0;
        }
        bytes += file.input->size().value_or(0);
        groups.back().push_back(std::move(file));
    }
    while (!groups.empty()) {
        // Another run may have loaded some of them, or one that was killed may have committed late.
        const std::vector<ListedFile> group = survey_->unknown(std::move(groups.front()), ledger, false, stop);
        groups.pop_front();
        if (group.empty()) continue;
        const std::optional<Failed> failed =
            is_large(group[0]) ? load_large(group[0], ledger, stop) : load_whole(group, ledger);
        if (stop.stop_requested() && failed) throw_cancelled();
        if (!failed) {
            has_initialized_ = true;
            for (const ListedFile& file : group) survey_->note_loaded(file);
        } else if (group.size() > 1) {
            // The rows of the suspect may only have met those of another file, so it gets a try by itself.
            const auto middle = group.begin() + static_cast<std::ptrdiff_t>(failed->suspect.value_or(group.size() / 2));
            groups.insert(groups.begin(), {{group.begin(), middle}, {middle, middle + 1}, {middle + 1, group.end()}});
        } else if (!survey_->unknown(group, ledger, false, stop).empty()) {
            survey_->note_failed(group[0], failed->error);
        }
    }
    passed_on_.clear();
}

}  // namespace headrace::new_files
