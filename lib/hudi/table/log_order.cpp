#include "hudi/table/log_order.hpp"

#include <algorithm>

#include "hudi/faults.hpp"

namespace headrace::hudi {

LogOrder::LogOrder(const Storage& storage, const Slice& slice, const Snapshot& snapshot) {
    for (const DataFile& log : slice.logs) {
        const std::string path = path_in(slice.partition, log.name);
        const std::string& bytes = files_.emplace_back(storage.read(path));
        const std::vector<LogBlock> sound = in_file(path, [&] { return read_log_blocks(bytes); });
        for (const std::string& instant : log.written_by) {
            if (snapshot.has(instant) && std::ranges::find(sound, instant, &LogBlock::instant) == sound.end())
                refuse(path + " is corrupt: the commit " + instant +
                       " wrote to it, but it has no intact block from that commit");
        }
        for (const LogBlock& block : sound) {
            if (block.type == LogBlock::command) {
                std::erase_if(blocks_, [&](const Entry& entry) { return entry.block.instant == block.rolls_back; });
            } else if (block.type != LogBlock::change_capture && block.type != LogBlock::corrupt &&
                       snapshot.has(block.instant)) {
                blocks_.emplace_back(block, path);
            }
        }
    }
    put_compactions_in_place();
}

void LogOrder::put_compactions_in_place() {
    std::map<std::string_view, std::string_view> compacted_by;
    std::set<std::string_view> compactions;
    for (const Entry& entry : blocks_) {
        for (const std::string& instant : entry.block.stands_for) {
            if (instant != entry.block.instant) compacted_by[instant] = entry.block.instant;
            compactions.insert(entry.block.instant);
        }
    }
    const auto outermost = [&](std::string_view instant) {
        for (std::size_t step = 0; compacted_by.contains(instant); ++step) {
            if (step > compacted_by.size()) refuse(blocks_.front().path + " has log compactions that list each other");
            instant = compacted_by[instant];
        }
        return instant;
    };
    std::map<std::string_view, std::size_t> places;
    for (std::size_t i = 0; i < blocks_.size(); ++i) {
        const std::string_view instant = blocks_[i].block.instant;
        if (compacted_by.contains(instant) && !compactions.contains(instant)) places[outermost(instant)] = i;
    }
    std::multimap<std::size_t, Entry> ordered;
    for (std::size_t i = 0; i < blocks_.size(); ++i) {
        const std::string_view instant = blocks_[i].block.instant;
        if (!compacted_by.contains(instant))
            ordered.emplace(places.contains(instant) ? places[instant] : i, blocks_[i]);
    }
    blocks_.clear();
    for (auto& [place, entry] : ordered) blocks_.push_back(std::move(entry));
}

}  // namespace headrace::hudi
