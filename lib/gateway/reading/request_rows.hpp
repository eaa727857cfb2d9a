#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "gateway/pending.hpp"
#include "gateway/reading/request_schema.hpp"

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
    bool has_drifted = false;  ///< A table must be altered for it.
};

[[nodiscard]] std::vector<RequestResult> results_for(const std::vector<PendingPtr>& taken);

/// Thrown to roll a transaction back through no fault of the requests that are not settled.
[[noreturn]] void start_over(std::string_view why);
[[nodiscard]] bool is_start_over(const Error& error);

/// Reads a transaction's requests as one input whose lines are numbered through, and traces rows back to them.
/// One lane uses it.
class RequestRows {
public:
    RequestRows(const RequestRows&) = delete;
    RequestRows& operator=(const RequestRows&) = delete;
    virtual ~RequestRows() = default;

    /// Called before the rows are read, once it is known which requests are settled.
    virtual void open() {}
    [[nodiscard]] std::optional<Chunk> next();
    void reject(Reject reject);
    /// Once every row has been judged, puts each request's rejects in order and in its own numbering.
    void finish();

protected:
    RequestRows(std::vector<RequestResult>& requests, std::uint64_t max_errors)
        : requests_(&requests), max_errors_(max_errors) {}

    [[nodiscard]] virtual std::optional<Chunk> read() = 0;

    [[nodiscard]] std::vector<RequestResult>& requests() const { return *requests_; }
    /// The first line that no request has yet.
    [[nodiscard]] std::uint64_t& next_line() { return next_line_; }
    /// The request's lines are those from the next on.
    void begin(RequestResult& request);
    static void refuse(RequestResult& request, const Receipt& receipt);

private:
    void count(const Chunk& chunk);
    [[nodiscard]] std::size_t owner_of(std::uint64_t line) const;

    std::vector<RequestResult>* requests_;
    std::uint64_t max_errors_;
    std::uint64_t next_line_ = 1;
    std::vector<RequestResult*> begun_;
    std::uint64_t rejects_ = 0;
};

}  // namespace headrace
