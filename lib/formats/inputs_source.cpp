#include "formats/inputs_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <map>
#include <utility>

#include "base/require.hpp"
#include "base/strings.hpp"
#include "data/batch/sampled_spellings.hpp"
#include "formats/folder_fields.hpp"
#include "formats/input_walk.hpp"
#include "formats/rejects/reading.hpp"
#include "formats/text/record_splitter.hpp"
#include "formats/text/text_source.hpp"

namespace headrace {
namespace {

/// One input whose source is open. Its splits share it, and so keep that source alive.
struct OpenInput {
    OpenInput() = default;
    OpenInput(const OpenInput&) = delete;
    OpenInput& operator=(const OpenInput&) = delete;
    ~OpenInput() {
        if (source) source->close();
    }

    std::shared_ptr<Source> source;
    SourceInfo info;
    std::string name;
    std::string split_prefix;  ///< Labels store it. Names sort in input order.
    std::vector<HiveFolder> folders;
    std::optional<std::string> path;  ///< Only if its name does not show those folders.
    bool is_text = false;
    bool is_member = false;
    bool is_sampled = false;             ///< A typed format has learnt the spellings of its text by itself.
    std::uint64_t unreported_bytes = 0;  ///< Of a format that does not count them itself.
    std::atomic<std::uint64_t> rows_numbered = 0;
};

/// Reads inputs one after the other, each by its own format, as one source.
///
/// It does what is the same for all formats: the fingerprint, retries, checkpoints for a format that has none, the
/// fields of folders, and the spellings of text in typed formats. An archive's files count as inputs.
/// Only one input is open at a time, apart from those whose last splits are still being read.
class InputsSource final : public Source {
public:
    InputsSource(Inputs inputs, FileOptions options, std::size_t range_bytes)
        : inputs_(std::move(inputs)), options_(std::move(options)), range_bytes_(range_bytes) {}

    /// A typed format knows its schema before the run, so the graph can be checked while it is composed.
    void look_for_schema() {
        if (inputs_[0]->size() && !inputs_[0]->is_remote()) {
            const auto [input, format, is_packed] = recognise(inputs_[0], options_, {});
            if (format && !is_packed && !format->members(input))
                schema_ = format->read(input, {.options = &options_})->schema();
        }
        folders_ = std::make_shared<const FolderFields>(inputs_, SourceContext());
    }

    [[nodiscard]] std::string name() const override {
        const std::string first = inputs_[0]->name();
        return inputs_.size() == 1 ? first : fmt::format("{} and {} more", first, inputs_.size() - 1);
    }
    [[nodiscard]] Schema schema() const override { return folders_ ? folders_->added_to(schema_) : schema_; }

    SourceInfo open(const SourceContext& context) override {
        // A file may still be written after the graph has been put together, but not once it runs.
        if (!std::exchange(has_opened_, true)) {
            for (const std::shared_ptr<Input>& input : inputs_) input->refresh();
        }
        close();
        context_ = context;
        if (!context_.log) context_.log = [](LogLevel, std::string_view) {};
        sort_checkpoints(std::exchange(context_.resume, {}));

        const bool has_sizes =
            std::ranges::all_of(inputs_, [](const auto& input) { return input->size().has_value(); });
        SourceInfo info{.replayable = has_sizes, .repeats_chunks = has_sizes, .rereads = true};
        bytes_from_.assign(inputs_.size() + 1, 0);
        for (std::size_t i = inputs_.size(); i-- > 0;)
            bytes_from_[i] = bytes_from_[i + 1] + inputs_[i]->size().value_or(0);
        if (has_sizes) info.bytes = bytes_from_[0];
        if (has_sizes && context.wants_fingerprint) info.fingerprint = fingerprint_of(inputs_, context.stop);
        is_fingerprinted_ = !info.fingerprint.empty();
        // The table may be gone by now, and without its columns the file could be ambiguous.
        if (!context.wants_rows) return info;
        schema_ = {};
        folders_ =
            std::make_shared<const FolderFields>(options_.format == Format::rejects ? Inputs() : inputs_, context);
        sampler_ = std::make_shared<const SpellingSampler>(context);
        walk_.emplace(inputs_, options_);
        has_input_ = false;
        // An empty first file says nothing about the fields.
        while (open_next(context.stop) && open_->is_text && open_->info.bytes == 0) {
        }
        if (!open_) return info;
        schema_ = open_->source->schema();
        if (inputs_.size() == 1 && !open_->is_member) info.max_splits = open_->info.max_splits;
        return info;
    }

    Split next_split(std::stop_token stop) override {
        if (!walk_) walk_.emplace(inputs_, options_);
        do {
            if (!open_) continue;
            if (Split split = open_->source->next_split(stop)) return completed(std::move(split));
            if (stop.stop_requested()) return {};
            if (open_->unreported_bytes > 0) return only_bytes(std::exchange(open_->unreported_bytes, 0));
            open_.reset();
        } while (open_next(stop));
        const std::uint64_t rest = walk_->take_archive_bytes();
        return rest > 0 ? only_bytes(rest) : Split();
    }

