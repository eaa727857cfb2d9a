#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "formats/text/text_input.hpp"
#include "gateway/reading/request_rows.hpp"
#include "gateway/reading/request_schema.hpp"

namespace headrace {

[[nodiscard]] bool has_names(const Pending& pending, const GatewayTable& options);
/// The fields of a request that has names, with the types that a new table should give them. Throws Refused.
[[nodiscard]] Schema schema_of(Pending& pending, const GatewayTable& options, const GatewayOptions& gateway);

/// The rows of requests for one table. Small requests share a range, so they cost little more than their rows.
class RequestReader final : public RequestRows {
public:
    RequestReader(std::vector<RequestResult>& requests, std::shared_ptr<const RequestSchema> request_schema,
                  const GatewayTable& options, const GatewayOptions& gateway)
        : RequestRows(requests, gateway.max_errors),
          request_schema_(std::move(request_schema)),
          options_(&options),
          postgres_(&gateway.postgres) {}

private:
    [[nodiscard]] std::optional<Chunk> read() override;
    [[nodiscard]] RequestResult* current();
    void take(RequestResult& request);
    [[nodiscard]] Chunk read_by_position(const RowFormat& format);
    [[nodiscard]] bool pack(RequestResult& request, Range& range, std::vector<Reject>& rejects);
    [[nodiscard]] Chunk read_by_name(RequestResult& request);
    [[nodiscard]] Chunk read_in_own_format(RequestResult& request);
    void open_named(RequestResult& request);
    [[nodiscard]] SourceContext source_context(RequestResult& request) const;
    void check(RequestResult& request, Batch& batch, std::vector<Reject>& rejects);

    std::shared_ptr<const RequestSchema> request_schema_;
    const GatewayTable* options_;
    const PostgresOptions* postgres_;
    std::size_t at_ = 0;
    bool has_begun_ = false;  ///< The request at `at_` has been looked at.
    std::size_t offset_ = 0;  ///< Into its rows.

    std::shared_ptr<Source> source_;  ///< For a request that is not text, with the split that is being read.
    Split split_;
    TextInput named_;
    std::optional<Range> named_range_;
    RangeCursor cursor_;
};

}  // namespace headrace
