#include "headrace/kafka/message_run.hpp"

#include <algorithm>

#include "kafka/decoding/json.hpp"

namespace headrace::kafka {
namespace {

/// Here, and in the batches that are made of it.
constexpr std::size_t bytes_beside_a_message = 32;

}  // namespace

void MessageRun::Builder::add(const Delivery& message) {
    const auto append = [&](std::vector<std::uint32_t>& starts, std::string_view part) {
        starts.push_back(static_cast<std::uint32_t>(store_.text.size()));
        store_.text += part;
    };
    append(store_.values, message.value);
    append(store_.keys, message.key);
    append(store_.new_keys, message.new_key);
    store_.offsets.push_back(message.place.offset);
    store_.leader_epochs.push_back(message.place.leader_epoch);
    store_.tombstones.push_back(message.value.data() == nullptr ? 1 : 0);
    end_ = message.place;
    ++end_.offset;
}

MessageRun MessageRun::Builder::finish() && {
    store_.values.push_back(static_cast<std::uint32_t>(store_.text.size()));
    store_.text.append(JsonParser::padding, ' ');
    MessageRun piece;
    piece.size_ = store_.offsets.size();
    piece.end_ = end_;
    piece.store_ = std::make_shared<const Store>(std::move(store_));
    return piece;
}

std::size_t MessageRun::bytes() const {
    return store_->values[first_ + size_] - store_->values[first_] + ((size_ + 1) * bytes_beside_a_message);
}

std::size_t MessageRun::count_before(std::int64_t offset) const {
    const auto own = std::span(store_->offsets).subspan(first_, size_);
    return static_cast<std::size_t>(std::ranges::lower_bound(own, offset) - own.begin());
}

MessageRun MessageRun::cut_front(std::size_t count) {
    MessageRun front = *this;
    front.size_ = count;
    front.end_ = {end_.partition, offset(count - 1) + 1, store_->leader_epochs[first_ + count - 1]};
    first_ += count;
    size_ -= count;
    return front;
}

const Schema& MessageRun::schema() {
    static const Schema schema(
        {{"value", Kind::bytes}, {"key", Kind::bytes}, {"new_key", Kind::bytes}, {"is_tombstone", Kind::int16}});
    return schema;
}

Batch MessageRun::batch() const {
    using headrace::Column;
    const auto part = [&](const std::uint32_t* starts, const std::uint32_t* ends) {
        return Column(Kind::bytes, size_,
                      {.values = store_->text.data(),
                       .starts = starts + first_,
                       .ends = ends + first_,
                       .readable_bytes = store_->text.size(),
                       .owner = store_});
    };
    return {schema(),
            {part(store_->values.data(), store_->keys.data()), part(store_->keys.data(), store_->new_keys.data()),
             part(store_->new_keys.data(), store_->values.data() + 1),
             Column(Kind::int16, size_, {.values = store_->tombstones.data() + first_, .owner = store_})},
            {.input = std::to_string(end_.partition),
             .lines = Column(Kind::int64, size_, {.values = store_->offsets.data() + first_, .owner = store_})}};
}

}  // namespace headrace::kafka
