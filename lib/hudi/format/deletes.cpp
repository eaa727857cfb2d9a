#include "hudi/format/deletes.hpp"

#include <fmt/format.h>

#include "formats/avro/cursor.hpp"
#include "hudi/faults.hpp"
#include "hudi/format/ordering.hpp"

namespace headrace::hudi {
namespace {

constexpr int decimal_scale = 15;

std::string_view nullable_text(Cursor& datum) {
    const std::int64_t branch = datum.zigzag();
    if (branch != 0 && branch != 1) throw Damaged("a delete's key is neither null nor text");
    return branch == 1 ? datum.counted() : "";
}

Int128 big_integer(std::string_view bytes) {
    if (bytes.size() > sizeof(Int128)) throw Damaged("a delete's ordering value has too many digits");
    Int128 number = !bytes.empty() && (bytes[0] & 0x80) != 0 ? -1 : 0;
    for (const char c : bytes) number = number << 8 | static_cast<std::uint8_t>(c);
    return number;
}

void read_ordering(Cursor& datum, Delete& entry) {
    switch (const std::int64_t branch = datum.zigzag()) {
        case 0: break;
        case 1: entry.ordering = ordering_of(datum.byte() != 0); break;
        case 2:
        case 3: set_ordering(entry, datum.zigzag(), branch == 3); break;
        case 4: entry.ordering = ordering_of(datum.little_endian<float>()); break;
        case 5: entry.ordering = ordering_of(datum.little_endian<double>()); break;
        case 6:
        case 7: entry.ordering = ordering_of_text(datum.counted()); break;
        case 8: entry.ordering = ordering_of(static_cast<std::int32_t>(datum.zigzag())); break;
        case 9: entry.ordering = ordering_of_decimal(big_integer(datum.counted()), decimal_scale); break;
        case 10:
        case 11: entry.ordering = ordering_of(datum.zigzag()); break;
        default: throw Damaged(fmt::format("a delete's ordering value of kind {} is not supported", branch));
    }
}

}  // namespace

void set_ordering(Delete& entry, std::int64_t number, bool is_long) {
    if (number == 0) return;
    entry.ordering = is_long ? ordering_of(number) : ordering_of(static_cast<std::int32_t>(number));
    if (is_long) entry.plain_long = number;
}

std::vector<Delete> read_deletes(std::string_view content) {
    Cursor block(content);
    const auto version = block.big_endian<std::int32_t>();
    Cursor payload(block.take(block.big_endian<std::int32_t>()));
    if (version == 1 || version == 2) return read_kryo_deletes(payload.rest());
    if (version != 3) throw Damaged(fmt::format("delete blocks of version {} are not supported", version));
    std::vector<Delete> deletes;
    payload.each_item([&] {
        Delete& entry = deletes.emplace_back(std::string(nullable_text(payload)));
        nullable_text(payload);
        read_ordering(payload, entry);
    });
    return deletes;
}

}  // namespace headrace::hudi
