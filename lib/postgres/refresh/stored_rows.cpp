#include "postgres/refresh/stored_rows.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <random>

#include "base/hash.hpp"
#include "data/batch/cells.hpp"
#include "data/values/numbers.hpp"
#include "postgres/refresh/side_by_side.hpp"
#include "postgres/write/wire.hpp"

namespace headrace::pg {
namespace {

constexpr std::size_t digest_block_bytes = std::size_t{1} << 20;
constexpr std::int64_t fewest_shared_pages = 512;
constexpr std::uint32_t tag_mask = (1U << 30) - 1;
constexpr std::size_t prefetch_distance = 16;

/// The client's form may have groups of zeros at either end, and lacks the scale that the column would give it.
std::uint64_t hash_numeric(std::string_view cell, bool has_own_scale, std::uint64_t seed) {
    const auto field = [&](std::size_t index) { return big_endian(load<std::uint16_t>(cell.data() + (2 * index))); };
    std::string_view digits = cell.substr(8);
    std::uint16_t weight = field(1);
    for (; !digits.empty() && load<std::uint16_t>(digits.data()) == 0; --weight) digits.remove_prefix(2);
    while (!digits.empty() && load<std::uint16_t>(digits.data() + digits.size() - 2) == 0) digits.remove_suffix(2);
    const std::uint64_t head = (digits.empty() ? 0 : std::uint64_t{weight} << 32) | (std::uint64_t{field(2)} << 16) |
                               (has_own_scale ? field(3) : 0U);
    return hash_bytes(digits, hash_number(head, seed));
}

/// Two values have the same hash only if the column would store them alike.
std::uint64_t hash_cell(std::string_view cell, const ColumnType& type, std::uint64_t seed) {
    if (type.is(Codec::numeric)) return hash_numeric(cell, type.modifier < 0, seed);
    if (type.oid == bpchar_oid && !type.array && type.modifier >= 0)
        cell = cell.substr(0, cell.find_last_not_of(' ') + 1);
    return hash_bytes(cell, seed);
}

std::uint64_t hash_null(std::uint64_t seed) {
    return hash_number(1, seed);
}

}  // namespace

StoredRows::StoredRows(std::vector<Field> fields, std::size_t key_size)
    : fields_(std::move(fields)), key_size_(key_size) {
    // With a new seed for each run, no input can be made to collide, and chance could not repeat itself.
    std::random_device device;
    seed_ = (std::uint64_t{device()} << 32) | device();
}

bool StoredRows::add_record(std::string_view row, std::string& block) const {
    Header header{.key_hash = 0, .digest = seed_, .key_bytes = 0};
    std::size_t at = 2;
    for (std::size_t i = 0; i < fields_.size(); ++i) {
        const auto size = static_cast<std::int32_t>(big_endian(load<std::uint32_t>(row.substr(at, 4).data())));
        at += 4;
        if (size < 0 && i < key_size_) return false;
        if (size < 0) {
            header.digest = hash_null(header.digest);
            continue;
        }
        std::string_view cell = row.substr(at, static_cast<std::size_t>(size));
        at += cell.size();
        const ColumnType& type = fields_[i].column->type;
        if (type.is(Codec::jsonb)) cell.remove_prefix(1);
        header.digest = hash_cell(cell, type, header.digest);
        if (i + 1 == key_size_) std::tie(header.key_hash, header.key_bytes) = std::pair(header.digest, at - 2);
    }
    block.append(reinterpret_cast<const char*>(&header), sizeof header).append(row.substr(2, header.key_bytes));
    return true;
}

void StoredRows::read_range(Connection& connection, const std::string& sql) {
    std::string block;
    std::size_t rows = 0;
    bool has_null_key = false;
    const auto keep = [&] {
        const std::scoped_lock lock(mutex_);
        file_.append(block);
        block_sizes_.push_back(block.size());
        rows_ += std::exchange(rows, 0);
        has_null_key_ |= has_null_key;
        block.clear();
    };
    connection.start_copy_out(fmt::format("COPY ({}) TO STDOUT (FORMAT binary)", sql));
    bool is_first = true;
    connection.read_copy([&](std::string_view row) {
        if (std::exchange(is_first, false)) row.remove_prefix(binary_copy_header.size());
        if (row.size() <= 2) return true;
        has_null_key |= !add_record(row, block);
        ++rows;
        if (block.size() >= digest_block_bytes) keep();
        return true;
    });
    keep();
}

template <class Use>
void StoredRows::each_record(Use use) const {
    std::uint64_t offset = 0;
    std::vector<std::pair<Header, std::string_view>> records;
    for (const std::size_t size : block_sizes_) {
        const std::string block = file_.read(std::exchange(offset, offset + size), size);
        records.clear();
        for (std::size_t at = 0; at < size; at += sizeof(Header) + records.back().first.key_bytes) {
            const auto header = load<Header>(block.data() + at);
            records.emplace_back(header, std::string_view(block).substr(at + sizeof header, header.key_bytes));
        }
        for (std::size_t i = 0; i < records.size(); ++i) {
            if (i + prefetch_distance < records.size())
                __builtin_prefetch(&entries_[home_of(records[i + prefetch_distance].first.key_hash)]);
            use(records[i].first, records[i].second);
        }
    }
}

bool StoredRows::read(SinkState& sink, Connection& own, const Table& table, const Target& target) {
    const Record size = own.query(R"(
        WITH RECURSIVE tree (id) AS (
            SELECT $1::regclass::oid UNION SELECT inhrelid FROM pg_catalog.pg_inherits, tree WHERE inhparent = id)
        SELECT pg_catalog.bool_and(relkind = 'p' OR relam = 2), (sum(reltuples) FILTER (WHERE relkind = 'r'))::bigint,
               max(pg_catalog.pg_relation_size(id)) / pg_catalog.current_setting('block_size')::int
        FROM tree JOIN pg_catalog.pg_class ON oid = id)",
                                  {table.sql_name})
                            .at(0);
    if (target.sync_where.empty() && std::cmp_greater(size.number(1), 2 * most_rows)) return false;

