// From the literals of ranges, composites and hstores to their binary forms.

#include <algorithm>
#include <string>

#include "base/strings.hpp"
#include "postgres/encode/cells.hpp"

namespace headrace::pg {
namespace {

/// Takes a text in double quotes off the front of `rest`. `doubles` says whether two quotes stand for one. The content
/// lies in `rest` or, if it had escapes, in `scratch`.
std::optional<std::string_view> take_quoted_text(std::string_view& rest, bool doubles, std::string& scratch) {
    const std::size_t close = rest.find('"', 1);
    if (!rest.starts_with('"') || close == std::string_view::npos) return std::nullopt;
    if (const std::string_view plain = rest.substr(1, close - 1);
        plain.find('\\') == std::string_view::npos && !rest.substr(close + 1).starts_with('"')) {
        rest.remove_prefix(close + 1);
        return plain;
    }
    scratch.clear();
    for (std::size_t at = 1; at < rest.size(); ++at) {
        const bool is_escape = rest[at] == '\\' || (doubles && rest.substr(at, 2) == R"("")");
        if (!is_escape && rest[at] == '"') {
            // Taking an escape out could make a character of bytes that are none.
            const bool is_text = is_utf8(rest.substr(0, at));
            rest.remove_prefix(at + 1);
            return is_text ? std::optional<std::string_view>(scratch) : std::nullopt;
        }
        if (is_escape && ++at == rest.size()) break;
        scratch += rest[at];
    }
    return std::nullopt;
}

/// The values between the brackets of one column's literals, as a column of text for each place.
class LiteralParts {
public:
    explicit LiteralParts(std::size_t places) {
        while (builders_.size() < places) builders_.emplace_back(Kind::text);
    }

    /// Adds a row. If the server might read the literal otherwise, it returns false and the row has only NULLs.
    bool add(std::string_view inside) {
        bool is_plain = true;
        for (ColumnBuilder& builder : builders_) {
            if (&builder != builders_.data()) is_plain = is_plain && take_comma(inside);
            is_plain = is_plain && take_part(inside, builder);
        }
        if (is_plain && inside.empty()) {
            ++rows_;
            return true;
        }
        for (ColumnBuilder& builder : builders_) builder.truncate(rows_);
        add_nulls();
        return false;
    }

    void add_nulls() {
        for (ColumnBuilder& builder : builders_) builder.append_null();
        ++rows_;
    }

    [[nodiscard]] Column finish(std::size_t place) { return builders_[place].finish(); }

private:
    static bool take_comma(std::string_view& rest) {
        if (!rest.starts_with(',')) return false;
        rest.remove_prefix(1);
        return true;
    }

    bool take_part(std::string_view& rest, ColumnBuilder& out) {
        if (rest.starts_with('"')) {
            const std::optional<std::string_view> content = take_quoted_text(rest, true, scratch_);
            if (content) out.append_text(*content);
            return content.has_value();
        }
        const auto is_special = [](char c) { return c == ',' || c == '"' || c == '\\' || c == ')' || c == ']'; };
        const std::string_view word(rest.begin(), std::ranges::find_if(rest, is_special));
        word.empty() ? out.append_null() : out.append_text(word);
        rest.remove_prefix(word.size());
        return true;
    }

