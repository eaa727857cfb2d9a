#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/input.hpp"
#include "headrace/source.hpp"

namespace headrace {

struct FileOptions;

struct FormatContext {
    const FileOptions* options = nullptr;
    /// The size of the inputs that follow in this load. Their splits will keep the lanes busy after this one's.
    std::uint64_t bytes_after = 0;
    /// Under a label: the load is known by the hash of its bytes, so a checkpoint need not describe them.
    bool is_fingerprinted = false;
};

/// One file of an archive.
struct Member {
    std::string path{};
    std::unique_ptr<ByteStream> bytes{};  ///< Of use until the next member is asked for.
};

/// Gives an archive's files in order, one a call, and then nothing.
using Members = std::function<std::optional<Member>(const std::stop_token&)>;

/// Turns an Input into rows. Derive from it, and add it to FileOptions::formats, to read another format from files,
/// requests and messages. Several threads may use it at once.
class HEADRACE_API Format {
public:
    // The names of those that are built in.
    static constexpr const char* automatic = "";  ///< By the content. The extension only decides what that leaves open.
    static constexpr const char* csv = "csv";
    static constexpr const char* tsv = "tsv";      ///< CSV with tabs.
    static constexpr const char* text = "text";    ///< PostgreSQL's text format, with backslash escapes.
    static constexpr const char* jsonl = "jsonl";  ///< One JSON object a line.
    static constexpr const char* json = "json";    ///< Arrays of objects, however they are laid out.
    static constexpr const char* avro = "avro";
    static constexpr const char* rejects = "rejects";  ///< A RejectFile, whose rows are read as in their inputs.
    // These need add_modules(), or the library that has them.
    static constexpr const char* parquet = "parquet";
    static constexpr const char* arrow = "arrow";  ///< Arrow's IPC files and streams.
    static constexpr const char* xlsx = "xlsx";
    static constexpr const char* zip = "zip";
    static constexpr const char* tar = "tar";

    Format() = default;
    Format(const Format&) = delete;
    Format& operator=(const Format&) = delete;
    virtual ~Format() = default;

    /// What FileOptions::format calls it.
    [[nodiscard]] virtual std::string name() const = 0;
    /// Whether an input is in this format. `start` has its first 512 bytes, or what a pipe has given of them.
    [[nodiscard]] virtual bool recognises(const Input& /*input*/, std::string_view /*start*/) const { return false; }
    /// The Content-Type of a request in this format, in lower case. Empty if there is none.
    [[nodiscard]] virtual std::string media_type() const { return {}; }

    /// Whether it reads by ranges. An input that can be read only once is then first saved to a temporary file.
    [[nodiscard]] virtual bool needs_ranges() const { return false; }

    /// For an archive: its files, each of which is then read by its own format, and read() is not called.
    [[nodiscard]] virtual Members members(const std::shared_ptr<const Input>& /*input*/) const { return {}; }

    /// A source of one input's rows, which is opened once. It may divide into splits.
    ///
    /// Retries, labels and the fields of Hive folders are taken care of, provided that the same bytes always give the
    /// same splits and chunks. A source with checkpoints of its own gets them back in SourceContext::resume.
    [[nodiscard]] virtual std::shared_ptr<Source> read(std::shared_ptr<const Input> input,
                                                       const FormatContext& context) const = 0;
};

/// The formats that a load, a gateway's table or a consumer can read, besides delimited text and JSON Lines.
class HEADRACE_API Formats {
public:
    /// It outranks those that were added before, and those that are built in.
    void add(std::shared_ptr<const Format> format);

    // These give null where the input is left to the readers of text.

    /// Throws if the name is of no format at all.
    [[nodiscard]] std::shared_ptr<const Format> named(std::string_view name) const;
    [[nodiscard]] std::shared_ptr<const Format> of_input(const Input& input, std::string_view start) const;
    [[nodiscard]] std::shared_ptr<const Format> of_media_type(std::string_view type) const;

private:
    std::vector<std::shared_ptr<const Format>> added_;
};

}  // namespace headrace
