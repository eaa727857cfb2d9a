#include "postgres/write/copy_statement.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "postgres/write/insert_statement.hpp"
#include "postgres/write/text_rows.hpp"

namespace headrace::pg {
namespace {

constexpr std::size_t send_bytes = std::size_t{96} << 10;
/// Odd spellings come in crowds, and every change of format costs a statement.
constexpr std::size_t stay_in_text_bytes = std::size_t{1} << 20;
constexpr std::size_t most_runs = 4;
constexpr int first_with_default_marker = 160000;

/// The column that ", column c" or ", column c: ..." names.
std::optional<std::size_t> binding_named(std::string_view rest, const Mapping& mapping) {
    if (!rest.starts_with(", ")) return std::nullopt;
    rest.remove_prefix(std::min(rest.find(' ', 2) + 1, rest.size()));
    std::optional<std::size_t> best;
    std::size_t longest = 0;
    for (std::size_t i = 0; i < mapping.bindings.size(); ++i) {
        const std::string& name = mapping.bindings[i].column->name;
        if (name.size() > longest && rest.starts_with(name)) std::tie(best, longest) = std::pair(i, name.size());
    }
    return best;
}

/// Where other servers store the rows, most errors arrive when the COPY has moved on to another line.
bool is_at_line(const Refusal& refusal, Sharding sharding) {
    const bool is_checked_at_once =
        sharding == Sharding::mpp && (refusal.sqlstate == "23502" || refusal.sqlstate == "23514");
    return sharding == Sharding::none || is_checked_at_once || (refusal.binding && refusal.sqlstate.starts_with("22"));
}

}  // namespace

void CopyStatement::add(const Piece& piece) {
    const std::shared_ptr<const Mapping>& mapping = piece.rows->mapping;
    const std::vector<ColumnRun> runs = column_runs(piece, false);
    try {
        if (connection_->server_version() >= first_with_default_marker &&
            (order_ == Order::unbroken || runs.size() > most_runs)) {
            return send(piece, {.mapping = mapping, .columns = all_columns(*mapping), .default_marker = true});
        }
        for (const auto& [rows, columns] : runs) {
            if (columns.empty()) {
                close();
                dropped_ += insert_defaults(*connection_, rows);
                rows_before_ += rows.size();
                continue;
            }
            const bool sure = std::ranges::all_of(columns, [&](std::size_t i) { return rows.is_sure(i); });
            text_bytes_left_ = sure ? text_bytes_left_ - std::min(text_bytes_left_, rows.bytes()) : stay_in_text_bytes;
            const bool stay = open_ && !open_->binary && text_bytes_left_ > 0;
            send(rows, {.mapping = mapping, .columns = columns, .binary = sure && !stay});
        }
    } catch (const ServerError& error) {
        refuse(error);
    }
}

void CopyStatement::send(const Piece& piece, const Form& form) {
    if (open_ != form) {
        close();
        open(form);
    }
    const std::size_t step =
        std::max<std::size_t>(1, piece.size() * (send_bytes / 2) / std::max<std::size_t>(piece.bytes(), 1));
    const bool is_held = sorter_ && sorter_->hold(piece, form.columns, rows_);
    for (std::size_t first = 0; !is_held && first < piece.size(); first += step) {
        const Piece part = piece.part(first, std::min(first + step, piece.size()));
        if (form.binary) {
            append_binary_rows(out_, part, form.columns);
        } else {
            append_text_rows(out_, part, form.columns, form.default_marker);
        }
        if (out_.size() >= send_bytes) drain();
    }
    rows_ += piece.size();
    if (is_held && sorter_->is_full()) release_held();
    // A notice can look like a failure, and that must not break an unbroken COPY; its end will tell.
    if (order_ != Order::unbroken && connection_->copy_has_failed()) close();
}

void CopyStatement::drain() {
    connection_->put(out_.view());
    out_.resize(0);
}

void CopyStatement::release_held() {
    if (sorter_) sorter_->release(out_, send_bytes, [this] { drain(); });
}

void CopyStatement::open(const Form& form) {
    const std::string_view options =
        form.binary ? " (FORMAT binary)" : (form.default_marker ? R"( (DEFAULT E'\\D'))" : "");
    connection_->start_copy(fmt::format("COPY {} ({}) FROM STDIN{}", form.mapping->table->sql_name,
                                        column_names(*form.mapping, form.columns), options));
    open_ = form;
    sorter_ = form.binary && order_ == Order::any ? LocalitySorter::make(*form.mapping, form.columns) : std::nullopt;
    out_.resize(0);
    if (form.binary) out_.append(binary_copy_header);
}

void CopyStatement::close() {
    if (!open_) return;
    release_held();
    if (open_->binary) out_.push(std::int16_t{-1});
    connection_->put(out_.view());
    dropped_ += rows_ - std::min<std::uint64_t>(rows_, connection_->end_copy());
    rows_before_ += std::exchange(rows_, 0);
    open_.reset();
}

std::uint64_t CopyStatement::finish() {
    try {
        close();
    } catch (const ServerError& error) {
        refuse(error);
    }
    rows_before_ = 0;
    return std::exchange(dropped_, 0);
}

void CopyStatement::refuse(const ServerError& error) {
    Refusal refusal(error);
    if (open_) {
        if (const auto place = copy_place(error, open_->mapping->table->bare_name); place && place->line <= rows_) {
            refusal.binding = binding_named(place->rest, *open_->mapping);
            const std::optional<std::size_t> row = sorter_ ? sorter_->original(place->line - 1) : place->line - 1;
            if (row && is_at_line(refusal, open_->mapping->table->traits.sharding)) refusal.index = rows_before_ + *row;
        }
    }
    open_.reset();
    rows_before_ = rows_ = dropped_ = 0;
    throw std::move(refusal);
}

}  // namespace headrace::pg
