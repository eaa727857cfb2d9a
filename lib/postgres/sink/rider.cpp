#include "postgres/sink/rider.hpp"

#include <utility>

#include "base/strings.hpp"
#include "postgres/sink/postgres_slot.hpp"

namespace headrace::pg {
namespace {

class RiderSink final : public ErrandSink {
public:
    RiderSink(PostgresOptions options, const std::string& sql_name, std::shared_ptr<Cluster> cluster)
        : destination_(std::move(options), std::move(cluster)) {
        destination_.update({.target = destination_.options().target, .sql_name = sql_name});
    }

    [[nodiscard]] std::string name() const override { return printable(destination_.options().target.table, 200); }
    void forget_definition() override { destination_.forget_table(); }

    SinkInfo open(const SinkContext& context) override {
        destination_.attempt() = {.endpoint = endpoint_of(destination_.options(), context.log, context.stop),
                                  .rejects_allowed = true};
        return {};
    }

    [[nodiscard]] std::unique_ptr<Slot> make_slot(SlotContext context) override {
        return make_postgres_slot(destination_, std::move(context));
    }

private:
    Destination destination_;
};

}  // namespace

std::shared_ptr<ErrandSink> rider_sink(PostgresOptions options, const std::string& sql_name,
                                       std::shared_ptr<Cluster> cluster) {
    return std::make_shared<RiderSink>(std::move(options), sql_name, std::move(cluster));
}

}  // namespace headrace::pg
