#include "headrace/graph.hpp"

#include <utility>

#include "base/require.hpp"
#include "engine/graph/runner.hpp"
#include "engine/graph/topology.hpp"
#include "engine/job/job_state.hpp"

namespace headrace {
namespace {

/// Stands for a TransactionSource where the topology needs a schema.
class TransactionNode final : public Source {
public:
    explicit TransactionNode(std::shared_ptr<TransactionSource> source) : source_(std::move(source)) {}
    [[nodiscard]] Schema schema() const override { return source_->schema(); }

private:
    std::shared_ptr<TransactionSource> source_;
};

}  // namespace

Stream Stream::then(OperatorFactory factory) const {
    const std::unique_ptr<Operator> sample = factory ? factory() : nullptr;
    require(sample != nullptr, "then() needs an operator");
    return {topology_, topology_->add({.name = sample->name(),
                                       .make_operator = std::move(factory),
                                       .partition_key = sample->partition_key(),
                                       .has_state = sample->has_state(),
                                       .saves_state = sample->has_state() && sample->save().has_value(),
                                       .inputs = {{.node = node_, .branch = branch_}}})};
}

std::vector<Stream> Stream::route(std::size_t branches, std::function<std::size_t(const Row&)> choose) const {
    require(branches > 0 && choose, "route() needs a function and at least one branch");
    const std::size_t id = topology_->add({.name = "route",
                                           .choose = std::move(choose),
                                           .branches = branches,
                                           .inputs = {{.node = node_, .branch = branch_}}});
    std::vector<Stream> streams;
    streams.reserve(branches);
    for (std::size_t branch = 0; branch < branches; ++branch) streams.push_back({topology_, id, branch});
    return streams;
}

Job Stream::to(std::shared_ptr<Sink> sink, JobOptions options) const {
    require(sink != nullptr, "to() needs a sink");
    const auto job = std::make_shared<JobState>(std::move(sink), std::move(options), topology_->transactions());
    topology_->add({.name = job->name(), .job = job, .inputs = {{.node = node_, .branch = branch_}}});
    return Job(job);
}

Schema Stream::schema() const {
    return (*topology_)[node_].schema;
}

Graph::Graph(GraphOptions options) : topology_(std::make_shared<Topology>(std::move(options))) {}

Stream Graph::from(std::shared_ptr<Source> source) {
    require(source != nullptr, "from() needs a source");
    std::string name = source->name();
    return {topology_, topology_->add({.name = std::move(name), .source = std::move(source)})};
}

Stream Graph::from_transactions(std::shared_ptr<TransactionSource> source) {
    require(source != nullptr, "from_transactions() needs a source");
    Node node{.name = source->name(), .source = std::make_shared<TransactionNode>(source)};
    node.transactions = std::move(source);
    return {topology_, topology_->add(std::move(node))};
}

Stream Graph::merge(const std::vector<Stream>& streams) {
    require(!streams.empty(), "merge() needs at least one stream");
    Node node{.name = "merge"};
    for (const Stream& stream : streams) {
        require(stream.topology_ == topology_, "merge() was given a stream of another graph");
        node.inputs.push_back({.node = stream.node_, .branch = stream.branch_});
    }
    return {topology_, topology_->add(std::move(node))};
}

Report Graph::run() {
    return start().wait();
}

Run Graph::start() {
    topology_->freeze();
    return Run(std::make_unique<Runner>(*topology_));
}

Run::Run(std::unique_ptr<Runner> runner) : runner_(std::move(runner)) {}
Run::Run(Run&&) noexcept = default;
Run& Run::operator=(Run&&) noexcept = default;
Run::~Run() = default;

Report Run::wait() {
    return runner_->wait();
}

bool Run::wait_for(std::chrono::milliseconds time) {
    return runner_->wait_for(time);
}

void Run::cancel() {
    runner_->cancel();
}

Report Run::progress() const {
    return runner_->progress();
}

}  // namespace headrace
