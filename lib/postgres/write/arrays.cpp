#include "postgres/write/arrays.hpp"

#include <fmt/format.h>

namespace headrace::pg {
namespace {

constexpr std::uint32_t bytea_oid = 17;

}  // namespace

bool fits_binary_array(const ColumnType& type) {
    // unnest() would flatten an array of arrays.
    return !type.array && type.codec != Codec::none;
}

// The cast leaves the modifier out: assignment refuses a value that is too long, where a cast would cut it.
std::string unnested(const ColumnType& type, std::size_t parameter, bool binary) {
    if (binary) return fmt::format("pg_catalog.unnest(${}::{}[])", parameter, type.base_name);
    const std::string text = fmt::format("pg_catalog.unnest(${}::text[])", parameter);
    // These two read a text differently under a modifier, so their input functions must be told it.
    if (type.modifier != -1 && (type.codec == Codec::interval || type.codec == Codec::numeric)) {
        const std::string arguments = fmt::format("pg_catalog.textout({}), {}, {}", text, type.oid, type.modifier);
        if (type.array) return fmt::format("pg_catalog.array_in({})::text::{}", arguments, type.base_name);
        return fmt::format("pg_catalog.{}_in({})", type.codec == Codec::interval ? "interval" : "numeric", arguments);
    }
    return fmt::format("{}::{}", text, type.base_name);
}

void Arrays::clear() {
    bytes_.resize(0);
    ends_.clear();
}

void Arrays::begin(std::uint32_t oid, std::size_t size) {
    for (const std::uint32_t field : {1U, 0U, oid, static_cast<std::uint32_t>(size), 1U})
        bytes_.push(big_endian(field));
}

void Arrays::append(const Cell& cell, bool binary) {
    if (cell.is_null()) return bytes_.push(std::int32_t{-1});
    const std::optional<Cells>& cells = cell.rows->cells[cell.binding];
    if (binary && cells) return append(cells->at(cell.row), cells->versioned);
    append(cell.text(), false);
}

void Arrays::append(std::string_view value, bool versioned) {
    bytes_.push(big_endian(static_cast<std::uint32_t>(value.size() + (versioned ? 1 : 0))));
    if (versioned) bytes_.push(char{1});
    bytes_.append(value);
}

std::size_t Arrays::end() {
    ends_.push_back(bytes_.size());
    return ends_.size();
}

std::size_t Arrays::add_bytes(std::string_view elements, std::size_t width) {
    begin(bytea_oid, elements.size() / width);
    for (std::size_t at = 0; at < elements.size(); at += width) append(elements.substr(at, width), false);
    return end();
}

std::vector<std::string_view> Arrays::parameters() const {
    std::vector<std::string_view> parameters;
    std::size_t start = 0;
    for (const std::size_t end : ends_) {
        parameters.push_back(bytes_.view().substr(start, end - start));
        start = end;
    }
    return parameters;
}

}  // namespace headrace::pg
