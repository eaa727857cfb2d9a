#include "hudi/table/slice_reader.hpp"

namespace headrace::hudi {

SliceReader::SliceReader(const Storage& storage, const Slice& slice, const Snapshot& snapshot, Projection wanted)
    : partition_(slice.partition), projection_(std::move(wanted)) {
    if (const LogOrder logs(storage, slice, snapshot); !logs.blocks().empty())
        projection_ = fold_.emplace(logs, projection_, partition_).projection();
    if (!slice.base) return;
    const std::string path = path_in(partition_, slice.base->name);
    base_.emplace(storage, path, projection_.names());
    projection_.check_units(path, [&](const std::string& field) { return base_->time_unit(field); });
}

std::optional<Batch> SliceReader::next() {
    if (const std::optional<Batch> stored = base_ ? base_->next() : std::nullopt) {
        const Batch rows = projection_.conform(*stored, partition_);
        return fold_ ? fold_->set_against(rows) : rows;
    }
    base_.reset();
    if (fold_) {
        for (Batch& rows : fold_->winners()) log_rows_.push_back(std::move(rows));
        fold_.reset();
    }
    if (log_rows_.empty()) return std::nullopt;
    Batch rows = std::move(log_rows_.front());
    log_rows_.pop_front();
    return rows;
}

}  // namespace headrace::hudi
