#pragma once

#include <cstddef>
#include <limits>
#include <optional>

namespace kafka {

/// How many messages go into the next transaction. After a failure it narrows down the first message that fails by
/// itself, with all before it committed.
class BatchSizer {
public:
    struct Failure {
        std::size_t uncommitted = 0;
        std::optional<std::size_t> named{};  ///< Which of those the error points at.
        bool mendable = false;               ///< A deferred constraint, which later messages may satisfy.
    };

    [[nodiscard]] std::size_t stride() const { return stride_; }
    /// Each transaction must then be exactly one stride, and end before the next begins.
    [[nodiscard]] bool is_searching() const { return suspects_ > 0; }
    /// The first uncommitted message has failed alone, and is being tried with those that follow it.
    [[nodiscard]] bool is_reaching() const { return reaching_; }

    void committed(std::size_t messages);
    /// Returns whether the first uncommitted message is to blame.
    [[nodiscard]] bool failed(const Failure& failure);

private:
    static constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

    [[nodiscard]] bool reach_further(const Failure& failure);

    std::size_t stride_ = unlimited;
    std::size_t suspects_ = 0;
    bool reaching_ = false;
};

}  // namespace kafka
