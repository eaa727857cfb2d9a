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
    /// Gets ready for one of the tables in the background, which holds no reader off yet.
    ReaderBarrier(Endpoint endpoint, const std::string& table);
    ReaderBarrier(const ReaderBarrier&) = delete;
    ReaderBarrier& operator=(const ReaderBarrier&) = delete;
    /// Lets the readers go.
    ~ReaderBarrier();

    /// Returns once new readers wait, which they do for a second at most. Throws if that cannot be arranged.
    void raise(const std::set<std::string>& tables);

private:
    /// A connection with an open transaction.
    struct Begun {
        std::unique_ptr<Connection> connection;
        std::string pid;
    };

    /// With a `table`, it takes a writer's lock on that.
    [[nodiscard]] Begun begin(const std::string& table) const;
    [[nodiscard]] Begun take_early(std::size_t index, const std::string& table);
    void wait_until_raised(const std::vector<std::string>& pids);

    Endpoint endpoint_;
    std::string first_table_;
    std::vector<std::future<Begun>> early_;  ///< The holder, and the first request.
    std::unique_ptr<Connection> holder_;
    std::vector<std::unique_ptr<Connection>> requests_;  ///< One for each table.
};

}  // namespace headrace::pg
