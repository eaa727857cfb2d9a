#include "formats/file_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <fstream>
#include <map>
#include <utility>

#include "base/hash.hpp"
#include "base/require.hpp"
#include "base/strings.hpp"
#include "formats/folder_fields.hpp"
#include "formats/text/text_input.hpp"
#include "io/input_file.hpp"

namespace headrace {
namespace {

constexpr std::size_t largest_row_limit = std::size_t{1} << 30;
constexpr std::size_t largest_depth_limit = 10'000;
constexpr std::size_t longest_delimiter = 16;

/// Format::automatic if the extension says nothing.
Format format_by_extension(const std::filesystem::path& path) {
    std::filesystem::path name = ascii_lower(path.filename().string());
    if (name.extension() == ".gz" || name.extension() == ".zst" || name.extension() == ".zstd") name = name.stem();
    static const std::map<std::string, Format> formats{
        {".csv", Format::csv},     {".tsv", Format::tsv},      {".tab", Format::tsv},    {".txt", Format::text},
        {".jsonl", Format::jsonl}, {".ndjson", Format::jsonl}, {".json", Format::jsonl}, {".parquet", Format::parquet}};
    const auto known = formats.find(name.extension().string());
    return known != formats.end() ? known->second : Format::automatic;
}

class FileSource final : public Source {
public:
    FileSource(std::vector<InputFile> files, FileOptions options, std::size_t range_bytes)
        : files_(std::move(files)), options_(std::move(options)), range_bytes_(range_bytes) {}

    [[nodiscard]] std::string name() const override { return name_of(files_); }
    [[nodiscard]] Schema schema() const override { return folders_->added_to(schema_); }

    SourceInfo open(const SourceContext& context) override {
        // A file may still be written after the graph has been put together, but not once it runs.
        if (!std::exchange(has_opened_, true)) {
            for (InputFile& file : files_) file = InputFile(file.path());
        }
        context_ = context;
        if (!context_.log) context_.log = [](LogLevel, std::string_view) {};
        committed_.clear();
        for (Checkpoint& checkpoint : std::exchange(context_.resume, {})) committed_[checkpoint.split] = checkpoint;

        SourceInfo info{.replayable =
                            std::ranges::all_of(files_, [](const InputFile& file) { return file.size().has_value(); })};
        info.rereads = true;
        info.repeats_chunks = info.replayable;
        if (info.replayable) {
            for (const InputFile& file : files_) info.bytes += file.size().value_or(0);
            if (context.wants_fingerprint) info.fingerprint = fingerprint_of(files_, context.stop);
        }
        fingerprinted_ = !info.fingerprint.empty();
        bytes_read_ = bytes_reported_ = lines_skipped_ = 0;
        schema_ = {};
        // The table may be gone by now, and without its columns the file could be ambiguous.
        if (!context.wants_rows) return info;
        folders_ = std::make_shared<const FolderFields>(files_, context);
        open_file(0, context.stop);
        // An empty first file says nothing about the fields.
        while (input_.schema.empty() && bytes_read_ == 0 && file_ + 1 < files_.size())
            open_file(file_ + 1, context.stop);
        schema_ = input_.schema;
        if (files_.size() == 1 && input_.small) info.max_splits = 1;
        return info;
    }

    Split next_split(std::stop_token stop) override {
        if (!input_.splitter) open_file(0, stop);
        while (true) {
            std::optional<Range> range = input_.splitter->next(stop);
            if (!range && file_ + 1 == files_.size()) break;
            if (!range) {
                open_file(file_ + 1, stop);
                continue;
            }
            std::optional<Checkpoint> checkpoint;
            if (context_.wants_checkpoints) {
                checkpoint = checkpoint_of(*range);
                if (is_committed(*checkpoint, *range) && !context_.wants_committed_rows) continue;
            }
            return parsing(std::move(*range), std::move(checkpoint));
        }
        if (!committed_.empty()) refuse_changed_input();
        return {};
    }

