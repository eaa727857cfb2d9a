// The little of Kryo 4 that delete blocks use, up to table version 5.

#include <fmt/format.h>

#include <bit>
#include <map>

#include "formats/avro/cursor.hpp"
#include "hudi/faults.hpp"
#include "hudi/format/deletes.hpp"
#include "hudi/format/java_text.hpp"
#include "hudi/format/ordering.hpp"

namespace headrace::hudi {
namespace {

enum Tag : std::uint8_t { null, by_name, int32, string, float32, boolean, int64 = 9, float64 };

class Kryo {
public:
    explicit Kryo(std::string_view payload) : input_(payload) {}

    std::vector<Delete> read_array() {
        if (!class_name().starts_with("[L") || input_.varint() != 1) throw Damaged("its deletes are not a Kryo array");
        objects_.emplace_back();
        std::vector<Delete> deletes;
        for (std::uint64_t left = input_.varint(); left > 1; --left) deletes.push_back(read_entry(true));
        return deletes;
    }

private:
    const std::string& class_name() {
        if (input_.varint() != by_name) throw Damaged("a delete is not a Kryo object");
        return named_class();
    }

    const std::string& named_class() {
        const auto [known, is_new] = classes_.try_emplace(input_.varint());
        if (is_new) known->second = read_text();
        return known->second;
    }

    /// Reads a mark, and then the object unless the mark refers back to one.
    template <class Read>
    Delete marked(Read read) {
        const std::uint64_t mark = input_.varint();
        if (mark == 0) return {};
        if (mark > 1 && mark - 2 >= objects_.size()) throw Damaged("a Kryo reference leads nowhere");
        if (mark > 1) return objects_[mark - 2];
        const std::size_t place = objects_.size();
        objects_.emplace_back();
        Delete object = read();
        return objects_[place] = std::move(object);
    }

    std::string marked_text() {
        return marked([&] { return Delete{.key = read_text()}; }).key;
    }

    Delete read_entry(bool may_be_record) {
        const std::string& name = class_name();
        if (name.ends_with(".HoodieKey")) {
            return marked([&] {
                marked_text();
                return Delete{.key = marked_text()};
            });
        }
        if (!may_be_record || !name.ends_with(".DeleteRecord")) throw Damaged("a delete is of the class " + name);
        return marked([&] {
            Delete entry = read_entry(false);
            read_ordering(entry);
            return entry;
        });
    }

    void read_ordering(Delete& entry) {
        switch (const std::uint64_t tag = input_.varint()) {
            case null: break;
            case int32:
            case int64: set_ordering(entry, input_.zigzag(true), tag == int64); break;
            case string: entry.ordering = ordering_of_text(marked_text()); break;
            case float32: entry.ordering = ordering_of(std::bit_cast<float>(input_.big_endian<std::uint32_t>())); break;
            case float64:
                entry.ordering = ordering_of(std::bit_cast<double>(input_.big_endian<std::uint64_t>()));
                break;
            case boolean: entry.ordering = ordering_of(input_.byte() != 0); break;
            default:
                throw Damaged(fmt::format("a delete's ordering value of Kryo's class {} is not supported",
                                          tag == by_name ? named_class() : std::to_string(tag)));
        }
    }

    std::string read_text() {
        std::uint8_t next = input_.byte();
        if (next < 0x80) {
            std::string ascii;
            for (; next < 0x80; next = input_.byte()) ascii += static_cast<char>(next);
            return ascii + static_cast<char>(next & 0x7F);
        }
        std::u16string units;
        for (std::uint64_t left = (next & 0x3FU) | ((next & 0x40) != 0 ? input_.varint() << 6 : 0); left > 1; --left) {
            const unsigned first = input_.byte();
            const int tails = first < 0x80 ? 0 : (first < 0xE0 ? 1 : 2);
            unsigned unit = tails == 0 ? first : first & 0x3FU >> tails;
            for (int i = 0; i < tails; ++i) unit = unit << 6 | (input_.byte() & 0x3FU);
            units += static_cast<char16_t>(unit);
        }
        return from_utf16(units);
    }

    Cursor input_;
    std::map<std::uint64_t, std::string> classes_;
    std::vector<Delete> objects_;  ///< A string is held as a key.
};

}  // namespace

std::vector<Delete> read_kryo_deletes(std::string_view payload) {
    return Kryo(payload).read_array();
}

}  // namespace headrace::hudi
