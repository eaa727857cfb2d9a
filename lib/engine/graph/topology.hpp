#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/run_notes.hpp"
#include "engine/job/job_state.hpp"
#include "headrace/graph.hpp"

namespace headrace {

struct Edge {
    std::size_t node = 0;
    std::size_t branch = 0;  ///< Of the router that it leaves.
};

/// A source, an operator, a router, a job or, with none of these, a merge.
struct Node {
    std::string name{};
    std::shared_ptr<Source> source{};
    std::shared_ptr<TransactionSource> transactions{};  ///< What `source` stands for, if anything.
    OperatorFactory make_operator{};
    std::vector<std::string> partition_key{};
    bool has_state = false;
    bool saves_state = false;
    std::function<std::size_t(const Row&)> choose{};
    std::size_t branches = 1;
    std::shared_ptr<JobState> job{};

    std::vector<Edge> inputs{};
    std::vector<Edge> outputs{};
    Schema schema{};  ///< Of its output; empty while unknown.
};

/// Whether they agree in names and types.
[[nodiscard]] bool same_fields(const Schema& a, const Schema& b);

namespace detail {

/// The nodes of a Graph. Each comes after its inputs.
class Topology {
public:
    explicit Topology(GraphOptions options);

    /// Checks the node's schema, as far as it is known.
    std::size_t add(Node node);
    /// Works out every schema again, once the sources are open.
    void derive_schemas();
    /// Throws unless every stream ends in a sink and the graph may run now.
    void freeze();

    [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
    [[nodiscard]] const Node& operator[](std::size_t id) const { return nodes_[id]; }
    /// Null unless that is what feeds the graph.
    [[nodiscard]] std::shared_ptr<TransactionSource> transactions() const {
        return nodes_.empty() ? nullptr : nodes_.front().transactions;
    }
    [[nodiscard]] bool reaches(std::size_t from, std::size_t to) const;
    /// Whether one source's rows come to that node by several ways, and so in no certain order.
    [[nodiscard]] bool rejoins_before(std::size_t id) const;
    [[nodiscard]] std::vector<std::size_t> sources() const;
    [[nodiscard]] std::vector<std::size_t> jobs() const;
    [[nodiscard]] std::vector<std::size_t> jobs_after(std::size_t id) const;
    [[nodiscard]] std::vector<std::size_t> sources_before(std::size_t id) const;

    /// Never empty, and safe to call from several threads.
    [[nodiscard]] const Log& log() const { return log_; }
    /// Has each warning that went to the log.
    [[nodiscard]] RunNotes& notes() const { return *notes_; }
    [[nodiscard]] DecisionLog decision_log() const;

private:
    [[nodiscard]] Schema schema_of(const Node& node) const;

    std::vector<Node> nodes_;
    std::shared_ptr<RunNotes> notes_ = std::make_shared<RunNotes>();
    Log log_;
    bool frozen_ = false;
};

}  // namespace detail

using detail::Topology;

}  // namespace headrace
