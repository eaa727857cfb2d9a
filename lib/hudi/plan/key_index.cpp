#include "hudi/plan/key_index.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <tuple>

#include "formats/avro/cursor.hpp"
#include "hudi/faults.hpp"

namespace headrace::hudi {
namespace {

constexpr std::size_t most_held_bytes = std::size_t{12} << 20;

struct Header {
    std::uint64_t key_hash;
    std::uint64_t digest;
    std::uint32_t part;
    std::uint32_t row;
    std::uint32_t key_size;
    std::uint32_t rank_size;
};

[[noreturn]] void no_room() {
    refuse("the keys could not be kept in a temporary file in " + std::filesystem::temp_directory_path().string(),
           "Make room there, or set TMPDIR.");
}

}  // namespace

void KeyIndex::add(const RowDigest& digest) {
    const Header header{digest.key_hash,
                        digest.digest,
                        digest.part,
                        digest.row,
                        static_cast<std::uint32_t>(digest.key.size()),
                        static_cast<std::uint32_t>(digest.rank.size())};
    std::string& held = buckets_[digest.key_hash % buckets_.size()].held;
    held.append(reinterpret_cast<const char*>(&header), sizeof header).append(digest.key).append(digest.rank);
    held_bytes_ += sizeof header + digest.key.size() + digest.rank.size();
    if (held_bytes_ > most_held_bytes) spill();
}

void KeyIndex::spill() {
    if (!file_.is_open()) {
        std::string path = std::filesystem::temp_directory_path() / "headrace-hudi-XXXXXX";
        const int made = mkstemp(path.data());
        if (made < 0) no_room();
        file_.open(path, std::ios::in | std::ios::out | std::ios::binary);
        unlink(path.c_str());
        close(made);
    }
    for (Bucket& bucket : buckets_) {
        if (bucket.held.empty()) continue;
        bucket.spilled.emplace_back(file_.tellp(), std::ssize(bucket.held));
        file_.write(bucket.held.data(), std::ssize(bucket.held));
        // One key may stand very often, and its bucket would stay large.
        if (bucket.held.size() > most_held_bytes / 128) std::string().swap(bucket.held);
        bucket.held.clear();
    }
    if (!file_.flush()) no_room();
    held_bytes_ = 0;
}

std::string KeyIndex::take(Bucket& bucket) {
    std::string bytes = std::move(bucket.held);
    for (const Extent& extent : bucket.spilled) {
        const std::size_t end = bytes.size();
        bytes.resize(end + static_cast<std::size_t>(extent.size));
        if (!file_.seekg(extent.start).read(&bytes[end], extent.size)) no_room();
    }
    return bytes;
}

void KeyIndex::each_key(const std::function<void(std::span<const RowDigest>)>& judge) {
    std::vector<RowDigest> rows;
    for (Bucket& bucket : buckets_) {
        const std::string bytes = take(bucket);
        rows.clear();
        for (Cursor input(bytes); !input.at_end();) {
            const auto header = input.little_endian<Header>();
            rows.push_back({header.key_hash, header.digest, header.part, header.row, input.take(header.key_size),
                            input.take(header.rank_size)});
        }
        std::ranges::sort(rows, [](const RowDigest& a, const RowDigest& b) {
            if (a.key_hash != b.key_hash) return a.key_hash < b.key_hash;
            return std::tie(a.key, a.rank, a.part, a.row) < std::tie(b.key, b.rank, b.part, b.row);
        });
        for (auto first = rows.begin(); first != rows.end();) {
            const auto last =
                std::find_if(first, rows.end(), [&](const RowDigest& row) { return row.key != first->key; });
            judge({std::exchange(first, last), last});
        }
    }
}

}  // namespace headrace::hudi
