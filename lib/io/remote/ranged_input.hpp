#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <stop_token>
#include <string>

#include "headrace/input.hpp"

namespace headrace {

/// A request has failed in a way that may pass.
struct RequestFailed : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// Calls `request` until it does not throw RequestFailed, and gives up with an Error that names the input.
/// A request that has got further than the one before sets `failures` back to 0.
void with_retries(const std::string& name, const std::stop_token& stop,
                  const std::function<void(unsigned& failures)>& request);

/// An input over a network, of which any range can be asked for. It must be owned by a shared pointer.
/// A reader that goes on in order has several ranges fetched ahead of it, side by side.
class RangedInput : public Input, public std::enable_shared_from_this<RangedInput> {
public:
    [[nodiscard]] bool is_remote() const final { return true; }
    [[nodiscard]] std::unique_ptr<ByteStream> open(std::uint64_t offset) const final;
    [[nodiscard]] RangeReader open_ranges() const final;

    /// Fills `into`, or throws. Several threads may call it at once.
    virtual void fetch(std::uint64_t offset, std::span<char> into, const std::stop_token& stop) const = 0;
};

}  // namespace headrace
