#include "data/batch/spilled_batch.hpp"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "base/buffer.hpp"
#include "data/batch/cells.hpp"
#include "data/batch/clocks.hpp"

namespace headrace {
namespace {

/// Each part starts at a multiple of this, so that it can be used where it lies.
constexpr std::size_t alignment = 16;

/// What precedes a column's parts. Only the process that wrote it reads it.
struct Header {
    Type type{};
    std::size_t size = 0;
    std::size_t bit_offset = 0;
    bool has_validity = false;
    bool has_absent = false;
    bool has_items = false;
};
static_assert(std::is_trivially_copyable_v<Header>);

std::size_t aligned(std::size_t bytes) {
    return (bytes + alignment - 1) / alignment * alignment;
}

void put(std::string& out, const void* bytes, std::size_t size) {
    if (size > 0) out.append(static_cast<const char*>(bytes), size);
    out.resize(aligned(out.size()));
}

/// The bitmaps are copied by whole bytes, so they keep a part of their offset.
void put_column(std::string& out, const Column& column) {
    const ColumnLayout& layout = column.layout();
    const Header header{.type = column.type(),
                        .size = column.size(),
                        .bit_offset = layout.bit_offset % 8,
                        .has_validity = layout.validity != nullptr,
                        .has_absent = layout.absent != nullptr,
                        .has_items = layout.items != nullptr};
    put(out, &header, sizeof header);
    if (header.size == 0) {
        if (header.has_items) put_column(out, column.type().list ? layout.items->slice(0, 0) : *layout.items);
        return;
    }
    const auto put_bits = [&](const void* bits) {
        if (bits == nullptr) return;
        put(out, static_cast<const char*>(bits) + (layout.bit_offset / 8), (header.bit_offset + header.size + 7) / 8);
    };
    put_bits(layout.validity);
    put_bits(layout.absent);
    if (column.type().list || holds_bytes(column.type())) {
        std::vector<std::uint32_t> offsets{0};
        std::vector<std::uint32_t> items;
        for (std::size_t row = 0; row < header.size; ++row) {
            const std::uint32_t length = column.is_null(row) ? 0 : layout.ends[row] - layout.starts[row];
            offsets.push_back(offsets.back() + length);
            for (std::uint32_t i = 0; column.type().list && i < length; ++i) items.push_back(layout.starts[row] + i);
        }
        put(out, offsets.data(), offsets.size() * sizeof(std::uint32_t));
        if (column.type().list) return put_column(out, layout.items->take(items));
        for (std::size_t row = 0; row < header.size; ++row) {
            if (!column.is_null(row)) out += column.text(row);
        }
        put(out, nullptr, 0);
    } else if (column.type().kind == Kind::boolean) {
        put_bits(layout.values);
    } else {
        put(out, layout.values, header.size * fixed_width(column.type()));
    }
    if (has_own_offsets(column)) {
        const std::size_t first = std::min(layout.bit_offset - header.bit_offset, layout.items->size());
        put_column(out,
                   layout.items->slice(first, std::min(header.bit_offset + header.size, layout.items->size() - first)));
    } else if (header.has_items) {
        put_column(out, *layout.items);
    }
}

Column take_column(const char*& at, const std::shared_ptr<Buffer>& owner) {
    const auto take = [&](std::size_t size) { return std::exchange(at, at + aligned(size)); };
    Header header;
    std::memcpy(&header, take(sizeof header), sizeof header);
    ColumnLayout layout{.bit_offset = header.bit_offset, .owner = owner};
    const auto take_bits = [&] {
        return reinterpret_cast<const std::uint8_t*>(take((header.bit_offset + header.size + 7) / 8));
    };
    if (header.size > 0) {
        if (header.has_validity) layout.validity = take_bits();
        if (header.has_absent) layout.absent = take_bits();
        if (header.type.list || holds_bytes(header.type)) {
            layout.starts = reinterpret_cast<const std::uint32_t*>(take((header.size + 1) * sizeof(std::uint32_t)));
            layout.ends = layout.starts + 1;
            if (!header.type.list) layout.values = take(layout.readable_bytes = layout.starts[header.size]);
        } else {
            layout.values = header.type.kind == Kind::boolean ? static_cast<const void*>(take_bits())
                                                              : take(header.size * fixed_width(header.type));
        }
    }
    if (header.has_items) layout.items = std::make_shared<const Column>(take_column(at, owner));
    return {header.type, header.size, std::move(layout)};
}

}  // namespace

SpilledBatch::SpilledBatch(const Batch& batch, std::shared_ptr<SpillFile> file)
    : file_(std::move(file)),
      offset_(file_->size()),
      schema_(batch.schema()),
      origin_(batch.provenance()),
      target_(batch.target()) {
    if (batch.changes() != nullptr) changes_ = *batch.changes();
    std::string bytes;
    bytes.reserve(approximate_bytes(batch));
    for (const Column& column : batch.columns()) put_column(bytes, column);
    for (std::optional<Column>* column : {&origin_.lines, &origin_.raw}) {
        if (*column) put_column(bytes, std::exchange(**column, {}));
    }
    bytes_ = bytes.size();
    file_->append(bytes);
}

Batch SpilledBatch::read() const {
    const auto buffer = std::make_shared<Buffer>();
    buffer->append(file_->read(offset_, bytes_));
    const char* at = buffer->data();
    std::vector<Column> columns;
    while (columns.size() < schema_.size()) columns.push_back(take_column(at, buffer));
    Provenance origin = origin_;
    for (std::optional<Column>* column : {&origin.lines, &origin.raw}) {
        if (*column) *column = take_column(at, buffer);
    }
    const Batch batch = Batch(schema_, std::move(columns), std::move(origin)).with_target(target_);
    return changes_ ? batch.with_changes(*changes_) : batch;
}

}  // namespace headrace
