#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "base/buffer.hpp"
#include "headrace/batch.hpp"
#include "postgres/client/connection.hpp"

namespace headrace::pg {

/// Whole rows of a binary COPY, without its header and its end mark.
struct CopyBlock {
    std::shared_ptr<Buffer> bytes;
    std::size_t start = 0;
    std::size_t rows = 0;
};

/// Runs a query, and cuts its rows into blocks.
class CopyReader {
public:
    CopyReader(Connection& connection, const std::string& select_sql);

    /// Nothing once the server has said that the query succeeded.
    [[nodiscard]] std::optional<CopyBlock> next(const BufferPool& buffers);

private:
    Connection* connection_;
    bool begun_ = false;
    bool ended_ = false;
};

/// Text and bytes stay where they are. Throws if the block does not have the schema's shape.
[[nodiscard]] Batch decode_block(const CopyBlock& block, const Schema& schema, Provenance provenance,
                                 const BufferPool& buffers);

}  // namespace headrace::pg
