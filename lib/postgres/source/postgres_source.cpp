#include "headrace/postgres_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/require.hpp"
#include "base/strings.hpp"
#include "postgres/client/connect.hpp"
#include "postgres/schema/system_catalog.hpp"
#include "postgres/source/copy_block.hpp"
#include "postgres/source/selection.hpp"
#include "postgres/source/snapshot.hpp"

namespace headrace {
namespace pg {
namespace {

constexpr std::uint64_t table_range_bytes = std::uint64_t{8} << 20;
/// A range is of every partition, and each costs some planning.
constexpr std::uint64_t fewest_range_pages = 32;
constexpr int first_with_range_scans = 140000;

/// One reading of the source, which its splits share.
struct Pass {
    std::stop_source stop;
    std::optional<Snapshot> snapshot;
    Selection selection;
    BufferPool buffers;

    /// Gives nothing if reading is stopped. What the server refuses is a fault of the input.
    template <class Read>
    auto read(const std::stop_token& token, Read call) -> decltype(call()) {
        const std::stop_callback forward(token, [&] { stop.request_stop(); });
        try {
            return with_errors(call);
        } catch (const Error& error) {
            if (token.stop_requested()) return {};
            Failure failure = error.failure();
            if (failure.code == ErrorCode::destination || failure.code == ErrorCode::bad_row)
                failure.code = ErrorCode::input;
            throw Error(std::move(failure));
        }
    }
};

/// The rows of some pages, on a connection that it has borrowed.
class PageRange {
public:
    PageRange(std::shared_ptr<Pass> pass, Connection& connection, std::string condition, std::string name,
              std::uint64_t bytes)
        : pass_(std::move(pass)),
          connection_(&connection),
          condition_(std::move(condition)),
          name_(std::move(name)),
          bytes_(bytes) {}

    std::optional<Chunk> operator()(const std::stop_token& stop) {
        return pass_->read(stop, [&]() -> std::optional<Chunk> {
            if (connection_ == nullptr) return std::nullopt;
            if (!reader_) reader_.emplace(*connection_, pass_->selection.sql + condition_);
            if (const std::optional<CopyBlock> block = reader_->next(pass_->buffers)) {
                Provenance origin{.input = name_, .first_line = std::exchange(line_, line_ + block->rows)};
                return decode_block(*block, pass_->selection.schema, std::move(origin), pass_->buffers);
            }
            reader_.reset();
            pass_->snapshot->give_back(std::exchange(connection_, nullptr));
            Chunk end;
            end.bytes = bytes_;
            return end;
        });
    }

private:
    std::shared_ptr<Pass> pass_;
    Connection* connection_;
    std::string condition_;
    std::string name_;
    std::uint64_t bytes_;
    std::optional<CopyReader> reader_;
    std::uint64_t line_ = 1;
};

/// Reads a table or a query as of one snapshot. Each split has a connection of its own, which imports that snapshot.
class PostgresSource final : public Source {
public:
    explicit PostgresSource(PostgresSourceOptions options) : options_(std::move(options)) {
        check_conninfo(options_.db, "the source's address");
        options_.query = trim(trim(options_.query), "; \t\r\n");
        require(trim(options_.table).empty() != options_.query.empty(), "give either a `table` or a `query` to read");
        require(is_storable(options_.table) && is_storable(options_.query), "the `table` or `query` is not UTF-8 text");
    }

    [[nodiscard]] std::string name() const override {
        return options_.query.empty() ? "source " + printable(options_.table, 200) : "the query";
    }
    [[nodiscard]] Schema schema() const override { return schema_; }

    SourceInfo open(const SourceContext& context) override {
        require(!context.wants_fingerprint,
                "a later run cannot see the same snapshot, so this source takes no `label`");
        close();
        pass_ = std::make_shared<Pass>();
        const std::optional<SourceInfo> info = pass_->read(context.stop, [&] { return std::optional(begin(context)); });
        if (!info) throw_cancelled();
        return *info;
    }

    Split next_split(std::stop_token stop) override {
        if (is_read_) return {};
        Split split = pass_->read(stop, [&] { return range_pages_ > 0 ? next_range(stop) : next_block(); });
        if (!split) {
            is_read_ = true;
            stream_.reset();
            pass_->snapshot->end();
        }
        return split;
    }

