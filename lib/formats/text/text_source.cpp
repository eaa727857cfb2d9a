#include "formats/text/text_source.hpp"

#include <fmt/format.h>

#include <charconv>
#include <map>
#include <utility>

#include "base/hash.hpp"
#include "formats/text/text_input.hpp"
#include "io/inputs.hpp"

namespace headrace {
namespace {

const char* format_by_extension(const Input& input) {
    static const std::map<std::string, const char*> formats{
        {".csv", Format::csv},     {".tsv", Format::tsv},      {".tab", Format::tsv},    {".txt", Format::text},
        {".jsonl", Format::jsonl}, {".ndjson", Format::jsonl}, {".json", Format::jsonl}, {".geojson", Format::jsonl}};
    const auto known = formats.find(extension_of(input));
    return known != formats.end() ? known->second : Format::automatic;
}

/// Cuts one input into ranges of whole records, in order. Each range is a split, which its lane parses.
///
/// A checkpoint is named by its range's offset, and holds the range's size and a hash of how it was read. So a resumed
/// load can tell that it cuts and reads the input as the committed rows were.
class TextSource final : public Source {
public:
    TextSource(std::shared_ptr<const Input> input, const FormatContext& context, std::size_t range_bytes)
        : input_(std::move(input)),
          options_(context.options),
          range_bytes_(range_bytes),
          fingerprinted_(context.is_fingerprinted) {}

    [[nodiscard]] Schema schema() const override { return text_.schema; }

    SourceInfo open(const SourceContext& context) override {
        context_ = context;
        for (const Checkpoint& checkpoint : context.resume) committed_[checkpoint.split] = checkpoint;
        TextOrigin origin{.name = input_->name(), .hint = format_by_extension(*input_)};
        if (!committed_.empty()) origin.committed = range_of(committed_.begin()->second);
        text_ = open_text(std::make_unique<CountingStream>(input_->open(0), bytes_read_), origin, *options_, context_,
                          range_bytes_);
        return {.bytes = bytes_read_, .max_splits = text_.small ? 1U : 0U};
    }

    Split next_split(std::stop_token stop) override {
        while (std::optional<Range> range = text_.splitter->next(stop)) {
            std::optional<Checkpoint> checkpoint;
            if (context_.wants_checkpoints) {
                checkpoint = checkpoint_of(*range);
                if (is_committed(*checkpoint, *range) && !context_.wants_committed_rows) continue;
            }
            return parsing(std::move(*range), std::move(checkpoint));
        }
        if (!committed_.empty()) refuse_changed_input(*input_);
        // An input with no rows has been read all the same.
        if (bytes_read_ == 0 && text_.lines_skipped == 0) return {};
        Chunk rest;
        rest.bytes = std::exchange(bytes_read_, 0);
        rest.lines_skipped = std::exchange(text_.lines_skipped, 0);
        return split_of([rest] { return rest; });
    }

    void close() noexcept override { text_.splitter.reset(); }

private:
    /// Names sort in input order.
    [[nodiscard]] static std::string split_name(std::uint64_t offset) { return fmt::format("{:015}", offset); }

    [[nodiscard]] std::uint64_t hash_of(std::string_view text) const {
        return fingerprinted_ ? text_.reading : hash_bytes(text, text_.reading);
    }

    [[nodiscard]] Checkpoint checkpoint_of(const Range& range) const {
        return {.split = split_name(range.offset),
                .offset = range.first_line + range.lines,
                .state = fmt::format("{}:{:016x}", range.size, hash_of(range.text->view())),
                .counts_lines = true};
    }

    [[nodiscard]] CommittedRange range_of(const Checkpoint& checkpoint) const {
        CommittedRange range{.hashes_text = !fingerprinted_};
        const auto read = [](std::string_view text, auto& number, int base) {
            std::from_chars(text.data(), text.data() + text.size(), number, base);
        };
        read(checkpoint.split, range.offset, 10);
        read(checkpoint.state, range.size, 10);
        read(std::string_view(checkpoint.state).substr(checkpoint.state.find(':') + 1), range.hash, 16);
        return range;
    }

    /// Every committed range must turn up again, in its place and with its content.
    bool is_committed(const Checkpoint& whole, const Range& range) {
        const auto stored = committed_.extract(whole.split);
        if (!committed_.empty() && committed_.begin()->first < split_name(range.offset + range.size))
            refuse_changed_input(*input_);
        if (!stored) return false;
        // A label may have left the empty rows at the end of the input out of its last range.
        const CommittedRange before = range_of(stored.mapped());
        const std::string_view text = range.text->view();
        const bool adds_only_empty_rows =
            before.size <= text.size() && text.find_first_not_of(",;|\t\r\n" + options_->delimiter.value_or(',').text,
                                                                 before.size) == std::string_view::npos;
        if (!adds_only_empty_rows || before.hash != hash_of(text.substr(0, before.size))) refuse_changed_input(*input_);
        return stored.mapped().offset >= whole.offset;
    }

    Split parsing(Range range, std::optional<Checkpoint> checkpoint) {
        const RangeCursor start{.line = range.first_line};
        return [parser = text_.parser, range = std::move(range), checkpoint = std::move(checkpoint), cursor = start,
                bytes = std::exchange(bytes_read_, 0),
                above = std::exchange(text_.lines_skipped, 0)](const std::stop_token&) mutable -> std::optional<Chunk> {
            if (cursor.at >= range.size) return std::nullopt;
            Chunk chunk = parser->parse(range, cursor);
            chunk.bytes = std::exchange(bytes, 0);
            chunk.lines_skipped += std::exchange(above, 0);
            chunk.checkpoint = checkpoint;
            if (chunk.checkpoint) chunk.checkpoint->offset = cursor.line;
            return chunk;
        };
    }

    std::shared_ptr<const Input> input_;
    const FileOptions* options_;
    std::size_t range_bytes_;
    bool fingerprinted_;  ///< Then the ranges need no hashes of their own.
    SourceContext context_;
    std::map<std::string, Checkpoint> committed_;
    std::uint64_t bytes_read_ = 0;  ///< And not yet reported.
    TextInput text_;
};

}  // namespace

void refuse_changed_input(const Input& input) {
    throw Error(ErrorCode::input,
                input.name() + " has changed, or is read in another way, since some of its rows were committed",
                "Give the same input and options, or another `label` to load this one as well.");
}

std::shared_ptr<Source> read_text(std::shared_ptr<const Input> input, const FormatContext& context,
                                  std::size_t range_bytes) {
    return std::make_shared<TextSource>(std::move(input), context, range_bytes);
}

}  // namespace headrace
