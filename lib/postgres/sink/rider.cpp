#include "postgres/sink/rider.hpp"

#include <utility>

#include "base/strings.hpp"
#include "postgres/sink/postgres_slot.hpp"

namespace headrace::pg {
namespace {

class RiderSink final : public TransactionSink {
public:
    RiderSink(PostgresOptions options, const std::string& sql_name, std::shared_ptr<Cluster> cluster)
        : sink_(std::move(options), std::move(cluster)) {
        sink_.update({.target = sink_.options().target, .sql_name = sql_name});
    }

    [[nodiscard]] std::string name() const override { return printable(sink_.options().target.table, 200); }
    void forget_definition() override { sink_.forget_table(); }

    SinkInfo open(const SinkContext& context) override {
        sink_.attempt() = {.endpoint = endpoint_of(sink_.options(), context.log, context.stop),
                           .rejects_allowed = true};
        return {};
    }

    [[nodiscard]] std::unique_ptr<Slot> make_slot(SlotContext context) override {
        return make_postgres_slot(sink_, std::move(context));
    }

private:
    SinkState sink_;
};

}  // namespace

std::shared_ptr<TransactionSink> rider_sink(PostgresOptions options, const std::string& sql_name,
                                            std::shared_ptr<Cluster> cluster) {
    return std::make_shared<RiderSink>(std::move(options), sql_name, std::move(cluster));
}

}  // namespace headrace::pg
