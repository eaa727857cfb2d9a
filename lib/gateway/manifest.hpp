#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "formats/text/text_input.hpp"
#include "gateway/definition.hpp"
#include "gateway/pending.hpp"

namespace headrace {

/// One request in a transaction.
struct Passenger {
    PendingPtr pending;
    /// Its answer, whatever becomes of the transaction. It then has no rows in it.
    std::optional<Receipt> settled{};
    std::shared_ptr<const RowFormat> format{};  ///< Null if its fields have names.
    std::uint64_t first_line = 0;
    std::uint64_t rows = 0;
    std::vector<Reject> rejects{};
    std::vector<std::string> warnings{};
};

/// Thrown to roll a transaction back through no fault of the requests that are not settled.
[[noreturn]] void start_over(std::string_view why);
[[nodiscard]] bool is_start_over(const Error& error);

[[nodiscard]] bool has_names(const Pending& pending, const GatewayTable& options);

/// Reads a transaction's requests as one input whose lines are numbered through, and traces rows back to them.
/// Small requests share a range, so they cost little more than their rows.
class Manifest {
public:
    Manifest(std::vector<Passenger>& passengers, const Definition& definition, const GatewayTable& options,
             std::uint64_t max_errors)
        : passengers_(&passengers), definition_(&definition), options_(&options), max_errors_(max_errors) {}

    [[nodiscard]] std::optional<Chunk> next();
    void reject(Reject reject);
    /// Once every row has been judged, puts each request's rejects in order and in its own numbering.
    void finish();

private:
    [[nodiscard]] Passenger* current();
    void board(Passenger& passenger);
    void begin(Passenger& passenger);
    void refuse(Passenger& passenger, const Receipt& receipt);
    [[nodiscard]] Chunk read_by_position(const RowFormat& format);
    [[nodiscard]] bool pack(Passenger& passenger, Range& range, std::vector<Reject>& rejects);
    [[nodiscard]] Chunk read_by_name(Passenger& passenger);
    void open_named(Passenger& passenger);
    void count(const Chunk& chunk);
    [[nodiscard]] std::size_t owner_of(std::uint64_t line) const;

    std::vector<Passenger>* passengers_;
    const Definition* definition_;
    const GatewayTable* options_;
    std::uint64_t max_errors_;

    std::size_t at_ = 0;
    bool boarded_ = false;    ///< The passenger at `at_` has been looked at.
    std::size_t offset_ = 0;  ///< Into its rows.
    std::uint64_t next_line_ = 1;
    std::vector<Passenger*> begun_;
    std::uint64_t rejects_ = 0;

    TextInput named_;
    std::optional<Range> named_range_;
    RangeCursor cursor_;
};

}  // namespace headrace
