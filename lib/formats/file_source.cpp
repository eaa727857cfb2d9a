#include "formats/file_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <utility>

#include "base/hash.hpp"
#include "base/require.hpp"
#include "base/strings.hpp"
#include "formats/input_file.hpp"
#include "formats/text_input.hpp"

namespace headrace {
namespace {

constexpr std::size_t largest_row_limit = std::size_t{1} << 30;
constexpr std::size_t largest_depth_limit = 10'000;

class FileSource final : public Source {
public:
    FileSource(std::vector<InputFile> files, FileOptions options, std::size_t range_bytes)
        : files_(std::move(files)), options_(std::move(options)), range_bytes_(range_bytes) {}

    [[nodiscard]] std::string name() const override { return name_of(files_); }
    [[nodiscard]] Schema schema() const override { return schema_; }

    SourceInfo open(const SourceContext& context) override {
        context_ = context;
        if (!context_.log) context_.log = [](LogLevel, std::string_view) {};
        committed_.clear();
        for (Checkpoint& checkpoint : std::exchange(context_.resume, {})) committed_[checkpoint.split] = checkpoint;

        SourceInfo info{.replayable =
                            std::ranges::all_of(files_, [](const InputFile& file) { return file.size().has_value(); })};
        if (info.replayable) {
            for (const InputFile& file : files_) info.bytes += file.size().value_or(0);
            if (context.wants_fingerprint) info.fingerprint = fingerprint_of(files_, context.stop);
        }
        fingerprinted_ = !info.fingerprint.empty();
        bytes_read_ = bytes_reported_ = 0;
        schema_ = {};
        // The table may be gone by now, and without its columns the file could be ambiguous.
        if (!context.wants_rows) return info;
        open_file(0, context.stop);
        // An empty first file says nothing about the fields.
        while (input_.schema.empty() && bytes_read_ == 0 && file_ + 1 < files_.size())
            open_file(file_ + 1, context.stop);
        schema_ = input_.schema;
        if (files_.size() == 1 && input_.small) info.max_splits = 1;
        return info;
    }

    Split next_split(std::stop_token stop) override {
        if (!input_.cutter) open_file(0, stop);
        while (true) {
            std::optional<Range> range = input_.cutter->next(stop);
            if (!range && file_ + 1 == files_.size()) break;
            if (!range) {
                open_file(file_ + 1, stop);
                continue;
            }
            std::optional<Checkpoint> checkpoint;
            if (context_.wants_checkpoints) {
                checkpoint = checkpoint_of(*range);
                if (is_committed(*checkpoint, *range)) continue;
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
        FileOptions options = options_;
        if (options.format == Format::automatic) options.format = format_of(file.path());
        input_ = open_text(file.open(bytes_read_), file.name(), options, context_, range_bytes_);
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

    [[nodiscard]] Checkpoint checkpoint_of(const Range& range) const {
        return {.split = split_name(range.offset),
                .offset = range.first_line + range.lines,
                .state = fmt::format("{}:{:016x}", range.size,
                                     fingerprinted_ ? input_.reading : hash_bytes(range.text->view(), input_.reading)),
                .counts_lines = true};
    }

    /// Every committed range must turn up again, in its place and with its content.
    bool is_committed(const Checkpoint& whole, const Range& range) {
        const auto stored = committed_.extract(whole.split);
        const bool overlaps = !committed_.empty() && committed_.begin()->first < split_name(range.offset + range.size);
        if (overlaps || (stored && stored.mapped().state != whole.state)) refuse_changed_input();
        return stored && stored.mapped().offset >= whole.offset;
    }

    [[noreturn]] void refuse_changed_input() const {
        throw Error(
            ErrorCode::input,
            files_[file_].name() + " has changed, or is read in another way, since some of its rows were committed",
            "Give the same input and options, or another `label` to load this one as well.");
    }

    Split parsing(Range range, std::optional<Checkpoint> checkpoint) {
        const RangeCursor start{.line = range.first_line};
        return [parser = input_.parser, range = std::move(range), checkpoint = std::move(checkpoint), cursor = start,
                bytes = bytes_read_ - std::exchange(bytes_reported_, bytes_read_)](
                   const std::stop_token&) mutable -> std::optional<Chunk> {
            if (cursor.at >= range.size) return std::nullopt;
            Chunk chunk = parser->parse(range, cursor);
            chunk.bytes = std::exchange(bytes, 0);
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
    std::map<std::string, Checkpoint> committed_;
    bool fingerprinted_ = false;  ///< Then the ranges need no hashes of their own.
    std::size_t file_ = 0;
    TextInput input_;
    std::uint64_t bytes_read_ = 0;
    std::uint64_t bytes_reported_ = 0;
};

}  // namespace

void check_file_options(const FileOptions& options) {
    require(options.max_row_bytes >= 1 && options.max_row_bytes <= largest_row_limit,
            "`max_row_bytes` must be from 1 byte to 1 GiB");
    require(options.max_json_depth >= 1 && options.max_json_depth <= largest_depth_limit,
            fmt::format("`max_json_depth` must be from 1 to {}", largest_depth_limit));
    const char delimiter = options.delimiter.value_or(',');
    require(delimiter > 0 && std::string_view("\"\\\r\n").find(delimiter) == std::string_view::npos,
            "`delimiter` must be one ASCII character, and not a quote, a backslash or a line end");
    require(options.null_as.value_or("").find_first_of("\"\r\n") == std::string::npos,
            "`null_as` cannot hold a quote or a line end");
    check_encoding(options.encoding);
}

Format format_of(const std::filesystem::path& path) {
    std::filesystem::path name = ascii_lower(path.filename().string());
    if (name.extension() == ".gz" || name.extension() == ".zst" || name.extension() == ".zstd") name = name.stem();
    static const std::map<std::string, Format> formats{
        {".tsv", Format::tsv},      {".tab", Format::tsv},    {".txt", Format::text},       {".jsonl", Format::jsonl},
        {".ndjson", Format::jsonl}, {".json", Format::jsonl}, {".parquet", Format::parquet}};
    const auto known = formats.find(name.extension().string());
    return known != formats.end() ? known->second : Format::csv;
}

std::shared_ptr<Source> read_files_in_ranges(const std::vector<std::filesystem::path>& paths, FileOptions options,
                                             std::size_t range_bytes) {
    check_file_options(options);
    for (const std::filesystem::path& path : paths) {
        if ((options.format == Format::automatic ? format_of(path) : options.format) != Format::parquet) continue;
        throw Error(ErrorCode::usage,
                    in_quotes(path.string()) + " is Parquet, which cannot be read together with other formats",
                    "Load it by itself. In C++, use read_parquet() from headrace::parquet.");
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
