// Arrays of one dimension, from lists and from plain literals.

#include <algorithm>
#include <string>

#include "base/strings.hpp"
#include "data/batch/cells.hpp"
#include "postgres/encode/cells.hpp"

namespace headrace::pg {
namespace {

/// Reads one element off the front of `rest`, or returns false if the server might read it otherwise.
bool take_element(std::string_view& rest, ColumnBuilder& items) {
    if (!rest.starts_with('"')) {
        const std::string_view word = rest.substr(0, rest.find(','));
        if (word.empty() || word != trim(word) || word.find_first_of("{}\"\\") != std::string_view::npos) return false;
        rest.remove_prefix(word.size());
        if (word.size() == 4 && ascii_lower(word) == "null") {
            items.append_null();
        } else {
            items.append_text(word);
        }
        return true;
    }
    std::string content;
    for (std::size_t at = 1; at < rest.size(); ++at) {
        if (rest[at] == '"') {
            items.append_text(content);
            rest.remove_prefix(at + 1);
            return true;
        }
        if (rest[at] == '\\' && ++at == rest.size()) break;
        content += rest[at];
    }
    return false;
}

bool take_literal(std::string_view text, ColumnBuilder& items) {
    if (text.size() < 2 || text.front() != '{' || text.back() != '}' || !is_utf8(text)) return false;
    text = text.substr(1, text.size() - 2);
    if (text.empty()) return true;
    while (take_element(text, items)) {
        if (text.empty()) return true;
        if (text[0] != ',') return false;
        text.remove_prefix(1);
    }
    return false;
}

/// Row i has items[starts[i], ends[i]). `sound(row)` says whether that is all there is to know.
template <class Sound>
Cells arrays_of(const Column& column, const Column& items, const std::uint32_t* starts, const std::uint32_t* ends,
                const Cells& elements, std::uint32_t element_oid, const Reading& reading, Sound sound) {
    return varying_cells(column, reading, [&](std::size_t row, Buffer& out) {
        const auto unsure = std::ranges::lower_bound(elements.unsure, starts[row]);
        if (!sound(row) || (unsure != elements.unsure.end() && *unsure < ends[row])) return false;
        const std::uint32_t count = ends[row] - starts[row];
        // Dimensions, a flag for NULLs that the server works out for itself, and the type.
        for (const std::uint32_t field : {count > 0 ? 1U : 0U, 0U, element_oid}) out.push(big_endian(field));
        if (count == 0) return true;
        for (const std::uint32_t field : {count, 1U}) out.push(big_endian(field));
        for (std::size_t item = starts[row]; item < ends[row]; ++item) append_part(out, items, elements, item);
        return true;
    });
}

Cells from_lists(const Column& column, const Encoder& encode, std::uint32_t element_oid, const Reading& reading) {
    // The column may be a small part of one whose items it shares.
    std::vector<std::uint32_t> used;
    std::vector<std::uint32_t> offsets{0};
    for (std::size_t row = 0; row < column.size(); ++row) {
        for (std::uint32_t item = column.layout().starts[row]; !column.is_null(row) && item < column.layout().ends[row];
             ++item)
            used.push_back(item);
        offsets.push_back(static_cast<std::uint32_t>(used.size()));
    }
    const Column items = column.layout().items->take(used);
    return arrays_of(column, items, offsets.data(), offsets.data() + 1, encode(items, reading), element_oid, reading,
                     [](std::size_t) { return true; });
}

Cells from_literals(const Column& column, const Encoder& encode, std::uint32_t element_oid, const Reading& reading) {
    ColumnBuilder builder(Kind::text);
    std::vector<std::uint32_t> offsets{0};
    std::vector<bool> plain(column.size());
    for (std::size_t row = 0; row < column.size(); ++row) {
        plain[row] = !column.is_null(row) && take_literal(column.text(row), builder);
        offsets.push_back(static_cast<std::uint32_t>(builder.size()));
    }
    const Column items = builder.finish();
    return arrays_of(column, items, offsets.data(), offsets.data() + 1, encode(items, reading), element_oid, reading,
                     [&](std::size_t row) -> bool { return plain[row]; });
}

}  // namespace

Encoder array_encoder(Type from, const ColumnType& to) {
    Encoder encode = choose_encoder(from.list ? from.item() : Type(Kind::text), to.element());
    if (!encode) return {};
    return [encode = std::move(encode), oid = to.oid](const Column& column, const Reading& reading) {
        return column.type().list ? from_lists(column, encode, oid, reading)
                                  : from_literals(as_text(column), encode, oid, reading);
    };
}

}  // namespace headrace::pg
