#include "engine/graph/topology.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "base/current_error.hpp"
#include "base/require.hpp"
#include "engine/job/job_state.hpp"

namespace headrace {
namespace {

std::string describe(const Schema& schema) {
    std::string text;
    for (const Field& field : schema.fields()) {
        text += fmt::format("{}{} {}", text.empty() ? "" : ", ", field.name, field.type.name());
    }
    return text;
}

template <class Test>
std::vector<std::size_t> ids_where(std::size_t count, Test test) {
    std::vector<std::size_t> ids;
    for (std::size_t id = 0; id < count; ++id) {
        if (test(id)) ids.push_back(id);
    }
    return ids;
}

}  // namespace

bool same_fields(const Schema& a, const Schema& b) {
    return std::ranges::equal(a.fields(), b.fields(),
                              [](const Field& x, const Field& y) { return x.name == y.name && x.type == y.type; });
}

Topology::Topology(GraphOptions options)
    : log_([log = std::move(options.log), mutex = std::make_shared<std::mutex>(), notes = notes_](
               LogLevel level, std::string_view text) {
          if (level == LogLevel::warning) notes->add_warning(text);
          const std::scoped_lock lock(*mutex);
          if (log) log(level, text);
      }) {}

DecisionLog Topology::decision_log() const {
    return [notes = notes_](Decision decision) { notes->add_decision(std::move(decision)); };
}

Schema Topology::schema_of(const Node& node) const {
    if (node.source) return node.source->schema();
    Schema input;
    for (const Edge& edge : node.inputs) {
        const Schema& other = nodes_[edge.node].schema;
        if (input.empty()) input = other;
        if (!other.empty() && !same_fields(input, other)) {
            throw Error(ErrorCode::usage,
                        fmt::format("({}) and ({}) are different schemas", describe(input), describe(other)));
        }
    }
    if (!node.make_operator || input.empty()) return input;
    for (const std::string& field : node.partition_key) (void)input.index_of(field);
    return node.make_operator()->open(input);
}

std::size_t Topology::add(Node node) {
    if (frozen_) throw Error(ErrorCode::usage, "a graph cannot be changed once it has started");
    if (!nodes_.empty() && (node.transactions || transactions())) {
        const bool continues_chain =
            !node.choose && node.inputs.size() == 1 && node.inputs[0].node + 1 == nodes_.size();
        require(continues_chain, "a graph of transactions has one source and one sink, and no branches");
    }
    for (const Node& other : nodes_) {
        if ((node.source && other.source == node.source) ||
            (node.job && other.job && &other.job->sink() == &node.job->sink())) {
            throw Error(ErrorCode::usage, node.name + " is in the graph already",
                        "Use a source's stream twice, or merge the streams that go to one sink.");
        }
    }
    node.schema = in_node(node.name, [&] { return schema_of(node); });
    const std::size_t id = nodes_.size();
    for (const Edge& edge : node.inputs) nodes_[edge.node].outputs.push_back({.node = id, .branch = edge.branch});
    nodes_.push_back(std::move(node));
    return id;
}

void Topology::derive_schemas() {
    for (Node& node : nodes_) node.schema = in_node(node.name, [&] { return schema_of(node); });
}

void Topology::freeze() {
    require(!frozen_ || transactions(), "a graph runs only once");
    if (nodes_.empty()) throw Error(ErrorCode::usage, "the graph has no source");
    for (const Node& node : nodes_) {
        for (std::size_t branch = 0; branch < node.branches && !node.job; ++branch) {
            if (std::ranges::find(node.outputs, branch, &Edge::branch) != node.outputs.end()) continue;
            throw Error(ErrorCode::usage, fmt::format("rows that leave {} go nowhere", node.name),
                        "End every stream in a sink; discard() will do.");
        }
    }
    require(!nodes_.back().job->is_running().exchange(true), "the graph is running already");
    frozen_ = true;
}

bool Topology::reaches(std::size_t from, std::size_t to) const {
    std::vector<bool> reached(nodes_.size());
    reached[from] = true;
    for (std::size_t id = from; id < to; ++id) {
        if (!reached[id]) continue;
        for (const Edge& edge : nodes_[id].outputs) reached[edge.node] = true;
    }
    return reached[to];
}

bool Topology::rejoins_before(std::size_t id) const {
    for (std::size_t merge = 0; merge < id; ++merge) {
        if (nodes_[merge].inputs.size() < 2 || !reaches(merge, id)) continue;
        for (const std::size_t source : sources_before(merge)) {
            const auto comes_from_there = [&](const Edge& edge) { return reaches(source, edge.node); };
            if (std::ranges::count_if(nodes_[merge].inputs, comes_from_there) > 1) return true;
        }
    }
    return false;
}

std::vector<std::size_t> Topology::sources() const {
    return ids_where(nodes_.size(), [&](std::size_t id) { return nodes_[id].source != nullptr; });
}

std::vector<std::size_t> Topology::jobs() const {
    return ids_where(nodes_.size(), [&](std::size_t id) { return nodes_[id].job != nullptr; });
}

std::vector<std::size_t> Topology::jobs_after(std::size_t id) const {
    return ids_where(nodes_.size(), [&](std::size_t job) { return nodes_[job].job && reaches(id, job); });
}

std::vector<std::size_t> Topology::sources_before(std::size_t id) const {
    return ids_where(nodes_.size(), [&](std::size_t source) { return nodes_[source].source && reaches(source, id); });
}

}  // namespace headrace
