#include "new_files/whole_files.hpp"

#include <algorithm>
#include <utility>

#include "formats/inputs_source.hpp"

namespace headrace::new_files {
namespace {

/// A sink sees the source's number before the name.
std::size_t file_of(const Checkpoint& checkpoint) {
    return std::stoul(checkpoint.split.substr(checkpoint.split.find('/') + 1));
}

}  // namespace

void check_version(const ListedFile& file) {
    if (file.input->version() != file.version) refuse_changed_while_read(file.input->name());
}

WholeFiles::WholeFiles(std::span<const ListedFile> files, const FileOptions& options)
    : files_(files), options_(&options), tallies_(files.size()), unreadable_(files.size()) {
    for (std::size_t i = 0; i < files.size(); ++i) by_name_[files[i].input->name()] = i;
}

template <class Call>
auto WholeFiles::reading(std::size_t index, Call call) {
    try {
        return call();
    } catch (const Error& error) {
        std::size_t none = files_.size();
        if (error.code() != ErrorCode::cancelled) unreadable_.compare_exchange_strong(none, index);
        throw;
    }
}

std::shared_ptr<Source> WholeFiles::open_file(std::size_t index, const std::stop_token& stop) const {
    std::shared_ptr<Source> source = read_inputs_lazily({files_[index].input}, *options_);
    SourceContext context = context_;
    context.stop = stop;
    (void)source->open(context);
    check_version(files_[index]);
    return source;
}

SourceInfo WholeFiles::open(const SourceContext& context) {
    context_ = context;
    context_.wants_checkpoints = false;
    is_committed_.assign(files_.size(), false);
    for (const Checkpoint& checkpoint : std::exchange(context_.resume, {}))
        is_committed_.at(file_of(checkpoint)) = true;
    next_ = 0;
    opened_.clear();
    schema_ = {};
    SourceInfo info{.replayable = true, .max_splits = files_.size()};
    for (std::size_t i = 0; i < files_.size(); ++i) {
        info.bytes += files_[i].input->size().value_or(0);
        if (!schema_.empty()) continue;
        opened_.clear();
        schema_ = reading(i, [&] { return (opened_[i] = open_file(i, context.stop))->schema(); });
    }
    expect_columns_of(schema_, context_);
    return info;
}

Split WholeFiles::next_split(std::stop_token /*stop*/) {
    while (next_ < files_.size() && is_committed_[next_]) ++next_;
    if (next_ == files_.size()) return {};
    const std::size_t index = next_++;
    tallies_[index].records = 0;
    auto opened = opened_.extract(index);
    return [this, index, source = opened ? std::move(opened.mapped()) : nullptr, part = Split(),
            at = Checkpoint{.split = std::to_string(index)}](const std::stop_token& stop) mutable {
        return reading(index, [&]() -> std::optional<Chunk> {
            if (!at.state.empty()) return std::nullopt;
            if (!source) source = open_file(index, stop);
            std::optional<Chunk> chunk = part ? part(stop) : std::nullopt;
            while (!chunk && (part = source->next_split(stop))) chunk = part(stop);
            // A source that is stopped seems to end.
            if (stop.stop_requested()) throw_cancelled();
            if (!chunk) {
                chunk.emplace();
                at.state = '=' + files_[index].input->digest(stop);
                source.reset();
            }
            tallies_[index].records += chunk->rejects.size();
            for (const Batch& batch : chunk->batches) tallies_[index].records += batch.size();
            ++at.offset;
            chunk->checkpoint = at;
            return chunk;
        });
    };
}

std::optional<std::size_t> WholeFiles::index_of(std::string input) const {
    while (!by_name_.contains(input) && input.find('/') != std::string::npos) input.resize(input.rfind('/'));
    return by_name_.contains(input) ? std::optional(by_name_.at(input)) : std::nullopt;
}

std::uint64_t WholeFiles::count(const Reject& reject) {
    const std::optional<std::size_t> index = index_of(reject.input);
    if (!index && files_.size() > 1) throw Error(reject);
    return ++tallies_[index.value_or(0)].rejects;
}

std::vector<LedgerEntry> WholeFiles::entries_of(std::span<const Checkpoint> checkpoints) const {
    std::vector<LedgerEntry> entries;
    for (const Checkpoint& checkpoint : checkpoints) {
        // Only a load that has failed asks for this before a file's end, and that commits nothing.
        if (checkpoint.state.empty()) continue;
        const ListedFile& file = files_[file_of(checkpoint)];
        const Tally& tally = tallies_[file_of(checkpoint)];
        entries.push_back({.file = file.key,
                           .version = file.version,
                           .digest = checkpoint.state.substr(1),
                           .bytes = file.input->size().value_or(0),
                           .rows = tally.records - std::min<std::uint64_t>(tally.records, tally.rejects),
                           .rejects = tally.rejects});
    }
    return entries;
}

std::optional<std::size_t> WholeFiles::unreadable() const {
    return unreadable_ < files_.size() ? std::optional<std::size_t>(unreadable_) : std::nullopt;
}

}  // namespace headrace::new_files