    std::vector<ColumnBuilder> builders_;
    std::size_t rows_ = 0;
    std::string scratch_;
};

/// The parts of one column's literals, each in its binary form.
struct EncodedParts {
    std::vector<Column> texts;
    std::vector<Cells> cells;
    std::vector<bool> is_sure;  ///< By row.
};

/// `is_enclosed(text)` says whether a literal has the right brackets.
template <class IsEnclosed>
EncodedParts encode_parts(const Column& column, const std::vector<Encoder>& encoders, const Reading& reading,
                          IsEnclosed is_enclosed) {
    LiteralParts parts(encoders.size());
    EncodedParts encoded{.texts = {}, .cells = {}, .is_sure = std::vector<bool>(column.size())};
    for (std::size_t row = 0; row < column.size(); ++row) {
        const std::string_view text = column.is_null(row) ? "" : column.text(row);
        if (text.size() >= 2 && is_enclosed(text)) {
            encoded.is_sure[row] = parts.add(text.substr(1, text.size() - 2));
        } else {
            parts.add_nulls();
        }
    }
    for (std::size_t place = 0; place < encoders.size(); ++place) {
        const Column& texts = encoded.texts.emplace_back(parts.finish(place));
        for (const std::uint32_t row : encoded.cells.emplace_back(encoders[place](texts, reading)).unsure)
            encoded.is_sure[row] = false;
    }
    return encoded;
}

Cells range_cells(const Column& column, const std::vector<Encoder>& encoders, const Reading& reading) {
    enum Flag : std::uint8_t { empty = 1, has_lower = 2, has_upper = 4, no_lower_bound = 8, no_upper_bound = 16 };
    const EncodedParts bounds = encode_parts(column, encoders, reading, [](std::string_view text) {
        return (text.front() == '[' || text.front() == '(') && (text.back() == ']' || text.back() == ')');
    });
    return varying_cells(column, reading, [&](std::size_t row, Buffer& out) {
        const std::string_view text = column.text(row);
        if (!bounds.is_sure[row]) {
            out.push(empty);
            return text == "empty";
        }
        const int lower = bounds.texts[0].is_null(row) ? no_lower_bound : (text.front() == '[' ? has_lower : 0);
        const int upper = bounds.texts[1].is_null(row) ? no_upper_bound : (text.back() == ']' ? has_upper : 0);
        out.push(static_cast<std::uint8_t>(lower | upper));
        for (std::size_t side = 0; side < 2; ++side) {
            if (!bounds.texts[side].is_null(row)) append_part(out, bounds.texts[side], bounds.cells[side], row);
        }
        return true;
    });
}

Cells composite_cells(const Column& column, const std::vector<Encoder>& encoders,
                      const std::vector<TypeMember>& members, const Reading& reading) {
    const EncodedParts parts = encode_parts(
        column, encoders, reading, [](std::string_view text) { return text.front() == '(' && text.back() == ')'; });
    return varying_cells(column, reading, [&](std::size_t row, Buffer& out) {
        if (!parts.is_sure[row]) return false;
        out.push(big_endian(static_cast<std::uint32_t>(members.size())));
        for (std::size_t place = 0; place < members.size(); ++place) {
            out.push(big_endian(members[place].oid));
            append_part(out, parts.texts[place], parts.cells[place], row);
        }
        return true;
    });
}

/// Takes keys and values in quotes, as the server writes them.
bool put_hstore(std::string_view text, Buffer& out) {
    const auto take = [&](std::string_view word) {
        const bool is_there = text.starts_with(word);
        if (is_there) text.remove_prefix(word.size());
        return is_there;
    };
    std::string scratch;
    const auto take_text = [&] {
        const std::optional<std::string_view> content = take_quoted_text(text, false, scratch);
        if (!content) return false;
        out.push(big_endian(static_cast<std::uint32_t>(content->size())));
        out.append(*content);
        return true;
    };
    const std::size_t start = out.size();
    std::uint32_t pairs = 0;
    out.push(pairs);
    for (; !text.empty(); ++pairs) {
        if ((pairs > 0 && !take(", ") && !take(",")) || !take_text() || !take("=>")) return false;
        if (take("NULL")) {
            out.push(std::int32_t{-1});
        } else if (!take_text()) {
            return false;
        }
    }
    put(out.data() + start, pairs);
    return true;
}

}  // namespace

Encoder literal_encoder(const ColumnType& to) {
    if (to.codec == Codec::hstore) return each_text(&put_hstore);
    std::vector<Encoder> encoders;
    for (const TypeMember& member : to.members) {
        if (!encoders.emplace_back(choose_encoder(Kind::text, member.type))) return {};
    }
    if (to.codec == Codec::range) {
        return [bounds = std::vector(2, encoders.at(0))](const Column& column, const Reading& reading) {
            return range_cells(column, bounds, reading);
        };
    }
    return [encoders, members = to.members](const Column& column, const Reading& reading) {
        return composite_cells(column, encoders, members, reading);
    };
}

}  // namespace headrace::pg
