#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>

#include "headrace/api.hpp"
#include "headrace/batch.hpp"
#include "headrace/schema.hpp"
#include "headrace/source.hpp"
#include "headrace/value.hpp"

namespace headrace {

struct WriterOptions {
    std::size_t batch_rows = 4096;   ///< Rows are handed on when there are this many, or 1 MiB, or after 50 ms.
    std::size_t queued_batches = 8;  ///< With this many waiting, write() blocks.
    ResendOptions resend{};
};

/// Lets an application push rows into a Graph, from any number of its own threads.
///
/// Give source() to a graph and start() it. Nothing is durable until flush() returns, or the run ends after
/// close(). Once the run has ended, write() and flush() throw; Run::wait() says why.
/// Rows are kept until they have committed, and sent again after a lost connection; see resending().
class HEADRACE_API Writer {
public:
    explicit Writer(Schema schema, WriterOptions options = {});
    Writer(const Writer&) = delete;
    Writer& operator=(const Writer&) = delete;
    /// Without a close() before it, this fails the run, so that half an input is never taken for a whole one.
    ~Writer();

    [[nodiscard]] std::shared_ptr<Source> source() const;

    /// Takes the whole row, or throws BadValue and takes none of it.
    void write(std::span<const Value> row);
    void write(std::initializer_list<Value> row) { write(std::span(row.begin(), row.size())); }
    void write(const Batch& batch);

    /// Commits every row written so far, and waits for that. Rows that an operator holds back stay there.
    void flush();
    /// Ends the input.
    void close();

private:
    class HEADRACE_HIDDEN Queue;
    std::shared_ptr<Queue> queue_;
    std::shared_ptr<Source> source_;
};

}  // namespace headrace