    void close() noexcept override {
        stream_.reset();
        pass_.reset();
        is_read_ = false;
        next_ = pages_ = range_pages_ = bytes_ = 0;
    }

private:
    SourceInfo begin(const SourceContext& context) {
        auto connection = std::make_unique<Connection>(Endpoint{
            .db = options_.db, .timeout = options_.timeout, .log = context.log, .stop = pass_->stop.get_token()});
        std::string relation = "(\n" + options_.query + "\n)";
        bool can_lock = false;
        if (options_.query.empty()) {
            const TableName table = resolve_table(*connection, options_.table);
            if (!table.exists) {
                throw Error(Failure{.code = ErrorCode::input,
                                    .message = fmt::format("the table {} does not exist", printable(table.sql, 300)),
                                    .sqlstate = "42P01"});
            }
            relation = table.sql;
            const Record about =
                connection
                    ->query(fmt::format(
                                "SELECT relkind IN ('r', 'p'), {} FROM pg_catalog.pg_class WHERE oid = $1::regclass",
                                connection->since(90500, "pg_catalog.row_security_active(oid)", "false")),
                            {relation})
                    .at(0);
            if (about.flag(1)) {
                throw Error(
                    ErrorCode::input,
                    fmt::format("row-level security may hide rows of {} from this role", printable(table.sql, 300)),
                    "Use a role that sees them all, or give a `query` to load just those that this one sees.");
            }
            can_lock = about.flag(0);
        }
        Snapshot& snapshot =
            pass_->snapshot.emplace(std::move(connection), can_lock ? relation : "", options_.snapshot);
        pass_->selection = select_from(snapshot.first(), relation, context);
        if (!can_lock) snapshot.check_sight(pass_->selection.sql);
        schema_ = pass_->selection.schema;
        const bool is_small = can_lock && measure(snapshot.first(), relation);
        if (range_pages_ > 0) snapshot.share();
        // Rows of two snapshots must not be mixed, which they would be if some had been committed.
        return {.replayable = !context.wants_checkpoints, .bytes = bytes_, .max_splits = is_small ? 1U : 0U};
    }

    /// Chooses ranges if the table is worth them. Returns whether it is known to be small.
    bool measure(Connection& connection, const std::string& table) {
        if (connection.is_mpp() || connection.server_version() < first_with_range_scans) return false;
        const Record size = connection
                                .query(R"(
            WITH RECURSIVE tree(id) AS (
                SELECT $1::regclass::oid UNION SELECT inhrelid FROM pg_catalog.pg_inherits, tree WHERE inhparent = id)
            SELECT pg_catalog.bool_and(relkind = 'p' OR (relkind = 'r' AND relam = 2)), sum(bytes),
                max(bytes) / pg_catalog.current_setting('block_size')::int, pg_catalog.array_agg(id)
            FROM tree JOIN pg_catalog.pg_class ON oid = id, pg_catalog.pg_relation_size(id) bytes)",
                                       {table})
                                .at(0);
        const auto bytes = static_cast<std::uint64_t>(size.number(1));
        if (!size.flag(0) || bytes <= table_range_bytes) return size.flag(0) && bytes > 0 && bytes <= 64 << 10;
        bytes_ = bytes;
        tables_ = quote_literal(size.text(3));
        pages_ = static_cast<std::uint64_t>(size.number(2));
        range_pages_ = std::max(pages_ / ((bytes / table_range_bytes) + 1), fewest_range_pages);
        return false;
    }

    /// Pages that were added after the snapshot hold no row that it sees.
    Split next_range(const std::stop_token& stop) {
        Connection* connection = next_ < pages_ ? pass_->snapshot->borrow(stop) : nullptr;
        if (connection == nullptr) return {};
        const std::uint64_t first = std::exchange(next_, std::min(next_ + range_pages_, pages_));
        const auto bytes_before = [&](std::uint64_t page) { return page == pages_ ? bytes_ : bytes_ / pages_ * page; };
        return PageRange(
            pass_, *connection,
            fmt::format(" WHERE ctid >= '({},0)' AND ctid < '({},0)' AND tableoid = ANY({})", first, next_, tables_),
            fmt::format("{}, pages {} to {}", name(), first, next_ - 1), bytes_before(next_) - bytes_before(first));
    }

    /// One connection reads, and the lanes share the rest of the work.
    Split next_block() {
        if (!stream_) stream_.emplace(pass_->snapshot->first(), pass_->selection.sql);
        std::optional<CopyBlock> block = stream_->next(pass_->buffers);
        if (!block) return {};
        Provenance origin{.input = name(), .first_line = std::exchange(next_, next_ + block->rows) + 1};
        return split_of([pass = pass_, block = std::move(*block), origin = std::move(origin)] {
            Chunk chunk = decode_block(block, pass->selection.schema, origin, pass->buffers);
            chunk.bytes = block.bytes->size();
            return chunk;
        });
    }

    PostgresSourceOptions options_;
    Schema schema_;
    std::shared_ptr<Pass> pass_;
    std::optional<CopyReader> stream_;
    bool is_read_ = false;
    std::string tables_;      ///< The oids that ranges are of. No lock keeps a partition from being attached later.
    std::uint64_t next_ = 0;  ///< A page or, without ranges, a row.
    std::uint64_t pages_ = 0;
    std::uint64_t range_pages_ = 0;
    std::uint64_t bytes_ = 0;
};

}  // namespace
}  // namespace pg

std::shared_ptr<Source> read_postgres(PostgresSourceOptions options) {
    return std::make_shared<pg::PostgresSource>(std::move(options));
}

}  // namespace headrace
