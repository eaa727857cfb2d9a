#include "formats/recognise.hpp"

#include <utility>

#include "formats/built_in.hpp"
#include "io/byte_stream.hpp"
#include "io/derived_inputs.hpp"

namespace headrace {
namespace {

constexpr std::size_t start_bytes = 512;
/// Up to this size, one request for all of an input is cheaper than several for its parts.
constexpr std::uint64_t small_remote_bytes = std::uint64_t{1} << 20;

/// What the first bytes unpack to. Empty if that cannot be told yet; the reader of text will report any damage.
std::string unpacked_start(Lookahead& packed, const ReadWait& wait) {
    // bzip2 gives nothing before the end of a block, which may have 900 kB.
    for (const std::size_t count : {std::size_t{16} << 10, std::size_t{1} << 20}) {
        try {
            Lookahead bytes(unpacked(std::make_unique<MemoryStream>(packed.peek(count, wait)), {}, 0, wait.stop));
            return std::string(bytes.peek(start_bytes, wait));
        } catch (const Error& error) {
            if (error.code() == ErrorCode::cancelled) throw;
        }
    }
    return {};
}

bool is_archive(const Format& format) {
    return format.name() == Format::zip || format.name() == Format::tar;
}

}  // namespace

Recognised recognise(std::shared_ptr<const Input> input, const FileOptions& options, const std::stop_token& stop) {
    if (input->is_remote() && input->size() && input->size() <= small_remote_bytes) input = saved_input(*input, stop);
    const std::shared_ptr<const Format> named = options.formats.named(options.format);
    if (named && built_in_format(named->name()) == nullptr) return {.input = std::move(input), .format = named};

    auto bytes = std::make_unique<Lookahead>(input->open(0));
    ReadWait wait{.stop = stop};
    (void)bytes->peek(2, wait);
    // A pipe that trickles rows is not waited for, but a binary format's header is written at once.
    if (!input->size()) wait.limit = std::chrono::milliseconds(0);
    const std::string_view start = bytes->peek(start_bytes, wait);
    Recognised found{.format = options.formats.of_input(*input, start)};
    if (!found.format && starts_as_packed(start)) {
        found.is_packed = true;
        found.format = options.formats.of_input(*input, unpacked_start(*bytes, wait));
    }
    // A format that is given is that of an archive's files. One that names the archive says nothing about those.
    if (!options.format.empty() && !(found.format && is_archive(*found.format)) && !(named && is_archive(*named)))
        found.format = named;
    found.input = opened_input(std::move(input), std::move(bytes));
    return found;
}

std::shared_ptr<const Input> readable_input(const Recognised& found, const FileOptions& options,
                                            const std::stop_token& stop) {
    std::shared_ptr<const Input> input = found.input;
    if (!found.format) return input;
    if (found.is_packed) {
        input = stream_input(input->path(), input->name(),
                             unpacked(input->open(0), input->name(), options.max_expansion, stop));
    }
    return !input->size() && found.format->needs_ranges() ? saved_input(*input, stop) : input;
}

}  // namespace headrace
