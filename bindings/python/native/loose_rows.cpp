#include "loose_rows.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <memory>

#include "clocks.hpp"

namespace binding {
namespace {

using namespace headrace;

/// A sink may read this far past a value's end, if it is told so.
constexpr std::size_t padding = 128;

constexpr unsigned bit_of(Kind kind) {
    return 1U << static_cast<unsigned>(kind);
}

std::size_t item_bytes(Kind kind) {
    return kind == Kind::float32 ? sizeof(float) : sizeof(double);
}

/// The kinds that one column's values have.
struct Kinds {
    /// Bytes, JSON and lists reach a column in ways that their text would not.
    [[nodiscard]] bool can_take(const Cell& cell) const {
        if (set == 0) return true;
        const unsigned both = set | bit_of(*cell.kind);
        const bool may_be_text =
            (both & (bit_of(Kind::bytes) | bit_of(Kind::json))) == 0 && shape == Cell::Shape::plain;
        return cell.shape == shape && (std::has_single_bit(both) || may_be_text);
    }

    void add(const Cell& cell) {
        if (cell.length != length) length = set == 0 ? cell.length : 0;
        shape = cell.shape;
        if (cell.has_bytes()) bytes += static_cast<std::size_t>(cell.length);
        set |= bit_of(*cell.kind);
        has_offsets |= cell.kind == Kind::timestamptz && cell.length != only_utc;
        exact_as_floats &= cell.kind != Kind::int64 || (cell.bits >= -(1LL << 53) && cell.bits <= 1LL << 53);
    }

    [[nodiscard]] Field field(const Field& named) const {
        const std::string& name = named.name;
        if (shape == Cell::Shape::geometry) return {.name = name, .type = Kind::bytes, .geometry = Geometry()};
        if (shape == Cell::Shape::list) {
            const auto kind = static_cast<Kind>(std::countr_zero(set));
            return {.name = name,
                    .type = Type::list_of(kind),
                    .list_size = static_cast<std::size_t>(length) / item_bytes(kind)};
        }
        if (set == bit_of(Kind::timestamptz)) return {.name = name, .type = Kind::timestamptz, .zone = named.zone};
        // Labels hash the text of a mixed column, so its instants stay spelt in UTC. The zone tells the sink to look
        // for their offsets.
        if (has_offsets) return {.name = name, .zone = "UTC"};
        constexpr unsigned plain_numbers = bit_of(Kind::int64) | bit_of(Kind::float64);
        if (set == plain_numbers && exact_as_floats) return {name, Kind::float64};
        if (std::has_single_bit(set) && set != bit_of(Kind::decimal))
            return {name, static_cast<Kind>(std::countr_zero(set))};
        const bool numbers = set != 0 && (set & ~(plain_numbers | bit_of(Kind::decimal))) == 0;
        return {name, Kind::text, numbers ? std::optional(decimals_as_text) : std::nullopt};
    }

    unsigned set = 0;
    std::size_t bytes = 0;
    Cell::Shape shape = Cell::Shape::plain;
    std::int32_t length = 0;  ///< That of all cells, or 0 if they differ.
    bool exact_as_floats = true;
    bool has_offsets = false;
};

std::string text_of(const Cell& cell, const LooseRows& rows);

/// One column's buffers. A row that is given no cell is absent.
class Filling {
public:
    Filling(Type type, std::size_t size, std::size_t bytes = 0)
        : kind_(type.kind), is_list_(type.list), size_(size), valid_((size / 8) + 1), absent_(valid_.size(), 0xFF) {
        if (varies()) {
            bounds_.resize(2 * size);
            values_.reserve(bytes + padding);
        } else {
            values_.resize(size * width());
        }
    }