    void close() noexcept override {
        open_.reset();
        walk_.reset();
    }

private:
    [[nodiscard]] static Split only_bytes(std::uint64_t bytes) {
        return split_of([bytes] {
            Chunk chunk;
            chunk.bytes = bytes;
            return chunk;
        });
    }

    void sort_checkpoints(std::vector<Checkpoint> checkpoints) {
        committed_.clear();
        for (Checkpoint& checkpoint : checkpoints) {
            std::string& split = checkpoint.split;
            std::size_t index = inputs_.size();
            std::from_chars(split.data(), split.data() + split.size(), index);
            if (index >= inputs_.size()) refuse_changed_input(*inputs_.back());
            committed_[split.substr(0, split.find(':') + 1)].push_back(std::move(checkpoint));
        }
    }

    /// Takes out those of one input, or one member, under the names that its own source gave them.
    std::vector<Checkpoint> take_checkpoints(const std::string& prefix) {
        std::vector<Checkpoint> own;
        std::erase_if(committed_[prefix.substr(0, prefix.find(':') + 1)], [&](const Checkpoint& checkpoint) {
            if (checkpoint.split.starts_with(prefix)) own.emplace_back(checkpoint).split.erase(0, prefix.size());
            return checkpoint.split.starts_with(prefix);
        });
        return own;
    }

    /// Returns false at the end of the load.
    bool open_next(const std::stop_token& stop) {
        const std::optional<InputWalk::Step> step = walk_->next(stop);
        if (!step) return false;
        const auto& [input, format, index, prefix, is_member] = *step;
        const bool is_first = !std::exchange(has_input_, true);
        context_.stop = stop;
        if (!is_first) expect_columns_of(schema_, context_);
        const FormatContext how{.options = &options_,
                                .bytes_after = index + 1 < bytes_from_.size() ? bytes_from_[index + 1] : 0,
                                .is_fingerprinted = is_fingerprinted_};
        SourceContext context = context_;
        context.resume = take_checkpoints(prefix);
        // Only text can show, range by range, that a pipe gives what it gave before.
        if (format && !context.resume.empty() && context.wants_fingerprint && !is_fingerprinted_) {
            throw Error(ErrorCode::input,
                        input->name() + " cannot be resumed under a `label`, because one of the inputs is a pipe",
                        "Save the pipe to a file, and give another `label` to load every row again.");
        }

        splits_ = 0;
        open_ = std::make_shared<OpenInput>();
        open_->name = input->name();
        open_->split_prefix = prefix;
        open_->folders = hive_folders(input->path());
        const bool has_other_origins = format && format->name() == Format::rejects;
        // A workbook's sheet has no path, and gets the folders of its workbook.
        if (!has_other_origins && !input->path().empty() && open_->folders != hive_folders(open_->name))
            open_->path = input->path();
        // The rows of a reject file have the folders of their own inputs.
        if (has_other_origins) open_->folders.clear();
        open_->is_text = !format;
        open_->is_member = is_member;
        if (is_member && !open_->folders.empty())
            folders_ = std::make_shared<const FolderFields>(folders_->with(open_->folders, context_));
        open_->source = format ? format->read(input, how) : read_text(input, how, range_bytes_);
        open_->info = open_->source->open(context);
        if (format && !is_member && open_->info.bytes == 0)
            open_->unreported_bytes = inputs_[index]->size().value_or(0);
        if (format) sample_spellings(*format, input, how);
        if (!is_first) check_order_of_fields();
        return true;
    }

    /// The sample is read by itself, so that it is the same when a resumed load leaves the first rows out.
    void sample_spellings(const Format& format, const std::shared_ptr<const Input>& input, const FormatContext& how) {
        const Schema schema = open_->source->schema();
        const auto is_sampled = [](const Field& field) { return field.spelling.sampled; };
        // Rejects have the spellings of their own inputs.
        open_->is_sampled = format.name() == Format::rejects || std::ranges::any_of(schema.fields(), is_sampled);
        if (open_->is_sampled || !input->size() || !sampler_->wants_sample_of(schema)) return;
        OpenInput sample;
        sample.source = format.read(input, how);
        (void)sample.source->open({.log = [](LogLevel, std::string_view) {},
                                   .stop = context_.stop,
                                   .expected = context_.expected,
                                   .uses_fields = context_.uses_fields});
        const Split split = sample.source->next_split(context_.stop);
        const std::optional<Chunk> first = split ? split(context_.stop) : std::nullopt;
        if (!first || first->batches.empty()) return;
        SpellingSampler sampler = *sampler_;
        sampler.learn(first->batches.front());
        sampler_ = std::make_shared<const SpellingSampler>(std::move(sampler));
    }

