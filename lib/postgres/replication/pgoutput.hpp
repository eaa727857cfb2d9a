#pragma once

// The messages of logical replication, in version 1 of pgoutput's protocol.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace headrace::pg {

/// A position in a server's log.
using Lsn = std::uint64_t;

[[nodiscard]] std::string lsn_text(Lsn position);

/// A table as it was when the changes that follow were made.
struct Relation {
    struct Attribute {
        std::string name;
        bool is_key = false;
        std::uint32_t type = 0;
        std::int32_t modifier = -1;
        bool operator==(const Attribute&) const = default;
    };

    std::uint32_t oid = 0;
    std::string schema{};
    std::string name{};
    bool has_full_identity = false;  ///< Updates and deletes give the whole old row.
    std::vector<Attribute> columns{};

    bool operator==(const Relation&) const = default;
};

/// One value of a row. Its text lies in the message.
struct Datum {
    enum class State : char { null = 'n', unchanged = 'u', text = 't' };
    State state = State::null;
    std::string_view text{};
};

/// Takes a message apart from its start. The calls throw Error if it is too short, or makes no sense.
class MessageCursor {
public:
    explicit MessageCursor(std::string_view bytes) : rest_(bytes) {}

    [[nodiscard]] std::string_view bytes(std::size_t count);
    [[nodiscard]] char letter() { return bytes(1)[0]; }
    /// Of so many bytes.
    [[nodiscard]] std::uint64_t number(std::size_t width);
    [[nodiscard]] Relation relation();
    /// The row must have as many values as `row` has.
    void tuple(std::vector<Datum>& row);

private:
    [[nodiscard]] std::string name();

    std::string_view rest_;
};

[[noreturn]] void refuse_message();

/// Tells the server that it may forget all before `position`.
[[nodiscard]] std::string status_message(Lsn position, bool wants_reply);

}  // namespace headrace::pg