    std::vector<std::string> values;
    for (const auto& [column, as_text] : fields_) {
        const std::string name = quote_name(column->name);
        values.push_back(
            as_text ? fmt::format("CASE WHEN pg_catalog.num_nulls({0}) = 0 THEN pg_catalog.format('%s', {0}) END", name)
                    : name);
    }
    const std::string select = fmt::format("SELECT {} FROM {}", fmt::join(values, ", "), table.sql_name);
    const std::string exact =
        "SET LOCAL extra_float_digits = 3; SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0";
    // Another transaction would see neither what this one has done, nor the same time in the condition.
    // The rows of a compressed chunk have no ctid.
    const bool can_share = target.sync_where.empty() && size.flag(0) && !table.traits.is_hypertable &&
                           own.server_version() >= 140000 && sink.init() != InitState::pending &&
                           !has_hooks(sink.options());
    const std::int64_t pages = size.number(2);
    const auto most_ranges = static_cast<std::int64_t>(4 * sink.attempt().connections);
    const std::int64_t ranges =
        can_share && most_ranges > 4 ? std::clamp<std::int64_t>(pages / fewest_shared_pages, 1, most_ranges) : 1;
    const std::string settings = ranges > 1 ? exact + "; SET LOCAL enable_seqscan = off" : exact;
    own.defer("SAVEPOINT headrace; " + settings);
    // Behind DDL that waits for the load, a further connection would wait for ever.
    side_by_side(sink, own, sink.attempt().connections,
                 fmt::format("{}; LOCK TABLE {} IN ACCESS SHARE MODE NOWAIT", settings, table.sql_name),
                 static_cast<std::size_t>(ranges), [&](Connection& connection, std::size_t task) {
                     const std::int64_t step = (pages / ranges) + 1;
                     const std::int64_t first = step * static_cast<std::int64_t>(task);
                     const std::string range = fmt::format("ctid >= '({},0)' AND ctid < '({},0)'", first, first + step);
                     read_range(connection,
                                fmt::format("{} WHERE {}", select, ranges > 1 ? range : sync_condition(target)));
                 });
    own.defer("ROLLBACK TO headrace; RELEASE headrace");
    if (has_null_key_ || rows_ == 0) return false;

    std::size_t room = std::min(rows_, most_rows);
    entries_.resize(room + (room / 4) + 1);
    room_ = room / 8;
    each_record([&](const Header& row, std::string_view) {
        Entry& entry = entries_[place_of(row.key_hash)];
        if (entry.state != State::free || room == 0) return;
        entry = Entry{
            .digest = row.digest, .tag = static_cast<std::uint32_t>(row.key_hash) & tag_mask, .state = State::waiting};
        --room;
    });
    return true;
}

std::size_t StoredRows::home_of(std::uint64_t key_hash) const {
    return ((key_hash >> 32) * entries_.size()) >> 32;
}

