#include "formats/text/text_input.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/hash.hpp"
#include "base/strings.hpp"
#include "formats/csv/scan.hpp"
#include "formats/json/json_document.hpp"
#include "formats/rejects/reading.hpp"
#include "formats/sniff/earlier_reading.hpp"
#include "formats/sniff/first_rows.hpp"
#include "formats/sniff/sniff.hpp"

namespace headrace {
namespace {

/// So much is waited for as long as a pipe keeps giving. Beyond it, the sample takes what comes in a moment.
constexpr std::size_t least_head_bytes = std::size_t{64} << 10;
constexpr std::size_t head_bytes = std::size_t{256} << 10;
/// For the types of a new table, and for what the usual head leaves open.
constexpr std::size_t long_head_bytes = std::size_t{8} << 20;
constexpr std::chrono::seconds sample_patience{1};

/// CR, if that alone ends the first record.
char line_end_of(std::string_view text, Dialect dialect, bool whole) {
    if (text.find('\r') == std::string_view::npos) return '\n';
    dialect.newline = '\n';
    const std::size_t feed = find_record_ends(text, dialect).first;
    dialect.newline = '\r';
    const std::size_t ret = find_record_ends(text, dialect).first;
    return ret > 0 && (feed == 0 || ret + 1 < feed) && (whole || ret < text.size()) ? '\r' : '\n';
}

/// Opens one input: unpacks and transcodes it, sniffs its start, and sets up its parser and its record splitter.
class TextOpener {
public:
    TextOpener(std::unique_ptr<ByteStream> bytes, const TextOrigin& origin, FileOptions options,
               const SourceContext& context)
        : origin_(&origin),
          options_(std::move(options)),
          context_(&context),
          input_(std::make_unique<Lookahead>(
              unpacked_text(std::move(bytes), origin.name, options_.max_expansion, context.stop))),
          head_{.text = {}, .name = origin.name, .hint = origin.hint, .options = &options_, .context = &context} {}

    TextInput open(std::size_t range_bytes) && {
        decode();
        if (options_.format == Format::json || (!options_.json_path.empty() && starts_as_json())) take_documents();
        read_first_head();
        TextInput text{.small = head_.whole && head_.text.size() <= range_bytes};
        RecordSplitter::Setup cutting{.name = origin_->name,
                                      .range_bytes = range_bytes,
                                      .max_row_bytes = options_.max_row_bytes,
                                      .eager = !context_->wants_fingerprint,
                                      .log = context_->log};
        if (std::optional<Sniffed> found = sniff_as_before()) {
            open_delimited(std::move(*found), text, cutting);
        } else {
            cutting.dialect.syntax = Syntax::lines;
            cutting.dialect.newline = head_.newline;
            open_json_lines(text);
        }
        text.splitter = std::make_unique<RecordSplitter>(std::move(input_), std::move(cutting));
        return text;
    }

private:
    void decide(const char* option, std::string value) const {
        context_->decided({.input = origin_->name, .option = option, .value = std::move(value)});
    }

    void decode() {
        const std::string declared = declared_encoding(*input_, context_->stop);
        const bool is_given = !options_.encoding.empty();
        if (is_given && !declared.empty() && (declared == "UTF-8") != is_utf8_encoding(options_.encoding)) {
            throw Error(ErrorCode::input,
                        fmt::format("{} starts with the byte order mark of {}", origin_->name, declared),
                        "Leave `encoding` out.");
        }
        if (!is_given && !declared.empty()) decide("encoding", declared);
        // The mark outranks a name such as UTF-16LE, and a name that cannot have such a mark.
        const std::string& encoding = declared.empty() ? options_.encoding : declared;
        if (!is_utf8_encoding(encoding)) input_ = std::make_unique<Lookahead>(as_utf8(std::move(input_), encoding));
        if (declared == "UTF-8") input_->skip(3);
    }

    /// A `json_path` says nothing about the other files of a load.
    bool starts_as_json() {
        if (options_.format != Format::automatic && options_.format != Format::jsonl) return false;
        const std::string_view start = trim(input_->peek(1024, {.stop = context_->stop, .limit = sample_patience}));
        return origin_->hint == Format::jsonl || start.starts_with('{') || starts_as_json_array(start, origin_->hint);
    }

