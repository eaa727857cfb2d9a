#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "headrace/sink.hpp"
#include "postgres/mpp/segment_listener.hpp"
#include "postgres/send/row_list.hpp"
#include "postgres/write/copy_statement.hpp"

namespace headrace::pg {

/// Has an MPP database's segments pull the rows, as text, through a temporary external table.
class PullStatement final : public Statement {
public:
    /// With `logs_errors`, it keeps the rows until finish(), and there rejects those that the segments could not read.
    PullStatement(Connection& connection, std::shared_ptr<SegmentListener> listener, const SlotContext& context,
                  bool logs_errors);

    void add(const Piece& piece) override;
    std::uint64_t finish() override;

private:
    struct Form {
        std::shared_ptr<const Mapping> mapping;
        ColumnList columns;
        bool operator==(const Form&) const = default;
    };

    template <class Call>
    void guarded(Call call);
    [[nodiscard]] std::string declare_table(const Form& form);
    void open(const Form& form);
    void send(const Piece& piece);
    void send_block();
    void close();
    void close_copy();
    void read_error_log();
    [[noreturn]] void fail_for_count(std::uint64_t accounted) const;
    [[nodiscard]] Refusal refusal_of(const ServerError& error) const;

    Connection* connection_;
    std::shared_ptr<SegmentListener> listener_;
    const SlotContext* context_;
    bool logs_errors_;
    SegmentFeed::Wait wait_;

    std::optional<Form> open_;
    std::shared_ptr<SegmentFeed> feed_;
    Buffer block_;
    std::size_t rows_ = 0;
    std::size_t rows_sent_ = 0;
    RowList kept_;

    CopyStatement copy_;
    std::size_t copied_ = 0;
    std::size_t copy_bytes_left_ = 0;

    // Since the last finish().
    std::size_t rows_before_ = 0;
    std::uint64_t dropped_ = 0;
    std::vector<Reject> rejects_;
};

}  // namespace headrace::pg
