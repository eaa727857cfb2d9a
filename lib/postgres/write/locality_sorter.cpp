#include "postgres/write/locality_sorter.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/hash.hpp"
#include "data/values/numbers.hpp"
#include "postgres/write/partition_hash.hpp"

namespace headrace::pg {
namespace {

constexpr std::size_t window_bytes = std::size_t{8} << 20;
/// Fewer rows gain little, and in their own order the first bad one is found first.
constexpr std::size_t least_window_bytes = std::size_t{2} << 20;
/// More than the sockets' buffers hold.
constexpr std::size_t windows_remembered = 8;
/// A COPY keeps buffers for 32 partitions. Sorting outright would cost more than it saves, since each partition's
/// buffer would be made anew for its few rows; so rows stay mixed among this many.
constexpr std::uint32_t partitions_at_a_time = 16;
constexpr std::uint32_t index_groups = 4096;

bool is_signed_number(Codec codec) {
    return codec == Codec::int2 || codec == Codec::int4 || codec == Codec::int8 || codec == Codec::date ||
           codec == Codec::timestamp || codec == Codec::timestamptz;
}

/// The first eight bytes, as a number that sorts like them.
std::uint64_t prefix_of(std::string_view cell) {
    const std::uint64_t word = big_endian(load<std::uint64_t>(cell.data()));
    return cell.size() >= 8 ? word : word & ~(~std::uint64_t{0} >> (8 * cell.size()));
}

std::optional<std::size_t> sent_as(const Mapping& mapping, const ColumnList& columns, const std::string& name) {
    const std::optional<std::size_t> binding = mapping.binding_of(name);
    return binding && std::ranges::binary_search(columns, *binding) ? binding : std::nullopt;
}

}  // namespace

bool defaults_show_order(const Mapping& mapping, const ColumnList& columns) {
    return std::ranges::any_of(mapping.table->columns, [&](const TableColumn& column) {
        const bool calls = column.default_sql.find('(') != std::string::npos && column.default_sql != "now()";
        return !column.generated && (column.from_sequence() || calls) && !sent_as(mapping, columns, column.name);
    });
}

std::optional<LocalitySorter> LocalitySorter::make(const Mapping& mapping, const ColumnList& columns) {
    const std::optional<Locality>& locality = mapping.table->locality;
    if (!locality) return std::nullopt;
    const std::optional<std::size_t> binding = sent_as(mapping, columns, locality->column);
    if (!binding || defaults_show_order(mapping, columns)) return std::nullopt;
    const ColumnType& type = mapping.bindings[*binding].column->type;
    const bool is_known = is_signed_number(type.codec) || type.codec == Codec::uuid || type.codec == Codec::text;
    if (type.array || (!is_known && locality->by != Locality::By::list)) return std::nullopt;
    return LocalitySorter(*locality, *binding, type.codec);
}

std::uint64_t LocalitySorter::key_of(std::string_view cell) const {
    if (locality_.by == Locality::By::list) return hash_bytes(cell) % locality_.partitions;
    if (locality_.by != Locality::By::hash) return prefix_of(cell) ^ (std::uint64_t{is_signed_number(codec_)} << 63);
    if (!is_signed_number(codec_)) return partition_hash(cell) % locality_.partitions;
    return partition_hash(static_cast<std::int64_t>(prefix_of(cell)) >> (64 - (8 * cell.size()))) %
           locality_.partitions;
}

bool LocalitySorter::is_in_order() const {
    std::size_t descents = 0;
    for (std::size_t row = 1; row < keys_.size(); ++row) descents += keys_[row] < keys_[row - 1] ? 1U : 0U;
    // An index does not mind some disorder, but a key that goes round and round visits every partition.
    return descents <= (locality_.by == Locality::By::index ? keys_.size() / 4 : 0);
}

bool LocalitySorter::hold(const Piece& piece, const ColumnList& columns, std::size_t first) {
    const Column& column = piece.rows->columns[binding_];
    const Cells& cells = *piece.rows->cells[binding_];
    // A NULL goes with its neighbour, so as not to stretch the range of keys.
    for (std::size_t row = piece.begin; row < piece.end; ++row)
        keys_.push_back(column.is_null(row) ? (keys_.empty() ? 0 : keys_.back()) : key_of(cells.at(row)));
    if (starts_.empty() && is_in_order()) {
        keys_.clear();
        return false;
    }
    if (starts_.empty()) first_ = first;
    held_bytes_ += piece.bytes();
    append_binary_rows(rows_, piece, columns, &starts_);
    return true;
}

bool LocalitySorter::is_full() const {
    return rows_.size() >= window_bytes;
}

std::vector<std::uint32_t> LocalitySorter::grouped() {
    const std::uint32_t groups =
        locality_.by == Locality::By::index ? index_groups : (locality_.partitions / partitions_at_a_time) + 1;
    const auto [least, most] = std::ranges::minmax(keys_);
    const double scale = groups / (static_cast<double>(most - least) + 1);
    std::vector<std::uint32_t> places(groups + 2);
    for (std::uint64_t& key : keys_) {
        key = static_cast<std::uint32_t>(static_cast<double>(key - least) * scale);
        ++places[key + 1];
    }
    std::partial_sum(places.begin(), places.end(), places.begin());
    std::vector<std::uint32_t> order(keys_.size());
    for (std::uint32_t row = 0; row < keys_.size(); ++row) order[places[keys_[row]]++] = row;
    return order;
}

void LocalitySorter::release(Buffer& out, std::size_t bytes, const std::function<void()>& drain) {
    if (rows_.size() < least_window_bytes) {
        out.append(rows_.view());
    } else {
        if (sent_.size() == windows_remembered) {
            forgotten_ = sent_.front().first + sent_.front().order.size();
            sent_.pop_front();
        }
        const std::vector<std::uint32_t>& order = sent_.emplace_back(first_, grouped()).order;
        starts_.push_back(static_cast<std::uint32_t>(rows_.size()));
        constexpr std::size_t ahead = 8;
        for (std::size_t i = 0; i < order.size(); ++i) {
            __builtin_prefetch(rows_.data() + starts_[order[std::min(i + ahead, order.size() - 1)]]);
            out.append({rows_.data() + starts_[order[i]], rows_.data() + starts_[order[i] + 1]});
            if (out.size() >= bytes) drain();
        }
    }
    released_bytes_ = std::exchange(held_bytes_, 0);
    rows_.resize(0);
    starts_.clear();
    keys_.clear();
}

std::optional<std::size_t> LocalitySorter::original(std::size_t sent) const {
    if (sent < forgotten_) return std::nullopt;
    for (const Window& window : sent_) {
        if (sent - window.first < window.order.size()) return window.first + window.order[sent - window.first];
    }
    return sent;
}

}  // namespace headrace::pg