std::size_t StoredRows::place_of(std::uint64_t key_hash) const {
    std::size_t place = home_of(key_hash);
    while (entries_[place].state != State::free && entries_[place].tag != (key_hash & tag_mask))
        place = place + 1 == entries_.size() ? 0 : place + 1;
    return place;
}

bool StoredRows::compares(const TableColumn* column) const {
    return std::ranges::find(fields_, column, &Field::column) != fields_.end();
}

std::vector<std::uint32_t> StoredRows::differing(const Converted& rows) {
    const std::size_t size = rows.batch.size();
    std::vector<std::uint64_t> digests(size, seed_);
    std::vector<std::uint64_t> key_hashes;
    std::vector<bool> is_unsure(size);
    for (const auto& [row, reject] : rows.refused) is_unsure[row] = true;
    for (std::size_t i = 0; i < rows.columns.size(); ++i) {
        if (compares(rows.mapping->bindings[i].column)) continue;
        for (std::size_t row = 0; row < size; ++row) is_unsure[row] = is_unsure[row] || !rows.columns[i].is_absent(row);
    }
    for (std::size_t i = 0; i < fields_.size(); ++i) {
        const TableColumn& column = *fields_[i].column;
        const std::optional<std::size_t> binding = rows.mapping->binding_of(column.name);
        const Cells* cells = binding && rows.cells[*binding] && !fields_[i].as_text ? &*rows.cells[*binding] : nullptr;
        // A source's own bytes begin with the version of jsonb.
        const std::size_t prefix = cells != nullptr && column.type.is(Codec::jsonb) && !cells->versioned ? 1 : 0;
        std::size_t next_unsure = 0;
        for (std::size_t row = 0; row < size; ++row) {
            const Column* values = binding ? &rows.columns[*binding] : nullptr;
            if (cells != nullptr && next_unsure < cells->unsure.size() && cells->unsure[next_unsure] == row) {
                ++next_unsure;
                is_unsure[row] = true;
            } else if (values == nullptr || values->is_null(row)) {
                if (column.has_default && (values == nullptr || values->is_absent(row))) is_unsure[row] = true;
                digests[row] = hash_null(digests[row]);
            } else if (cells != nullptr) {
                digests[row] = hash_cell(cells->at(row).substr(prefix), column.type, digests[row]);
            } else if (fields_[i].as_text) {
                digests[row] = hash_bytes(cell_text(*values, row), digests[row]);
            } else {
                is_unsure[row] = true;
            }
        }
        if (i + 1 == key_size_) {
            key_hashes = digests;
            has_distinct_keys_ &= std::ranges::find(is_unsure, true) == is_unsure.end();
        }
    }
    std::vector<std::uint32_t> differing;
    for (std::uint32_t row = 0; row < size; ++row) {
        if (row + prefetch_distance < size) __builtin_prefetch(&entries_[home_of(key_hashes[row + prefetch_distance])]);
        Entry& entry = entries_[place_of(key_hashes[row])];
        const bool is_stored = entry.state == State::waiting && entry.digest == digests[row] && !is_unsure[row];
        // A new key gets an entry too, so that a second row with it would show.
        const bool is_new = entry.state == State::free && room_ > 0;
        if (is_new) --room_;
        if (is_stored) {
            entry.state = State::repeated;
        } else if (is_new || entry.state == State::waiting) {
            entry = Entry{.digest = key_hashes[row],
                          .tag = static_cast<std::uint32_t>(key_hashes[row]) & tag_mask,
                          .state = State::differs};
        } else {
            has_distinct_keys_ = false;
        }
        if (!is_stored) differing.push_back(row);
    }
    identical_ += size - differing.size();
    return differing;
}

void StoredRows::copy_keys(Connection& connection, const std::string& table, Keys which) const {
    connection.start_copy(fmt::format("COPY {} FROM STDIN (FORMAT binary)", table));
    Buffer out;
    out.append(binary_copy_header);
    each_record([&](const Header& row, std::string_view key) {
        const Entry& entry = entries_[place_of(row.key_hash)];
        if (entry.state == State::repeated && entry.digest == row.digest) return;
        if (which == Keys::not_given && entry.state == State::differs && entry.digest == row.key_hash) return;
        out.push(big_endian(static_cast<std::uint16_t>(key_size_)));
        out.append(key);
        if (out.size() < digest_block_bytes) return;
        connection.put(out.view());
        out.resize(0);
    });
    out.push(std::int16_t{-1});
    connection.put(out.view());
    connection.end_copy();
}

}  // namespace headrace::pg