    void close() noexcept override { input_ = {}; }

private:
    void open_file(std::size_t index, const std::stop_token& stop) {
        file_ = index;
        context_.stop = stop;
        const InputFile& file = files_[index];
        if (index > 0 && context_.expected.empty() && context_.guess_kind && schema_.match() != Match::by_name) {
            // The table that the first file makes is what the others are read by.
            std::vector<Field> made;
            for (const Field& field : schema_.fields())
                made.push_back({.name = field.name, .type = field.looks_like.value_or(field.type)});
            context_.expected = Schema(std::move(made));
        }
        input_ =
            open_text(file.open(bytes_read_),
                      {.name = file.name(), .hint = format_by_extension(file.path()), .committed = first_committed()},
                      options_, context_, range_bytes_);
        lines_skipped_ += input_.lines_skipped;
        const auto same_name = [](const Field& a, const Field& b) { return name_key(a.name) == name_key(b.name); };
        const std::vector<Field>& columns = context_.expected.fields();
        // As in the parts of a file that was split.
        if (index > 0 && input_.schema.match() == Match::by_position && schema_.match() == Match::automatic &&
            !columns.empty() &&
            std::ranges::mismatch(schema_.fields(), columns, same_name).in1 != schema_.fields().end()) {
            throw Error(ErrorCode::input,
                        file.name() + " has no header, and that of the first file is not in the table's order",
                        "Give it a header too, or join the files with cat.");
        }
    }

    /// Names sort in input order.
    [[nodiscard]] std::string split_name(std::uint64_t offset) const {
        return fmt::format("{:06}:{:015}", file_, offset);
    }

    [[nodiscard]] std::uint64_t hash_of(std::string_view text) const {
        return fingerprinted_ ? input_.reading : hash_bytes(text, input_.reading);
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
        read(std::string_view(checkpoint.split).substr(checkpoint.split.find(':') + 1), range.offset, 10);
        read(checkpoint.state, range.size, 10);
        read(std::string_view(checkpoint.state).substr(checkpoint.state.find(':') + 1), range.hash, 16);
        return range;
    }

    /// Of the file that is being opened.
    [[nodiscard]] std::optional<CommittedRange> first_committed() const {
        const auto first = committed_.lower_bound(split_name(0));
        if (first == committed_.end() || !first->first.starts_with(fmt::format("{:06}:", file_))) return std::nullopt;
        return range_of(first->second);
    }

    /// Every committed range must turn up again, in its place and with its content.
    bool is_committed(const Checkpoint& whole, const Range& range) {
        const auto stored = committed_.extract(whole.split);
        if (!committed_.empty() && committed_.begin()->first < split_name(range.offset + range.size))
            refuse_changed_input();
        if (!stored) return false;
        // A label may have left the empty rows at the end of the input out of its last range.
        const CommittedRange before = range_of(stored.mapped());
        const std::string_view text = range.text->view();
        const bool adds_only_empty_rows =
            before.size <= text.size() && text.find_first_not_of(",;|\t\r\n" + options_.delimiter.value_or(',').text,
                                                                 before.size) == std::string_view::npos;
        if (!adds_only_empty_rows || before.hash != hash_of(text.substr(0, before.size))) refuse_changed_input();
        return stored.mapped().offset >= whole.offset;
    }

    [[noreturn]] void refuse_changed_input() const {
        throw Error(
            ErrorCode::input,
            files_[file_].name() + " has changed, or is read in another way, since some of its rows were committed",
            "Give the same input and options, or another `label` to load this one as well.");
    }

    Split parsing(Range range, std::optional<Checkpoint> checkpoint) {
        const RangeCursor start{.line = range.first_line};
        return [parser = input_.parser, folders = folders_, own_folders = hive_folders(files_[file_].path()),
                range = std::move(range), checkpoint = std::move(checkpoint), cursor = start,
                bytes = bytes_read_ - std::exchange(bytes_reported_, bytes_read_),
                above = std::exchange(lines_skipped_, 0)](const std::stop_token&) mutable -> std::optional<Chunk> {
            if (cursor.at >= range.size) return std::nullopt;
            Chunk chunk = parser->parse(range, cursor);
            for (Batch& batch : chunk.batches) batch = folders->added_to(batch, own_folders);
            chunk.bytes = std::exchange(bytes, 0);
            chunk.lines_skipped += std::exchange(above, 0);
            chunk.checkpoint = checkpoint;
            if (chunk.checkpoint) chunk.checkpoint->offset = cursor.line;
            return chunk;
        };
    }

