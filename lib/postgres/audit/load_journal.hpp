#pragma once

#include <optional>
#include <string>
#include <thread>

#include "postgres/audit/journal.hpp"

namespace headrace::pg {

/// A load's journal, with a heartbeat on a connection of its own.
class LoadJournal {
public:
    LoadJournal(Endpoint endpoint, std::string source);

    [[nodiscard]] Journal& journal() { return journal_; }
    /// Records a failure, if there was one, and the exit. Throws if the server cannot be reached.
    void end(Connection& connection, const std::optional<Journal::Entry>& failure);

private:
    Journal journal_;
    std::jthread heart_;
};

}  // namespace headrace::pg
