#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <string_view>

#include "base/waiting.hpp"
#include "gateway/reading/column_order.hpp"
#include "headrace/gateway.hpp"

namespace headrace {
namespace pg {
class Drift;
}
struct PointRequest;

/// What the pieces of one Gateway::load() share. Its table's queue guards it.
struct Sequence {
    std::shared_ptr<const ColumnOrder> layout;
};

/// Counts a gateway's requests.
struct Answers {
    std::atomic<std::size_t> owed = 0;
    std::array<std::atomic<std::uint64_t>, static_cast<std::size_t>(Receipt::Status::unknown) + 1> given{};
};

/// A request, from its arrival until its answer.
struct Pending {
    Pending(Request given, std::function<void(Receipt)> answer, Answers& answers)
        : request(std::move(given)), done_(std::move(answer)), answers_(&answers) {
        ++answers.owed;
    }
    Pending(const Pending&) = delete;
    Pending& operator=(const Pending&) = delete;
    /// One that is dropped on the way has loaded nothing.
    ~Pending();

    /// Only the first answer counts. Any thread may give it.
    void answer(Receipt receipt);

    /// They end with a line end, and are padded as a Buffer is.
    [[nodiscard]] std::string_view rows() const { return std::string_view(request.body).substr(rows_start); }

    Request request;
    std::size_t rows_start = 0;
    /// Where the rows stood in the body before it was prepared as text.
    std::size_t given_start = 0;
    std::size_t given_size = 0;
    std::uint64_t lines_before = 0;  ///< Those that its sender wrote before the rows.
    std::uint64_t lines = 0;         ///< Of its rows, which until they are parsed stands in for their number.
    bool transcoded = false;
    std::string fingerprint;  ///< Of its rows, if it has a key.
    std::shared_ptr<Sequence> sequence;
    Clock::time_point arrived = Clock::now();

    /// The table's columns at its arrival. Null until someone has looked.
    std::shared_ptr<const ColumnOrder> layout;
    /// Those before a change that may have come only after its arrival.
    std::shared_ptr<const ColumnOrder> earlier_layout;

    /// The most requests that its transaction may hold. It is halved in search of one that fails them all.
    std::size_t batch_limit = std::numeric_limits<std::size_t>::max();
    unsigned failures = 0;
    std::shared_ptr<pg::Drift> drift;  ///< The columns that its rows need added or widened, if any.
    unsigned alterations = 0;
    std::shared_ptr<PointRequest> points;  ///< What a body in the line protocol holds.
    bool expired = false;                  ///< Its queue guards this.

private:
    std::function<void(Receipt)> done_;
    Answers* answers_;
    std::atomic_flag answered_;
};

using PendingPtr = std::shared_ptr<Pending>;

/// Thrown to refuse one request.
struct Refused : std::exception {
    Refused(Receipt::Status status, std::string_view message);
    /// With the error's remedy, unless that names an option, which a sender cannot set.
    Refused(Receipt::Status status, const Error& error);
    [[nodiscard]] const char* what() const noexcept override { return receipt.message.c_str(); }

    Receipt receipt;
};

[[nodiscard]] Receipt closing_receipt();
[[nodiscard]] Receipt full_receipt();

}  // namespace headrace
