#pragma once

#include <string>

#include "common/printer.hpp"
#include "kafka/properties.hpp"
#include "kafka/store/consumers.hpp"

namespace kafka {

using cli::Layout;

/// What a statement runs with.
struct Session {
    headrace::Database* database;
    Consumers* consumers;
    const LocalProperties* properties;
    Layout layout;
};

// An empty name stands for all consumers.

void show_consumers(const Session& session, const std::string& name);
void show_variables(const Session& session, const std::string& pattern, const std::string& name);

/// Those that it sleeps on.
void show_bad_messages(const Session& session, const std::string& name);
void show_message(const Session& session, const std::string& name, const ReadPosition& place);

}  // namespace kafka
