#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <deque>
#include <ranges>
#include <utility>
#include <vector>

#include "base/strings.hpp"
#include "data/arrow/geo_metadata.hpp"
#include "data/arrow/slice.hpp"
#include "data/batch/cells.hpp"
#include "data/batch/clocks.hpp"
#include "headrace/arrow.hpp"

namespace headrace {
namespace {

/// Releases those that the consumer has not moved out.
template <class Struct>
class Children {
public:
    Children() = default;
    Children(const Children&) = delete;
    Children& operator=(const Children&) = delete;
    ~Children() {
        for (Struct& child : structs_) {
            if (child.release != nullptr) child.release(&child);
        }
    }

    Struct& add() { return *pointers_.emplace_back(&structs_.emplace_back()); }

    /// Makes `out` the parent of these, and the owner of `data`, which holds them.
    template <class Data>
    void hand_over(std::unique_ptr<Data> data, Struct& out) {
        out.n_children = static_cast<std::int64_t>(pointers_.size());
        out.children = pointers_.data();
        out.private_data = data.release();
        out.release = [](Struct* released) {
            delete static_cast<Data*>(released->private_data);
            released->release = nullptr;
        };
    }

private:
    std::deque<Struct> structs_;
    std::vector<Struct*> pointers_;
};

struct SchemaData {
    std::string format;
    std::string name;
    Buffer metadata;
    Children<ArrowSchema> children;
};

struct ArrayData {
    Column shared;
    std::array<Buffer, 3> copies;
    std::vector<const void*> buffers;
    Children<ArrowArray> children;
};

std::string format_of(Type type, std::string_view zone) {
    static constexpr std::array formats{"b", "s", "i",    "l",   "f",   "g",    "",        "u",
                                        "z", "u", "w:16", "tdD", "ttu", "tsu:", "tsu:UTC", "tin"};
    if (type.list) return "+l";
    if (type.kind == Kind::timestamptz && !zone.empty()) return fmt::format("tsu:{}", zone);
    return type.kind == Kind::decimal ? fmt::format("d:38,{}", type.scale)
                                      : formats.at(static_cast<std::size_t>(type.kind));
}

void hand_over(std::unique_ptr<SchemaData> data, ArrowSchema& out) {
    out = {};
    out.format = data->format.c_str();
    out.name = data->name.c_str();
    out.metadata = data->metadata.data();
    out.flags = ARROW_FLAG_NULLABLE;
    Children<ArrowSchema>& children = data->children;
    children.hand_over(std::move(data), out);
}

/// One column on its way out.
struct Export {
    std::unique_ptr<SchemaData> type = std::make_unique<SchemaData>();
    std::unique_ptr<ArrayData> values = std::make_unique<ArrayData>();
};

void name_extension(const std::string& name, const std::string& details, Buffer& metadata) {
    const std::array<std::string, 4> texts{"ARROW:extension:name", name, "ARROW:extension:metadata", details};
    metadata.push(std::int32_t{texts.size() / 2});
    for (const std::string& text : texts) {
        metadata.push(static_cast<std::int32_t>(text.size()));
        metadata.append(text);
    }
}

/// A value that Arrow cannot take.
struct Unfit {
    std::size_t row;
    std::string_view reason;
    std::string_view remedy;
};

/// Arrow has one offset for all of an array's buffers, so a bitmap has to start where the values do.
const void* aligned_bits(const Column& column, const void* bitmap, Buffer& copy) {
    const auto* bits = static_cast<const std::uint8_t*>(bitmap);
    const std::size_t first = column.layout().bit_offset;
    if (bits == nullptr || first % 8 == 0) return bits != nullptr ? bits + (first / 8) : nullptr;
    const std::size_t bytes = (column.size() / 8) + 1;
    std::memset(copy.room(bytes), 0, bytes);
    for (std::size_t row = 0; row < column.size(); ++row)
        set_bit(copy.as<std::uint8_t>(), row, (bits[(first + row) / 8] >> ((first + row) % 8) & 1) != 0);
    return copy.data();
}

void push_offset(Buffer& offsets, std::size_t end, std::size_t row) {
    if (!std::in_range<std::int32_t>(end)) throw Unfit{row, "a batch cannot hold more than 2 GiB in a column", {}};
    offsets.push(static_cast<std::int32_t>(end));
}

void export_bytes(const Column& column, ArrayData& data) {
    Buffer& offsets = data.copies[1];
    Buffer& bytes = data.copies[2];
    bytes.room(0);
    offsets.push(std::int32_t{0});
    bool cut_in_character = false;
    for (std::size_t row = 0; row < column.size(); ++row) {
        const std::string_view text = column.is_null(row) ? "" : column.text(row);
        cut_in_character |= !text.empty() && (text[0] & 0xC0) == 0x80;
        bytes.append(text);
        push_offset(offsets, bytes.size(), row);
    }
    data.buffers.insert(data.buffers.end(), {offsets.data(), bytes.data()});
    // Arrow's users take text for valid without looking.
    if (column.type().kind == Kind::bytes || (!cut_in_character && is_utf8(bytes.view()))) return;
    for (std::size_t row = 0; row < column.size(); ++row) {
        if (!column.is_null(row) && !is_utf8(column.text(row)))
            throw Unfit{row, "the text is not UTF-8, so it cannot become Arrow's", "Give the input's `encoding`."};
    }
}

void add_child(const Field& field, const Column& column, Export& parent);

void export_lists(const Field& field, const Column& column, Export& lists) {
    ArrayData& data = *lists.values;
    const ColumnLayout& layout = column.layout();
    Buffer& offsets = data.copies[1];
    std::vector<std::uint32_t> items;
    offsets.push(std::int32_t{0});
    for (std::size_t row = 0; row < column.size(); ++row) {
        for (std::uint32_t item = layout.starts[row]; item < layout.ends[row] && !column.is_null(row); ++item)
            items.push_back(item);
        push_offset(offsets, items.size(), row);
    }
    data.buffers.push_back(offsets.data());
    try {
        add_child({.name = "item", .zone = std::string(zone_of(column, field.zone))}, layout.items->take(items), lists);
    } catch (Unfit& unfit) {
        const std::span ends(offsets.as<std::uint32_t>() + 1, column.size());
        unfit.row = static_cast<std::size_t>(std::ranges::upper_bound(ends, unfit.row) - ends.begin());
        throw;
    }
}

void export_intervals(const Column& column, Export& out) {
    const auto at = [&](std::size_t row) { return column.is_null(row) ? Interval() : column.values<Interval>()[row]; };
    const bool durations = std::ranges::all_of(std::views::iota(std::size_t{0}, column.size()), [&](std::size_t row) {
        return at(row).months == 0 && at(row).days == 0;
    });
    Buffer& copy = out.values->copies[1];
    copy.room(0);
    for (std::size_t row = 0; row < column.size(); ++row) {
        Interval span = at(row);
        if (durations) {
            copy.push(span.microseconds);
        } else if (__builtin_mul_overflow(span.microseconds, 1000, &span.microseconds)) {
            throw Unfit{row, "Arrow's intervals cannot hold that many hours", {}};
        } else {
            copy.push(span);
        }
    }
    if (durations) out.type->format = "tDu";
    out.values->buffers.push_back(copy.data());
}

void hand_over(std::unique_ptr<ArrayData> data, std::size_t rows, ArrowArray& out) {
    out = {};
    out.length = static_cast<std::int64_t>(rows);
    out.null_count = data->buffers[0] != nullptr ? -1 : 0;
    out.n_buffers = static_cast<std::int64_t>(data->buffers.size());
    out.buffers = data->buffers.data();
    Children<ArrowArray>& children = data->children;
    children.hand_over(std::move(data), out);
}

void add_child(const Field& field, const Column& column, Export& parent) {
    Export child;
    const Type type = column.type();
    child.type->format = format_of(type, zone_of(column, field.zone));
    child.type->name = is_storable(field.name) ? field.name : printable(field.name, std::string::npos);
    if (type == Type(Kind::bytes) && field.geometry)
        name_extension(interchange::wkb_extension, interchange::geoarrow_metadata(*field.geometry),
                       child.type->metadata);
    if (type == Type(Kind::json) || type == Type(Kind::uuid))
        name_extension("arrow." + type.name(), "", child.type->metadata);

    ArrayData& data = *child.values;
    data.shared = column;
    data.buffers.push_back(aligned_bits(column, column.layout().validity, data.copies[0]));
    if (type.list) {
        export_lists(field, column, child);
    } else if (holds_bytes(type)) {
        export_bytes(column, data);
    } else if (type.kind == Kind::boolean) {
        data.buffers.push_back(aligned_bits(column, column.layout().values, data.copies[1]));
    } else if (type.kind == Kind::interval) {
        export_intervals(column, child);
    } else {
        data.buffers.push_back(column.layout().values);
    }
    hand_over(std::move(child.type), parent.type->children.add());
    hand_over(std::move(child.values), column.size(), parent.values->children.add());
}

}  // namespace

void to_arrow(const Batch& batch, ArrowSchema& schema, ArrowArray& array) {
    Export rows;
    rows.type->format = "+s";
    rows.values->buffers.push_back(nullptr);
    for (std::size_t i = 0; i < batch.columns().size(); ++i) {
        const std::string& name = batch.schema()[i].name;
        try {
            add_child(batch.schema()[i], batch.column(i), rows);
        } catch (const Unfit& unfit) {
            Reject row = batch.reject(unfit.row, std::string(unfit.reason), name);
            row.remedy = unfit.remedy.empty() ? "Correct the row." : unfit.remedy;
            throw Error(std::move(row));
        }
    }
    hand_over(std::move(rows.type), schema);
    hand_over(std::move(rows.values), batch.size(), array);
}

}  // namespace headrace
