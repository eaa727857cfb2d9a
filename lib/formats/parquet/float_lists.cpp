#include "formats/parquet/float_lists.hpp"

#include <parquet/column_reader.h>
#include <parquet/exception.h>

#include <algorithm>
#include <vector>

#include "base/buffer.hpp"
#include "data/batch/cells.hpp"

namespace headrace {
namespace {

/// Decodes one column of a row group. One lane uses it.
///
/// Each number, NULL or empty list has two levels. The repetition level is 0 where a row starts, and the definition
/// level says how much of the path to the number is there.
template <class Physical>
class FloatListsReader {
public:
    FloatListsReader(parquet::RowGroupReader& group, int index, Type type)
        : type_(type),
          pages_(std::static_pointer_cast<parquet::TypedColumnReader<Physical>>(group.Column(index))),
          number_level_(pages_->descr()->max_definition_level()),
          item_level_(number_level_ - (pages_->descr()->schema_node()->is_optional() ? 1 : 0)) {}

    Column operator()(std::size_t rows) {
        const auto lists = std::make_shared<Lists>(pool_.take());
        while (next_ < count_ || refill()) {
            if (repetitions_[next_] == 0) {
                if (lists->offsets.size() == rows) break;
                if (definitions_[next_] < item_level_ - 1) lists->null_rows.push_back(lists->offsets.size());
                lists->offsets.push_back(lists->size());
            }
            take_rest_of_row(*lists);
        }
        if (lists->offsets.size() != rows) throw parquet::ParquetException("a row group has fewer rows than it says");
        lists->offsets.push_back(lists->size());
        const auto items = std::make_shared<const Column>(
            type_.item(), lists->size(),
            ColumnLayout{.validity = bitmap_without(lists->null_items, lists->size(), lists->item_validity),
                         .values = lists->numbers->data(),
                         .owner = lists});
        return {type_,
                rows,
                {.validity = bitmap_without(lists->null_rows, rows, lists->validity),
                 .starts = lists->offsets.data(),
                 .ends = lists->offsets.data() + 1,
                 .items = items,
                 .owner = lists}};
    }

private:
    using Number = Physical::c_type;
    static constexpr std::size_t levels_at_a_time = 8192;

    struct Lists {
        std::shared_ptr<Buffer> numbers;
        std::vector<std::uint32_t> offsets{};
        std::vector<std::size_t> null_rows{};
        std::vector<std::size_t> null_items{};
        std::vector<std::uint8_t> validity{};
        std::vector<std::uint8_t> item_validity{};

        [[nodiscard]] std::uint32_t size() const {
            return static_cast<std::uint32_t>(numbers->size() / sizeof(Number));
        }
    };

    static const std::uint8_t* bitmap_without(const std::vector<std::size_t>& nulls, std::size_t size,
                                              std::vector<std::uint8_t>& bits) {
        if (nulls.empty()) return nullptr;
        bits.assign((size / 8) + 1, 0xFF);
        for (const std::size_t index : nulls) set_bit(bits.data(), index, false);
        return bits.data();
    }

    bool refill() {
        std::int64_t found = 0;
        count_ = static_cast<std::size_t>(
            pages_->ReadBatch(levels_at_a_time, definitions_.data(), repetitions_.data(), numbers_.data(), &found));
        next_ = next_number_ = 0;
        has_only_numbers_ = std::cmp_equal(found, count_);
        return count_ > 0;
    }

    /// As far as the levels at hand go.
    void take_rest_of_row(Lists& lists) {
        constexpr std::size_t most_bytes = std::size_t{1} << 31;
        if (lists.numbers->size() > most_bytes)
            throw parquet::ParquetException("one batch cannot hold more than 2 GiB in a column");
        const std::int16_t* levels = repetitions_.data();
        const auto end = static_cast<std::size_t>(std::find(levels + next_ + 1, levels + count_, 0) - levels);
        if (has_only_numbers_) {
            lists.numbers->append({reinterpret_cast<const char*>(&numbers_[next_]), (end - next_) * sizeof(Number)});
            next_ = end;
        }
        for (; next_ < end; ++next_) {
            const std::int16_t level = definitions_[next_];
            if (level < item_level_) continue;
            if (level < number_level_) lists.null_items.push_back(lists.size());
            lists.numbers->push(level < number_level_ ? Number() : numbers_[next_number_++]);
        }
    }

    Type type_;
    std::shared_ptr<parquet::TypedColumnReader<Physical>> pages_;
    int number_level_;
    int item_level_;
    BufferPool pool_;
    std::vector<std::int16_t> definitions_ = std::vector<std::int16_t>(levels_at_a_time);
    std::vector<std::int16_t> repetitions_ = std::vector<std::int16_t>(levels_at_a_time);
    std::vector<Number> numbers_ = std::vector<Number>(levels_at_a_time);
    std::size_t count_ = 0;  ///< Of the levels at hand.
    std::size_t next_ = 0;
    std::size_t next_number_ = 0;
    bool has_only_numbers_ = false;
};

}  // namespace

FlatColumnReader float_lists_reader(parquet::RowGroupReader& group, const parquet::arrow::SchemaField& field,
                                    Type type) {
    if (!type.list || field.children.size() != 1 || !field.children[0].is_leaf()) return {};
    const int index = field.children[0].column_index;
    const parquet::ColumnDescriptor& column = *group.metadata()->schema()->Column(index);
    if (column.max_repetition_level() != 1) return {};
    if (type.kind == Kind::float32 && column.physical_type() == parquet::Type::FLOAT)
        return FloatListsReader<parquet::FloatType>(group, index, type);
    if (type.kind == Kind::float64 && column.physical_type() == parquet::Type::DOUBLE)
        return FloatListsReader<parquet::DoubleType>(group, index, type);
    return {};
}

}  // namespace headrace