    void set(std::size_t row, const Cell& cell, const LooseRows& rows) {
        const auto bit = static_cast<std::uint8_t>(1U << (row % 8));
        absent_[row / 8] &= static_cast<std::uint8_t>(~bit);
        ++given_;
        if (!cell.kind) return;
        valid_[row / 8] |= bit;
        ++not_null_;
        if (cell.kind == Kind::timestamptz && cell.length != only_utc) {
            offsets_.resize(size_, only_utc);
            offsets_[row] = cell.length;
        }
        if (varies()) {
            bounds_[row] = items();
            if (cell.has_bytes() && cell.kind != Kind::uuid) {
                values_ += rows.bytes_of(cell);
            } else {
                values_ += text_of(cell, rows);
            }
            bounds_[size_ + row] = items();
        } else if (kind_ == Kind::boolean) {
            if (cell.bits != 0) values_[row / 8] = static_cast<char>(values_[row / 8] | bit);
        } else if (kind_ == Kind::uuid) {
            std::memcpy(&values_[row * 16], rows.bytes_of(cell).data(), 16);
        } else if (kind_ == Kind::interval) {
            store(row, Interval{.microseconds = cell.bits});
        } else if (kind_ == Kind::date) {
            store(row, static_cast<std::int32_t>(cell.bits));
        } else if (kind_ != cell.kind) {
            store(row, static_cast<double>(cell.bits));
        } else {
            store(row, cell.bits);
        }
    }

    [[nodiscard]] Column finish() && {
        const std::size_t item_count = items();
        values_.append(padding, '\0');
        const auto kept = std::make_shared<const Filling>(std::move(*this));
        std::shared_ptr<const Column> inner = kept->offsets_.empty() ? nullptr : offsets_column(kept->offsets_);
        if (kept->is_list_) {
            inner = std::make_shared<const Column>(kept->kind_, item_count,
                                                   ColumnLayout{.values = kept->values_.data(), .owner = kept});
        }
        return {kept->is_list_ ? Type::list_of(kept->kind_) : Type(kept->kind_),
                kept->size_,
                {.validity = kept->not_null_ < kept->size_ ? kept->valid_.data() : nullptr,
                 .absent = kept->given_ < kept->size_ ? kept->absent_.data() : nullptr,
                 .values = kept->values_.data(),
                 .starts = kept->varies() ? kept->bounds_.data() : nullptr,
                 .ends = kept->varies() ? kept->bounds_.data() + kept->size_ : nullptr,
                 .readable_bytes = kept->values_.size(),
                 .items = std::move(inner),
                 .owner = kept}};
    }

private:
    [[nodiscard]] bool varies() const { return is_list_ || (kind_ >= Kind::decimal && kind_ <= Kind::json); }
    /// How many bytes the values so far have or, if they are lists, how many numbers.
    [[nodiscard]] std::uint32_t items() const {
        return static_cast<std::uint32_t>(values_.size() / (is_list_ ? item_bytes(kind_) : 1));
    }
    [[nodiscard]] std::size_t width() const {
        if (kind_ == Kind::uuid || kind_ == Kind::interval) return 16;
        return kind_ == Kind::boolean ? 1 : (kind_ == Kind::date ? 4 : 8);
    }
    template <class T>
    void store(std::size_t row, T value) {
        std::memcpy(&values_[row * sizeof value], &value, sizeof value);
    }

