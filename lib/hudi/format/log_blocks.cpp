#include "hudi/format/log_blocks.hpp"

#include <fmt/format.h>

#include <optional>

#include "base/strings.hpp"
#include "formats/avro/cursor.hpp"
#include "headrace/option_values.hpp"
#include "hudi/faults.hpp"

namespace headrace::hudi {
namespace {

constexpr std::string_view magic = "#HUDI#";
constexpr std::size_t length_size = sizeof(std::uint64_t);

enum HeaderKey : std::int32_t { instant, target_instant, schema, command, compacted, partial = 7 };

/// What lies between a sound block's two lengths.
std::optional<std::string_view> body_at(std::string_view from_magic) {
    if (from_magic.size() < magic.size() + length_size) return std::nullopt;
    Cursor input(from_magic.substr(magic.size()));
    const auto length = input.big_endian<std::uint64_t>();
    if (length < length_size || length > input.rest().size()) return std::nullopt;
    const std::string_view body = input.take(length - length_size);
    if (input.big_endian<std::uint64_t>() != length + magic.size()) return std::nullopt;
    // The next block may be torn within its magic.
    const std::string_view next = input.rest().substr(0, 2 * magic.size());
    return magic.starts_with(next.substr(0, next.find(magic))) ? std::optional(body) : std::nullopt;
}

LogBlock parse_block(Cursor body) {
    if (const auto version = body.big_endian<std::int32_t>(); version != 1)
        throw Damaged(fmt::format("the log format {} is not supported", version));
    LogBlock block{.type = body.big_endian<std::int32_t>()};
    std::string_view order = "0";
    for (auto left = body.big_endian<std::int32_t>(); left > 0; --left) {
        const auto key = body.big_endian<std::int32_t>();
        const std::string_view value = body.take(body.big_endian<std::int32_t>());
        if (key == instant) block.instant = value;
        if (key == target_instant) block.rolls_back = value;
        if (key == schema) block.schema = value;
        if (key == command) order = value;
        if (key == compacted) block.stands_for = option_values::items_of(value);
        if (key == partial) block.partial = ascii_lower(value) != "false";
    }
    if (block.type == LogBlock::command && order != "0")
        throw Damaged(fmt::format("the log command {} is not supported", order));
    block.content = body.take(body.big_endian<std::int64_t>());
    return block;
}

}  // namespace

std::vector<LogBlock> read_log_blocks(std::string_view file) {
    std::vector<LogBlock> blocks;
    for (std::size_t at = file.find(magic); at != std::string_view::npos; at = file.find(magic, at)) {
        const std::optional<std::string_view> body = body_at(file.substr(at));
        if (body) blocks.push_back(parse_block(Cursor(*body)));
        at += magic.size() + (body ? body->size() + (2 * length_size) : 0);
    }
    return blocks;
}

void each_avro_record(const LogBlock& block, const std::function<void(std::string_view)>& take) {
    Cursor content(block.content);
    if (const auto version = content.big_endian<std::int32_t>(); version < 1 || version > 3)
        throw Damaged(fmt::format("Avro blocks of version {} are not supported", version));
    for (auto left = content.big_endian<std::int32_t>(); left > 0; --left)
        take(content.take(content.big_endian<std::int32_t>()));
    if (!content.at_end()) throw Damaged("a block has more records than it says");
}

}  // namespace headrace::hudi