    void take_documents() {
        if (options_.format == Format::automatic) decide("format", Format::json);
        input_ = std::make_unique<Lookahead>(
            as_json_lines(std::move(input_), origin_->name, options_.json_path, options_.max_json_depth));
        options_.format = Format::jsonl;
        has_documents_ = true;
    }

    void read_first_head() { read_head(context_->guess_kind ? long_head_bytes : head_bytes); }

    /// Reads about `size` bytes, and at least one whole record if there is one within the limit.
    void read_head(std::size_t size) {
        // What a label has committed is known by its cuts, so nothing about those may depend on timing.
        ReadWait wait{.stop = context_->stop};
        if (!context_->wants_fingerprint) wait.limit = sample_patience;
        Dialect dialect = dialect_of(options_);
        if (options_.format == Format::automatic && origin_->hint == Format::jsonl) dialect.syntax = Syntax::lines;
        std::size_t least = context_->guess_kind ? size : least_head_bytes;
        std::string_view seen;
        while (true) {
            seen = input_->peek(least, wait);
            dialect.newline = line_end_of(seen, dialect, input_->sees_end());
            if (input_->sees_end() || least > options_.max_row_bytes + head_bytes) break;
            const RecordEnds ends = find_record_ends(seen, dialect);
            if (seen.find_first_not_of("\r\n") < ends.last && ends.lines > options_.skip_lines.value_or(0)) break;
            // A whole document may stand on one line.
            if (seen.size() >= least && !has_documents_ && options_.format == Format::automatic &&
                !options_.delimiter && starts_as_json_array(seen, origin_->hint))
                break;
            if (seen.size() >= least) least = std::min(least * 4, options_.max_row_bytes + head_bytes + 1);
        }
        if (wait.limit) wait.deadline = std::chrono::steady_clock::now() + sample_patience;
        if (seen.size() >= least) seen = input_->peek(size, wait);
        head_.whole = input_->sees_end();
        head_.newline = dialect.newline;
        bytes_.resize(0);
        bytes_.append(seen.substr(0, head_.whole ? seen.size() : std::max(size, least)));
        if (head_.whole && bytes_.size() > 0) end_last_line(bytes_, head_.newline);
        bytes_.room(0);
        head_.text = bytes_.view();
        asked_ = size;
    }

    /// Reads a longer head, if there is more and this one is the usual size.
    bool read_more() {
        if (head_.whole || asked_ >= long_head_bytes || head_.text.size() < asked_) return false;
        read_head(long_head_bytes);
        return true;
    }

    /// Nothing for JSON Lines.
    std::optional<Sniffed> sniff_head() {
        if (has_documents_) return std::nullopt;
        const std::string format = sniff_format(head_);
        if (format == Format::json) {
            take_documents();
            read_first_head();
            return std::nullopt;
        }
        if (format == Format::jsonl) return std::nullopt;
        // That is how whole lines of JSON are read.
        if (format != options_.format) {
            options_.format = format;
            options_.quote = '\0';
            options_.header = options_.header.value_or(false);
        }
        Sniffed found = sniff(head_);
        return found.wants_more && read_more() ? sniff(head_) : found;
    }

    std::optional<Sniffed> sniff_as_before() {
        if (!origin_->committed) return sniff_head();
        const CommittedRange& range = *origin_->committed;
        std::string text;
        if (has_documents_) return std::nullopt;
        if (range.hashes_text) {
            // A pipe cannot be looked into any further.
            if (range.offset + range.size > long_head_bytes) return sniff_head();
            const std::string_view ahead = input_->peek(range.offset + range.size, {.stop = context_->stop});
            text = ahead.substr(std::min<std::size_t>(range.offset, ahead.size()), range.size);
        }
        const auto is_stored = [&](std::uint64_t reading) {
            return range.hash == (range.hashes_text ? hash_bytes(text, reading) : reading);
        };
        const std::optional<FileOptions> earlier = find_earlier_reading(head_, is_stored);
        try {
            std::optional<Sniffed> found = sniff_head();
            if (!earlier || has_documents_ || (found && is_stored(hash_of(*found)))) return found;
        } catch (const Error& error) {
            if (!earlier || error.code() != ErrorCode::input) throw;
        }
        options_ = *earlier;
        return sniff_head();
    }