    /// As in the parts of a file that was split, of which only the first has the header.
    void check_order_of_fields() const {
        const auto same_name = [](const Field& a, const Field& b) { return name_key(a.name) == name_key(b.name); };
        const std::vector<Field>& columns = context_.expected.fields();
        if (open_->source->schema().match() == Match::by_position && schema_.match() == Match::automatic &&
            !columns.empty() &&
            std::ranges::mismatch(schema_.fields(), columns, same_name).in1 != schema_.fields().end()) {
            throw Error(ErrorCode::input,
                        open_->name + " has no header, and that of the first file is not in the table's order",
                        "Give it a header too, or join the files with cat.");
        }
    }

    Split completed(Split split) {
        std::optional<Checkpoint> counted;
        if (context_.wants_checkpoints && !open_->is_text) counted = {.split = fmt::format("#{:015}", splits_++)};
        return [input = open_, split = std::move(split), folders = folders_, sampler = sampler_, counted,
                archive_bytes = open_->is_member ? walk_->take_archive_bytes() : 0](std::stop_token stop) mutable {
            std::optional<Chunk> chunk = split(std::move(stop));
            if (!chunk) return chunk;
            for (Batch& batch : chunk->batches) batch = folders->added_to(with_origin(batch, *input), input->folders);
            for (Reject& reject : chunk->rejects) {
                if (reject.input.empty()) reject.input = input->name;
                if (input->path) reject.reading = with_path(std::move(reject.reading), *input->path);
            }
            if (!input->is_text && !input->is_sampled) sampler->apply(*chunk);
            // What counts is the size of an archive, and not that of its members.
            if (input->is_member) chunk->bytes = std::exchange(archive_bytes, 0);
            if (counted) ++counted->offset;
            if (!chunk->checkpoint) chunk->checkpoint = counted;
            if (chunk->checkpoint) chunk->checkpoint->split.insert(0, input->split_prefix);
            return chunk;
        };
    }

    static Batch with_origin(const Batch& batch, OpenInput& input) {
        if (!batch.provenance().input.empty() && !input.path) return batch;
        Provenance origin = batch.provenance();
        if (input.path) origin.reading = with_path(std::move(origin.reading), *input.path);
        if (origin.input.empty()) {
            origin.input = input.name;
            if (origin.first_line == 0) origin.first_line = input.rows_numbered.fetch_add(batch.size()) + 1;
        }
        return batch.with_provenance(std::move(origin));
    }

    Inputs inputs_;
    FileOptions options_;
    std::size_t range_bytes_;
    bool has_opened_ = false;

    // These belong to one attempt at the run.
    SourceContext context_;
    Schema schema_;  ///< Of the first input that is not empty.
    std::shared_ptr<const FolderFields> folders_;
    std::shared_ptr<const SpellingSampler> sampler_;
    std::map<std::string, std::vector<Checkpoint>> committed_;  ///< By the prefix of their input.
    bool is_fingerprinted_ = false;
    std::vector<std::uint64_t> bytes_from_;  ///< The size of each input and all that follow it.
    std::optional<InputWalk> walk_;
    bool has_input_ = false;
    std::size_t splits_ = 0;  ///< That the open input has handed out.
    std::shared_ptr<OpenInput> open_;
};

}  // namespace

void expect_columns_of(const Schema& first, SourceContext& context) {
    if (!context.expected.empty() || !context.guess_kind || first.match() == Match::by_name) return;
    std::vector<Field> made;
    for (const Field& field : first.fields())
        made.push_back({.name = field.name, .type = field.looks_like.value_or(field.type)});
    context.expected = Schema(std::move(made));
}

std::shared_ptr<Source> read_inputs_in_ranges(Inputs inputs, FileOptions options, std::size_t range_bytes) {
    check_file_options(options);
    require(!inputs.empty() && std::ranges::count(inputs, nullptr) == 0, "there is no file to read");
    auto source = std::make_shared<InputsSource>(std::move(inputs), std::move(options), range_bytes);
    source->look_for_schema();
    return source;
}

std::shared_ptr<Source> read_inputs_lazily(Inputs inputs, FileOptions options) {
    return std::make_shared<InputsSource>(std::move(inputs), std::move(options), default_range_bytes);
}

std::shared_ptr<Source> read_inputs(std::vector<std::shared_ptr<Input>> inputs, FileOptions options) {
    return read_inputs_in_ranges(std::move(inputs), std::move(options), default_range_bytes);
}

std::shared_ptr<Source> read_files(const std::vector<std::filesystem::path>& paths, FileOptions options) {
    check_file_options(options);
    Inputs inputs = find_inputs(paths, options);
    return read_inputs(std::move(inputs), std::move(options));
}

std::shared_ptr<Source> read_file(const std::filesystem::path& path, FileOptions options) {
    return read_files({path}, std::move(options));
}

}  // namespace headrace
