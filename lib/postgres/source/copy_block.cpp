#include "postgres/source/copy_block.hpp"

#include <limits>
#include <utility>

#include "data/batch/cells.hpp"
#include "data/values/numbers.hpp"
#include "postgres/encode/cells.hpp"

namespace headrace::pg {
namespace {

constexpr std::size_t copy_block_bytes = std::size_t{256} << 10;
constexpr std::size_t copy_header_bytes = 19;

[[noreturn]] void refuse_block() {
    throw Error(ErrorCode::input, "the source's rows do not have the columns that it described");
}

/// One column of a block. Its parts lie in one buffer.
struct Places {
    char* values;
    std::uint32_t* starts;
    std::uint32_t* ends;
    std::uint8_t* validity;
    bool has_nulls = false;
};

void find_cells(const CopyBlock& block, std::span<Places> columns) {
    const char* const bytes = block.bytes->data();
    const std::size_t size = block.bytes->size();
    std::size_t at = block.start;
    for (std::size_t row = 0; row < block.rows; ++row) {
        if (big_endian(load<std::uint16_t>(bytes + at)) != columns.size()) refuse_block();
        at += 2;
        for (Places& column : columns) {
            const std::uint32_t length = big_endian(load<std::uint32_t>(bytes + at));
            at += 4;
            column.starts[row] = static_cast<std::uint32_t>(at);
            if (length == std::numeric_limits<std::uint32_t>::max()) {
                set_bit(column.validity, row, false);
                column.has_nulls = true;
            } else {
                at += length;
            }
            if (at > size) refuse_block();
            column.ends[row] = static_cast<std::uint32_t>(at);
        }
    }
    if (at != size) refuse_block();
}

/// The server counts from 2000, and has the least value for minus infinity.
template <class Number>
Number since_1970(Number number, Number shift) {
    using Limits = std::numeric_limits<Number>;
    if (number == Limits::max() || number == Limits::min()) return number > 0 ? number : -Limits::max();
    if (number >= Limits::max() - shift)
        throw Error(ErrorCode::input, "a timestamp after the year 294246 cannot be converted",
                    "Cast it to text in a `query`.");
    return static_cast<Number>(number + shift);
}

template <class Number>
void decode_numbers(const char* bytes, std::size_t rows, const Places& column, Number shift = 0) {
    for (std::size_t row = 0; row < rows; ++row) {
        auto number = static_cast<Number>(big_endian(load<Number>(bytes + column.starts[row])));
        if (column.starts[row] == column.ends[row]) number = 0;
        if (shift != 0) number = since_1970(number, shift);
        std::memcpy(column.values + (row * sizeof number), &number, sizeof number);
    }
}

void decode_values(const char* bytes, std::size_t rows, const Places& column, Kind kind) {
    switch (kind) {
        case Kind::boolean:
            for (std::size_t row = 0; row < rows; ++row)
                set_bit(reinterpret_cast<std::uint8_t*>(column.values), row, bytes[column.starts[row]] != 0);
            return;
        case Kind::uuid:
            for (std::size_t row = 0; row < rows; ++row)
                std::memcpy(column.values + (row * 16), bytes + column.starts[row], 16);
            return;
        case Kind::int16: return decode_numbers<std::int16_t>(bytes, rows, column);
        case Kind::int32:
        case Kind::float32: return decode_numbers<std::int32_t>(bytes, rows, column);
        case Kind::date: return decode_numbers(bytes, rows, column, days_to_2000);
        case Kind::timestamp:
        case Kind::timestamptz: return decode_numbers(bytes, rows, column, micros_to_2000);
        default: return decode_numbers<std::int64_t>(bytes, rows, column);
    }
}

}  // namespace

CopyReader::CopyReader(Connection& connection, const std::string& select_sql) : connection_(&connection) {
    connection.start_copy_out("COPY (" + select_sql + ") TO STDOUT (FORMAT binary)");
}

std::optional<CopyBlock> CopyReader::next(const BufferPool& buffers) {
    if (ended_) return std::nullopt;
    CopyBlock block{.bytes = buffers.take(), .start = std::exchange(begun_, true) ? 0 : copy_header_bytes};
    block.bytes->resize(0);
    std::size_t last_message = 0;
    // The end mark is a message of its own, of two bytes, or it follows the header.
    connection_->read_copy([&](std::string_view message) {
        last_message = message.size() - (block.rows++ == 0 ? block.start : 0);
        block.bytes->append(message);
        return block.bytes->size() < copy_block_bytes || last_message == 2;
    });
    if (ended_ = last_message == 2; ended_) {
        block.bytes->resize(block.bytes->size() - 2);
        --block.rows;
    } else if (block.bytes->size() < copy_block_bytes) {
        refuse_block();
    }
    return block.rows > 0 ? std::optional(std::move(block)) : std::nullopt;
}

Batch decode_block(const CopyBlock& block, const Schema& schema, Provenance provenance, const BufferPool& buffers) {
    const std::size_t rows = block.rows;
    const auto rounded_up = [](std::size_t size) { return (size + 15) / 16 * 16; };
    const auto values_size = [&](const Field& field) {
        return rounded_up(holds_bytes(field.type) ? 0 : rows * std::max<std::size_t>(fixed_width(field.type), 1));
    };
    const std::size_t offsets_size = rounded_up(rows * sizeof(std::uint32_t));
    const std::size_t validity_size = rounded_up((rows + 7) / 8);
    std::size_t total = 0;
    for (const Field& field : schema.fields()) total += values_size(field) + (2 * offsets_size) + validity_size;

    const auto owner = std::make_shared<std::pair<CopyBlock, std::shared_ptr<Buffer>>>(block, buffers.take());
    owner->second->resize(total);
    auto carve = [next = owner->second->data()](std::size_t size) mutable { return std::exchange(next, next + size); };
    std::vector<Places> places;
    for (const Field& field : schema.fields()) {
        places.push_back(
            {.values = carve(values_size(field)),
             .starts = reinterpret_cast<std::uint32_t*>(carve(offsets_size)),
             .ends = reinterpret_cast<std::uint32_t*>(carve(offsets_size)),
             .validity = static_cast<std::uint8_t*>(std::memset(carve(validity_size), 0xFF, validity_size))});
    }
    find_cells(block, places);

    std::vector<Column> columns;
    for (std::size_t i = 0; i < schema.size(); ++i) {
        const Places& column = places[i];
        ColumnLayout layout{
            .validity = column.has_nulls ? column.validity : nullptr, .values = column.values, .owner = owner};
        if (holds_bytes(schema[i].type)) {
            layout.values = block.bytes->data();
            layout.starts = column.starts;
            layout.ends = column.ends;
            layout.readable_bytes = block.bytes->size() + Buffer::padding;
        } else {
            decode_values(block.bytes->data(), rows, column, schema[i].type.kind);
        }
        columns.emplace_back(schema[i].type, rows, std::move(layout));
    }
    return {schema, std::move(columns), std::move(provenance)};
}

}  // namespace headrace::pg