    [[nodiscard]] std::uint64_t hash_of(const Sniffed& found) const {
        return reading_hash(found.layout, head_.text.substr(0, found.data_start));
    }

    void open_json_lines(TextInput& text) {
        if (options_.format == Format::automatic) decide("format", "jsonl");
        JsonLinesParser::Setup setup{.input = origin_->name,
                                     .expected = context_->expected,
                                     .max_depth = options_.max_json_depth,
                                     .guesses_types = static_cast<bool>(context_->guess_kind)};
        bool is_open = false;
        text.schema = json_lines_schema(head_, setup, is_open);
        if (is_open && read_more()) text.schema = json_lines_schema(head_, setup, is_open);
        setup.schema = text.schema;
        setup.reading = reading_of_json_lines(text.schema);
        text.parser = std::make_shared<JsonLinesParser>(std::move(setup));
    }

    void open_delimited(Sniffed found, TextInput& text, RecordSplitter::Setup& cutting) {
        for (Decision& decision : found.decisions) context_->decided(std::move(decision));
        for (const std::string& warning : found.warnings) context_->log(LogLevel::warning, warning);
        if (!found.layout.schema.empty()) found.layout.reading = reading_of(found.layout);
        text.schema = found.layout.output_schema();
        text.reading = hash_of(found);
        text.lines_skipped = found.lines_skipped;
        // Whatever else such an input holds is blank, unclosed or too long, and the parser will say which.
        if (text.schema.empty()) found.layout.schema = Schema({{.name = "c1"}}, Match::by_position);
        cutting.dialect = found.layout.dialect;
        cutting.last_row_check = std::move(found.last_row_check);
        cutting.offset = std::min(found.data_start, input_->peek(0, {}).size());
        cutting.line = head_.line_at(head_.text.data() + found.data_start);
        input_->skip(cutting.offset);
        text.parser = std::make_shared<DelimitedParser>(origin_->name, std::move(found.layout), context_->log);
    }

    const TextOrigin* origin_;
    FileOptions options_;
    bool has_documents_ = false;  ///< They are being rewritten as JSON Lines.
    const SourceContext* context_;
    std::unique_ptr<Lookahead> input_;
    Buffer bytes_;
    Head head_;
    std::size_t asked_ = 0;
};

}  // namespace

Dialect dialect_of(const FileOptions& file) {
    Dialect dialect;
    if (file.format == Format::text) dialect.syntax = Syntax::text;
    if (file.format == Format::jsonl) dialect.syntax = Syntax::lines;
    const bool tabs = file.format == Format::tsv || file.format == Format::text;
    dialect.delimiter = file.delimiter.value_or(tabs ? '\t' : ',').text;
    dialect.quote = file.quote.value_or('"');
    dialect.backslash_escapes = file.escape == '\\';
    dialect.spaces_before_quotes = file.trim.value_or(false);
    return dialect;
}

DelimitedLayout layout_of(const FileOptions& file, const Dialect& dialect) {
    DelimitedLayout layout{.dialect = dialect,
                           .null_as = file.null_as.words,
                           .quoted_nulls = file.quoted_nulls,
                           .trim = file.trim.value_or(false)};
    if (layout.null_as.empty()) {
        if (dialect.syntax != Syntax::text) layout.null_as.emplace_back();
        if (dialect.has_backslashes()) layout.null_as.emplace_back("\\N");
    }
    if (file.comment)
        layout.other_lines = OtherLines({.dialect = dialect, .comment = *file.comment, .only_comments = true});
    return layout;
}

TextInput open_text(std::unique_ptr<ByteStream> bytes, const TextOrigin& origin, const FileOptions& options,
                    const SourceContext& context, std::size_t range_bytes) {
    return TextOpener(std::move(bytes), origin, options, context).open(range_bytes);
}

}  // namespace headrace
