#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "formats/text/text_input.hpp"
#include "gateway/pending.hpp"
#include "gateway/request_schema.hpp"

namespace headrace {

/// One request in a transaction.
struct RequestResult {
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
class RequestReader {
public:
    RequestReader(std::vector<RequestResult>& requests, const RequestSchema& request_schema,
                  const GatewayTable& options, std::uint64_t max_errors)
        : requests_(&requests), request_schema_(&request_schema), options_(&options), max_errors_(max_errors) {}

    [[nodiscard]] std::optional<Chunk> next();
    void reject(Reject reject);
    /// Once every row has been judged, puts each request's rejects in order and in its own numbering.
    void finish();

private:
    [[nodiscard]] RequestResult* current();
    void take(RequestResult& request);
    void begin(RequestResult& request);
    void refuse(RequestResult& request, const Receipt& receipt);
    [[nodiscard]] Chunk read_by_position(const RowFormat& format);
    [[nodiscard]] bool pack(RequestResult& request, Range& range, std::vector<Reject>& rejects);
    [[nodiscard]] Chunk read_by_name(RequestResult& request);
    [[nodiscard]] Chunk read_in_own_format(RequestResult& request);
    void open_named(RequestResult& request);
    void count(const Chunk& chunk);
    [[nodiscard]] std::size_t owner_of(std::uint64_t line) const;

    std::vector<RequestResult>* requests_;
    const RequestSchema* request_schema_;
    const GatewayTable* options_;
    std::uint64_t max_errors_;

    std::size_t at_ = 0;
    bool has_begun_ = false;  ///< The request at `at_` has been looked at.
    std::size_t offset_ = 0;  ///< Into its rows.
    std::uint64_t next_line_ = 1;
    std::vector<RequestResult*> begun_;
    std::uint64_t rejects_ = 0;

    std::shared_ptr<Source> source_;  ///< For a request that is not text, with the split that is being read.
    Split split_;
    TextInput named_;
    std::optional<Range> named_range_;
    RangeCursor cursor_;
};

}  // namespace headrace
