#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/spill_file.hpp"
#include "postgres/load/sink_state.hpp"
#include "postgres/write/converter.hpp"

namespace headrace::pg {

/// A digest of each row of a table, by which the input's rows that are already stored need not be sent.
///
/// It only saves work. A row that it does not know, for whatever reason, goes to the server, which has the last word.
/// Writers must be held off the table. Use it from one thread at a time.
class StoredRows {
public:
    /// Memory holds no more digests than this. Any further rows are compared by the server.
    static constexpr std::size_t most_rows = 12'000'000;

    struct Field {
        const TableColumn* column = nullptr;
        bool as_text = false;  ///< The client has no binary form for its values.
    };

    /// The first `key_size` fields are the columns of a unique index.
    StoredRows(std::vector<Field> fields, std::size_t key_size);

    /// Reads the rows that meet the target's condition, or all. Returns false if they cannot be compared here.
    [[nodiscard]] bool read(SinkState& sink, Connection& own, const Table& table, const Target& target);

    [[nodiscard]] bool compares(const TableColumn* column) const;
    /// The rows that are not known to be stored as they are. Of rows with one key, only the first can be.
    [[nodiscard]] std::vector<std::uint32_t> differing(const Converted& rows);
    [[nodiscard]] std::uint64_t identical() const { return identical_; }

    /// Whether every row of the input had a key in its binary form, and no two had the same bytes in it.
    [[nodiscard]] bool has_distinct_keys() const { return has_distinct_keys_; }

    enum class Keys {
        not_repeated,  ///< No row of the input is the same as the stored one.
        not_given,     ///< No row of the input has the same bytes for a key, as far as is known.
    };
    /// Copies such keys of stored rows into a table with just those columns.
    void copy_keys(Connection& connection, const std::string& table, Keys which) const;

private:
    enum class State : std::uint32_t { free, waiting, repeated, differs };
    /// It takes 12 bytes. Only the digest decides, so `tag` may be a part of the key's hash.
    struct [[gnu::packed, gnu::aligned(4)]] Entry {
        std::uint64_t digest;  ///< Once it `differs`: the whole hash of the key that the input had.
        std::uint32_t tag : 30;
        State state : 2;
    };
    /// In the file, the key follows it, as COPY has it.
    struct Header {
        std::uint64_t key_hash;
        std::uint64_t digest;
        std::uint64_t key_bytes;
    };

    void read_range(Connection& connection, const std::string& sql);
    [[nodiscard]] bool add_record(std::string_view row, std::string& block) const;
    template <class Use>
    void each_record(Use use) const;
    [[nodiscard]] std::size_t home_of(std::uint64_t key_hash) const;
    /// The entry with this key's tag, or the free one where it would go.
    [[nodiscard]] std::size_t place_of(std::uint64_t key_hash) const;

    std::vector<Field> fields_;
    std::size_t key_size_;
    std::uint64_t seed_;
    std::vector<Entry> entries_;
    std::size_t room_ = 0;  ///< For more entries.
    std::uint64_t identical_ = 0;
    bool has_distinct_keys_ = true;

    std::mutex mutex_;  ///< Guards the rest while read() runs.
    SpillFile file_;
    std::vector<std::size_t> block_sizes_;
    std::size_t rows_ = 0;
    bool has_null_key_ = false;
};

}  // namespace headrace::pg
