#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "postgres/encode/cells.hpp"
#include "postgres/load/sink_state.hpp"

namespace headrace::pg {

/// Hashes rows by the values of some of a table's columns, however those are spelt. Any thread may use it.
class KeyRouter {
public:
    /// `connection` has no transaction open, and is used only here.
    KeyRouter(SinkState& sink, Connection& connection, TargetState target, std::shared_ptr<const Table> table,
              std::vector<std::string> columns);

    /// Whether a column of this type can be one of them. Dates and times cost more: for a spelling that the client
    /// is not sure of, it asks the server, over a connection of its own.
    [[nodiscard]] static bool can_route_by(const ColumnType& type);

    void hash(const Batch& batch, std::span<std::uint64_t> hashes);

private:
    [[nodiscard]] std::shared_ptr<const Mapping> mapping_for(const Schema& schema);
    void hash_times(const Column& values, const TableColumn& column, std::span<std::uint64_t> hashes);
    /// The server's own numbers for these texts, and 0 for those that it refuses.
    [[nodiscard]] std::vector<std::int64_t> ask(std::span<const std::string> texts, const TableColumn& column);
    SinkState* sink_;
    TargetState target_;
    std::shared_ptr<const Table> table_;
    std::vector<std::string> columns_;
    std::shared_ptr<const ZoneTable> zone_;
    BufferPool buffers_;

    std::mutex mutex_;
    std::shared_ptr<const Mapping> last_;

    std::unique_ptr<Connection> connection_;
};

}  // namespace headrace::pg
