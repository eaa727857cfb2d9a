// Any bytes are refused as a relation and its changes, or give batches whose changes are numbered in order.

#include "postgres/replication/change_batches.hpp"
#include "reading.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-identifier-naming)
    using namespace headrace;
    pg::MessageCursor message({reinterpret_cast<const char*>(data), size});
    pg::ChangeBatches batches;
    try {
        while (true) {
            const char kind = message.letter();
            if (kind != 'R') {
                batches.add(kind, message);
                continue;
            }
            const pg::Relation relation = message.relation();
            pg::RelationUse use{.target = "t"};
            for (const auto& [name, is_key, type, modifier] : relation.columns) {
                if (is_key) use.key.push_back(name);
            }
            batches.define(relation, std::move(use));
        }
    } catch (const Error&) {
        for (const Batch& batch : batches.take()) fuzz::require(std::ranges::is_sorted(batch.changes()->order));
    }
    return 0;
}
