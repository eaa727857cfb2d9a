#include "postgres/write/text_rows.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/strings.hpp"
#include "data/batch/cells.hpp"
#include "data/values/numbers.hpp"
#include "postgres/write/exact_floats.hpp"

namespace headrace::pg {
namespace {

constexpr auto escapes = [] {
    std::array<char, 256> letters{};
    letters['\\'] = '\\';
    letters['\n'] = 'n';
    letters['\r'] = 'r';
    letters['\t'] = 't';
    return letters;
}();

/// Writes the value of one row, and returns its end.
using Spell = char* (*)(char* at, const char* values, std::size_t row);

template <class Number>
char* spell_integer(char* at, const char* values, std::size_t row) {
    return std::to_chars(at, at + longest_spelling, load<Number>(values + (row * sizeof(Number)))).ptr;
}

template <class Number, char* (*write)(char*, Number)>
char* spell_with(char* at, const char* values, std::size_t row) {
    return write(at, load<Number>(values + (row * sizeof(Number))));
}

template <bool utc>
char* spell_timestamp(char* at, const char* values, std::size_t row) {
    return write_timestamp(at, load<std::int64_t>(values + (row * 8)), utc);
}

/// The column as the server must be given it.
Column to_send(const Converted& rows, std::size_t binding, const Column& part) {
    const ColumnType& to = rows.mapping->bindings[binding].column->type;
    if (to.is_vector() || to.is_spatial()) return as_text_for(part, to);
    if (rows.mapping->table->traits.sharding != Sharding::mpp || (!to.array && part.type() != Type(Kind::text)) ||
        (to.codec != Codec::float4 && to.codec != Codec::float8))
        return part;
    const Column texts = part.type() == Type(Kind::text) ? part : as_text(part);
    return to.codec == Codec::float4 ? with_exact_floats<float>(texts, to.array)
                                     : with_exact_floats<double>(texts, to.array);
}

/// For the common types whose text needs no escapes.
Spell speller_of(const Converted& rows, std::size_t binding) {
    const Type type = rows.columns[binding].type();
    const ColumnType& to = rows.mapping->bindings[binding].column->type;
    if (to.is_vector() || to.is_spatial()) return nullptr;
    if (rows.mapping->table->traits.sharding == Sharding::mpp) {
        if (type == Type(Kind::float32) && to.is(Codec::float4)) return spell_with<float, write_exact_float<float>>;
        if (type == Type(Kind::float64) && to.is(Codec::float8)) return spell_with<double, write_exact_float<double>>;
    }
    switch (type.list ? Kind::text : type.kind) {
        case Kind::int16: return spell_integer<std::int16_t>;
        case Kind::int32: return spell_integer<std::int32_t>;
        case Kind::int64: return spell_integer<std::int64_t>;
        case Kind::float32: return spell_with<float, write_float<float>>;
        case Kind::float64: return spell_with<double, write_float<double>>;
        case Kind::date: return spell_with<std::int32_t, write_date>;
        case Kind::timestamp: return spell_timestamp<false>;
        case Kind::timestamptz: return spell_timestamp<true>;
        default: return nullptr;
    }
}

/// All that the inner loop needs of one column.
struct TextSource {
    const char* values;
    const std::uint32_t* starts;
    const std::uint32_t* ends;
    Spell spell;
    const Column* with_nulls;
    bool marks_defaults;
};

char* write_escaped(char* at, std::string_view text) {
    for (const char c : text) {
        if (const char letter = escapes[static_cast<std::uint8_t>(c)]; letter != 0) [[unlikely]] {
            *at++ = '\\';
            *at++ = letter;
        } else {
            *at++ = c;
        }
    }
    return at;
}

/// Counts in `nulls` the backslashes that it writes for them.
template <bool escaping>
char* write_rows(char* at, std::span<const TextSource> sources, std::size_t rows, std::size_t& nulls) {
    for (std::size_t row = 0; row < rows; ++row) {
        for (const TextSource& source : sources) {
            if (source.with_nulls != nullptr && source.with_nulls->is_null(row)) {
                *at++ = '\\';
                *at++ = source.marks_defaults && source.with_nulls->is_absent(row) ? 'D' : 'N';
                ++nulls;
            } else if (source.spell != nullptr) {
                at = source.spell(at, source.values, row);
            } else {
                const char* value = source.values + source.starts[row];
                const std::uint32_t size = source.ends[row] - source.starts[row];
                if constexpr (escaping) {
                    at = write_escaped(at, {value, size});
                } else {
                    std::memcpy(at, value, 32);
                    if (size > 32) std::memcpy(at + 32, value + 32, size - 32);
                    at += size;
                }
            }
            *at++ = '\t';
        }
        at[-1] = '\n';
    }
    return at;
}

/// In stretches whose count fits a byte, so that the compiler takes a vector of bytes at a time.
std::size_t count_special(const char* at, const char* end) {
    std::size_t count = 0;
    while (at < end) {
        std::uint8_t some = 0;
        for (const char* stop = at + std::min<std::ptrdiff_t>(end - at, 240); at < stop; ++at)
            some +=
                static_cast<std::uint8_t>(int{*at == '\t'} | int{*at == '\n'} | int{*at == '\r'} | int{*at == '\\'});
        count += some;
    }
    return count;
}

}  // namespace

std::string text_of(const Cell& cell) {
    const Spell spell = speller_of(*cell.rows, cell.binding);
    if (spell == nullptr && cell.rows->mapping->table->traits.sharding == Sharding::mpp)
        return cell_text(to_send(*cell.rows, cell.binding, cell.column().slice(cell.row, 1)), 0);
    if (spell == nullptr) return cell.text();
    std::array<char, longest_spelling> text{};
    return {text.data(), spell(text.data(), static_cast<const char*>(cell.column().layout().values), cell.row)};
}

void append_text_rows(Buffer& out, const Piece& piece, const ColumnList& columns, bool default_marker) {
    const std::size_t rows = piece.size();
    std::vector<Column> parts;
    std::vector<Column> texts;
    std::vector<TextSource> sources;
    parts.reserve(columns.size());
    std::size_t bytes = 0;
    for (const std::size_t i : columns) {
        const Column& part =
            parts.emplace_back(to_send(*piece.rows, i, piece.rows->columns[i].slice(piece.begin, rows)));
        const Spell spell = speller_of(*piece.rows, i);
        const bool is_text = holds_bytes(part.type()) && part.type().kind != Kind::bytes;
        const ColumnLayout& layout =
            (spell != nullptr ? part : texts.emplace_back(padded(is_text ? part : as_text(part)))).layout();
        sources.push_back({.values = static_cast<const char*>(layout.values),
                           .starts = layout.starts,
                           .ends = layout.ends,
                           .spell = spell,
                           .with_nulls = part.layout().validity != nullptr ? &part : nullptr,
                           .marks_defaults = default_marker && piece.rows->mapping->bindings[i].column->has_default});
        bytes += rows * (spell != nullptr ? longest_spelling : 3);
        for (std::size_t row = 0; spell == nullptr && row < rows; ++row) bytes += layout.ends[row] - layout.starts[row];
    }

    // Few values need an escape. So they are copied unseen, and written again if the whole has a byte too many that
    // does.
    std::size_t nulls = 0;
    char* const start = out.room(bytes);
    const char* end = write_rows<false>(start, sources, rows, nulls);
    const std::size_t stray = count_special(start, end) - nulls - (rows * columns.size());
    if (stray > 0) end = write_rows<true>(out.room(bytes + stray), sources, rows, nulls);
    out.advance_to(end);
}

}  // namespace headrace::pg