    std::vector<InputFile> files_;
    FileOptions options_;
    std::size_t range_bytes_;
    SourceContext context_;
    Schema schema_;
    std::shared_ptr<const FolderFields> folders_ = std::make_shared<const FolderFields>();
    std::map<std::string, Checkpoint> committed_;
    bool has_opened_ = false;
    bool fingerprinted_ = false;  ///< Then the ranges need no hashes of their own.
    std::size_t file_ = 0;
    TextInput input_;
    std::uint64_t bytes_read_ = 0;
    std::uint64_t bytes_reported_ = 0;
    std::uint64_t lines_skipped_ = 0;  ///< Above the headers, and not yet reported.
};

}  // namespace

void check_file_options(const FileOptions& options) {
    require(options.max_row_bytes >= 1 && options.max_row_bytes <= largest_row_limit,
            "`max_row_bytes` must be from 1 byte to 1 GiB");
    require(options.max_json_depth >= 1 && options.max_json_depth <= largest_depth_limit,
            fmt::format("`max_json_depth` must be from 1 to {}", largest_depth_limit));
    const char quote = options.quote.value_or('"');
    require(quote >= 0 && !is_letter(quote) && !is_digit(quote) &&
                std::string_view("\\\r\n ").find(quote) == std::string_view::npos,
            "`quote` must be an ASCII sign other than a backslash, or none");
    require(!options.escape || options.escape == '\\' || options.escape == '"' || options.escape == quote,
            "`escape` must be a backslash or the quote");
    const std::string delimiter = options.delimiter.value_or(',').text;
    const std::string marks{quote, '\r', '\n'};
    require(!delimiter.empty() && delimiter.size() <= longest_delimiter && is_storable(delimiter) &&
                delimiter.find_first_of(marks + '\\') == std::string::npos,
            fmt::format("`delimiter` must be text of 1 to {} bytes, without the quote, a backslash or a line end",
                        longest_delimiter));
    require(delimiter.size() == 1 || !std::ranges::all_of(delimiter, is_letter),
            "`delimiter` takes the characters themselves, such as ; or ||, and not their name");
    for (const std::string& word : options.null_as.words)
        require(word.find_first_of(marks) == std::string::npos, "`null_as` cannot hold a quote or a line end");
    require(
        !options.comment || (!options.comment->empty() && options.comment->find_first_of("\r\n") == std::string::npos),
        "`comment` must be the start of a line, such as #");
    check_encoding(options.encoding);
}

Format format_of(const std::filesystem::path& path) {
    std::error_code unreadable;
    if (std::array<char, 5> start{}; path != "-" && std::filesystem::is_regular_file(path, unreadable) &&
                                     std::ifstream(path).read(start.data(), start.size()) &&
                                     std::string_view(start.data(), start.size()) == "PAR1\x15")
        return Format::parquet;
    const Format named = format_by_extension(path);
    return named == Format::automatic ? Format::csv : named;
}

std::shared_ptr<Source> read_files_in_ranges(const std::vector<std::filesystem::path>& paths, FileOptions options,
                                             std::size_t range_bytes) {
    check_file_options(options);
    for (const std::filesystem::path& path : paths) {
        if ((options.format == Format::automatic ? format_of(path) : options.format) != Format::parquet) continue;
        throw Error(ErrorCode::usage,
                    in_quotes(path.string()) + " is Parquet, which cannot be read together with other formats",
                    "Load the Parquet files by themselves.");
    }
    return std::make_shared<FileSource>(input_files(paths), std::move(options), range_bytes);
}

std::shared_ptr<Source> read_files(const std::vector<std::filesystem::path>& paths, FileOptions options) {
    return read_files_in_ranges(paths, std::move(options), default_range_bytes);
}

std::shared_ptr<Source> read_file(const std::filesystem::path& path, FileOptions options) {
    return read_files({path}, std::move(options));
}

}  // namespace headrace
