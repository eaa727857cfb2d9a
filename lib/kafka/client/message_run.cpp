#include "headrace/kafka/message_run.hpp"

#include <algorithm>

#include "kafka/values/json.hpp"

namespace headrace::kafka {
namespace {

/// Here, and in the batches that are made of it.
constexpr std::size_t bytes_beside_a_message = 48;

/// The columns of a batch that say where its messages are from.
struct Origins {
    std::string names;
    std::vector<std::uint32_t> starts;
    std::vector<std::uint32_t> ends;
    std::vector<std::int32_t> numbers;
};

}  // namespace

std::uint32_t MessageRun::Builder::origin_of(const Partition& partition) {
    const auto origin = static_cast<std::uint32_t>(std::ranges::find(known_, &partition) - known_.begin());
    if (origin == known_.size()) {
        known_.push_back(&partition);
        store_.partitions.push_back(partition);
        ends_.push_back({partition});
    }
    return origin;
}

void MessageRun::Builder::add(const Delivery& message) {
    const auto append = [&](std::vector<std::uint32_t>& starts, std::string_view part) {
        starts.push_back(static_cast<std::uint32_t>(store_.text.size()));
        store_.text += part;
    };
    append(store_.values, message.value);
    append(store_.keys, message.key);
    append(store_.new_keys, message.new_key);
    const std::uint32_t origin = origin_of(*message.partition);
    store_.origins.push_back(origin);
    store_.offsets.push_back(message.offset);
    store_.timestamps.push_back(message.timestamp);
    store_.leader_epochs.push_back(message.leader_epoch);
    store_.tombstones.push_back(message.value.data() == nullptr ? 1 : 0);
    ends_[origin].offset = message.offset + 1;
    ends_[origin].leader_epoch = message.leader_epoch;
}

void MessageRun::Builder::extend_to(const Partition& partition, std::int64_t offset) {
    const std::uint32_t origin = origin_of(partition);
    ends_[origin] = {partition, offset};
}

MessageRun MessageRun::Builder::finish() && {
    store_.values.push_back(static_cast<std::uint32_t>(store_.text.size()));
    store_.text.append(JsonParser::padding, ' ');
    MessageRun run;
    run.size_ = store_.offsets.size();
    run.ends_ = std::move(ends_);
    run.store_ = std::make_shared<const Store>(std::move(store_));
    return run;
}

std::size_t MessageRun::bytes() const {
    return store_->values[first_ + size_] - store_->values[first_] + ((size_ + 1) * bytes_beside_a_message);
}

Delivery MessageRun::message(std::size_t index) const {
    const Store& store = *store_;
    const std::size_t at = first_ + index;
    const auto between = [&](std::uint32_t start, std::uint32_t end) {
        return std::string_view(store.text.data() + start, end - start);
    };
    return {.partition = &store.partitions[store.origins[at]],
            .offset = store.offsets[at],
            .leader_epoch = store.leader_epochs[at],
            .value = store.tombstones[at] != 0 ? std::string_view() : between(store.values[at], store.keys[at]),
            .key = between(store.keys[at], store.new_keys[at]),
            .new_key = between(store.new_keys[at], store.values[at + 1]),
            .timestamp = store.timestamps[at]};
}

std::size_t MessageRun::count_before(std::int64_t offset) const {
    const auto own = std::span(store_->offsets).subspan(first_, size_);
    return static_cast<std::size_t>(std::ranges::lower_bound(own, offset) - own.begin());
}

MessageRun MessageRun::cut_front(std::size_t count) {
    MessageRun front = *this;
    front.size_ = count;
    front.ends_.clear();
    std::vector<bool> has_end(store_->partitions.size());
    for (std::size_t at = first_ + count; at-- > first_ && front.ends_.size() < has_end.size();) {
        const std::uint32_t origin = store_->origins[at];
        if (has_end[origin]) continue;
        has_end[origin] = true;
        front.ends_.push_back({store_->partitions[origin], store_->offsets[at] + 1, store_->leader_epochs[at]});
    }
    first_ += count;
    size_ -= count;
    return front;
}

const Schema& MessageRun::schema() {
    static const Schema schema({{"value", Kind::bytes},
                                {"key", Kind::bytes},
                                {"new_key", Kind::bytes},
                                {"is_tombstone", Kind::int16},
                                {"topic", Kind::bytes},
                                {"partition", Kind::int32},
                                {"offset", Kind::int64}});
    return schema;
}

Batch MessageRun::batch() const {
    using headrace::Column;
    const auto origins = std::make_shared<Origins>();
    std::vector<std::uint32_t> bounds{0};
    for (const Partition& partition : store_->partitions)
        bounds.push_back(static_cast<std::uint32_t>(origins->names.append(partition.topic).size()));
    for (const std::uint32_t origin : std::span(store_->origins).subspan(first_, size_)) {
        origins->starts.push_back(bounds[origin]);
        origins->ends.push_back(bounds[origin + 1]);
        origins->numbers.push_back(store_->partitions[origin].number);
    }
    const auto part = [&](const std::uint32_t* starts, const std::uint32_t* ends) {
        return Column(Kind::bytes, size_,
                      {.values = store_->text.data(),
                       .starts = starts + first_,
                       .ends = ends + first_,
                       .readable_bytes = store_->text.size(),
                       .owner = store_});
    };
    const Column offsets(Kind::int64, size_, {.values = store_->offsets.data() + first_, .owner = store_});
    return {schema(),
            {part(store_->values.data(), store_->keys.data()), part(store_->keys.data(), store_->new_keys.data()),
             part(store_->new_keys.data(), store_->values.data() + 1),
             Column(Kind::int16, size_, {.values = store_->tombstones.data() + first_, .owner = store_}),
             Column(Kind::bytes, size_,
                    {.values = origins->names.data(),
                     .starts = origins->starts.data(),
                     .ends = origins->ends.data(),
                     .readable_bytes = origins->names.size(),
                     .owner = origins}),
             Column(Kind::int32, size_, {.values = origins->numbers.data(), .owner = origins}), offsets},
            {.input = "messages", .lines = offsets}};
}

}  // namespace headrace::kafka