    Kind kind_;
    bool is_list_;
    std::size_t size_;
    std::vector<std::uint8_t> valid_;
    std::vector<std::uint8_t> absent_;
    std::string values_;
    std::vector<std::uint32_t> bounds_;  ///< The starts, and then the ends.
    std::vector<std::int32_t> offsets_;  ///< Empty while no instant has one.
    std::size_t given_ = 0;
    std::size_t not_null_ = 0;
};

std::string text_of(const Cell& cell, const LooseRows& rows) {
    if (!cell.kind) return {};
    if (cell.kind == Kind::int64) return std::to_string(cell.bits);
    const bool is_list = cell.shape == Cell::Shape::list;
    if (cell.has_bytes() && cell.kind != Kind::uuid && !is_list) return std::string(rows.bytes_of(cell));
    Filling alone(is_list ? Type::list_of(*cell.kind) : Type(*cell.kind), 1);
    alone.set(0, cell, rows);
    return std::move(alone).finish().value(0).as<std::string>();
}

/// A reject with the header and the reading of a row of text that has the right width.
Reject reject_of_width(const Schema& names, std::size_t width) {
    std::vector<Field> fields;
    for (std::size_t i = 0; i < std::min(width, names.size()); ++i) fields.push_back({.name = names[i].name});
    if (fields.empty()) return {};
    const std::vector<Value> nulls(fields.size());
    BatchBuilder row(Schema(std::move(fields), names.match()));
    row.append(nulls);
    return row.finish().reject(0, {});
}

Reject wrong_width(const LooseRows& rows, std::size_t record, const Schema& names, std::size_t width) {
    const std::span<const Cell> cells = rows.cells_of(record);
    Reject reject = reject_of_width(names, width);
    reject.line = rows.records[record].number;
    reject.error = "the row has " + std::to_string(cells.size()) + (cells.size() == 1 ? " value" : " values") +
                   ", but should have " + std::to_string(width);
    reject.raw.clear();
    for (const Cell& cell : cells) {
        std::string text = text_of(cell, rows);
        if (cell.kind && (text.empty() || text.find_first_of(",\"\r\n") != std::string::npos)) {
            std::string quoted = "\"";
            for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
            text = quoted + '"';
        }
        reject.raw += (&cell == cells.data() ? "" : ",") + text;
    }
    return reject;
}

Batch batch_of(const LooseRows& rows, std::span<const std::size_t> records, std::span<const Kinds> kinds,
               const Schema& names, Provenance origin) {
    std::vector<Field> fields;
    std::vector<Filling> fillings;
    for (std::size_t i = 0; i < names.size(); ++i)
        fillings.emplace_back(fields.emplace_back(kinds[i].field(names[i])).type, records.size(), kinds[i].bytes);
    const auto lines = std::make_shared<std::vector<std::uint64_t>>();
    for (const std::size_t record : records) {
        for (const Cell& cell : rows.cells_of(record)) fillings[cell.field].set(lines->size(), cell, rows);
        lines->push_back(origin.first_line + rows.records[record].number);
    }
    std::vector<Column> columns;
    for (Filling& filling : fillings) columns.push_back(std::move(filling).finish());
    origin.first_line = lines->front();
    if (lines->back() - lines->front() >= lines->size())
        origin.lines = Column(Kind::int64, lines->size(), {.values = lines->data(), .owner = lines});
    return {Schema(std::move(fields), names.match()), std::move(columns), std::move(origin)};
}

}  // namespace

std::size_t usual_width(const LooseRows& rows) {
    std::map<std::size_t, std::size_t> counts;
    for (std::size_t record = 0; record < rows.records.size(); ++record) {
        if (!rows.records[record].keyed) ++counts[rows.cells_of(record).size()];
    }
    std::size_t usual = 0;
    std::size_t most = 0;
    for (const auto& [width, count] : counts) {
        if (count >= most) usual = width;
        most = std::max(most, count);
    }
    return usual;
}

Chunk to_chunk(LooseRows rows, const Schema& names, std::size_t width, const Provenance& origin) {
    Chunk chunk;
    chunk.rejects = std::move(rows.rejects);
    std::vector<std::size_t> records;
    std::vector<Kinds> kinds(names.size());
    const auto end_batch = [&] {
        if (!records.empty()) chunk.batches.push_back(batch_of(rows, records, kinds, names, origin));
        records.clear();
        std::ranges::fill(kinds, Kinds());
    };
    for (std::size_t record = 0; record < rows.records.size(); ++record) {
        const std::span<const Cell> cells = rows.cells_of(record);
        if (!rows.records[record].keyed && cells.size() != width) {
            chunk.rejects.push_back(wrong_width(rows, record, names, width));
            continue;
        }
        if (names.empty()) {
            chunk.rejects.push_back({.line = rows.records[record].number, .error = "the row is empty"});
            continue;
        }
        if (std::ranges::any_of(cells,
                                [&](const Cell& cell) { return cell.kind && !kinds[cell.field].can_take(cell); }))
            end_batch();
        for (const Cell& cell : cells) {
            if (cell.kind) kinds[cell.field].add(cell);
        }
        records.push_back(record);
    }
    end_batch();
    for (Reject& reject : chunk.rejects) {
        reject.input = origin.input;
        reject.line += origin.first_line;
    }
    return chunk;
}

}  // namespace binding
