#pragma once

#include <future>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "postgres/client/connection.hpp"

namespace headrace::pg {

/// Holds new readers off while several transactions commit, so that none sees only some of them.
///
/// One connection asks for an exclusive lock on a table, and waits behind the writers; readers queue behind it. Another
/// holds a writer's lock meanwhile, so the request is never granted, which would cancel queries on standbys.
class ReaderBarrier {
public:
    /// Starts to connect, in the background.
    explicit ReaderBarrier(const Endpoint& endpoint);
    ReaderBarrier(const ReaderBarrier&) = delete;
    ReaderBarrier& operator=(const ReaderBarrier&) = delete;
    /// Lets the readers go.
    ~ReaderBarrier();

    /// Returns once new readers wait, which they do for a second at most. Throws if that cannot be arranged.
    void raise(const std::set<std::string>& tables);

private:
    [[nodiscard]] std::unique_ptr<Connection> connect() const;
    void wait_until_raised(const std::vector<std::string>& pids);

    Endpoint endpoint_;
    std::vector<std::future<std::unique_ptr<Connection>>> early_;
    std::unique_ptr<Connection> holder_;
    std::vector<std::unique_ptr<Connection>> requests_;  ///< One for each table.
};

}  // namespace headrace::pg
