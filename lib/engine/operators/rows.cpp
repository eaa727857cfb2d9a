// Operators that call a function for each row.

#include "engine/operators/rows.hpp"

#include <utility>

#include "data/batch/cells.hpp"
#include "engine/operators/factory.hpp"
#include "headrace/operators.hpp"

namespace headrace {
namespace {

class Filter final : public Operator {
public:
    explicit Filter(std::function<bool(const Row&)> keep) : keep_(std::move(keep)) {}
    [[nodiscard]] std::string name() const override { return "filter"; }

    void process(const Batch& batch, Output& out) override {
        std::vector<std::uint32_t> kept;
        std::size_t dropped = 0;
        for_each_row(batch, out, [&](std::uint32_t row) {
            if (keep_(batch.row(row))) {
                kept.push_back(row);
            } else {
                ++dropped;
            }
        });
        out.skip(dropped);
        out.emit(keep_rows(batch, kept));
    }

private:
    std::function<bool(const Row&)> keep_;
};

/// As a double, the float32 0.1 would be spelt 0.10000000149011612.
Value value_to_cast(const Column& column, std::size_t row, Type to) {
    const bool spelt = to.kind == Kind::text || to.kind == Kind::json || to.kind == Kind::decimal;
    if (spelt && column.type() == Type(Kind::float32) && !column.is_null(row)) return cell_text(column, row);
    return column.value(row);
}

/// Computes one field. Without a function, it converts the field that is there.
class Derive final : public Operator {
public:
    Derive(Field field, std::function<Value(const Row&)> compute)
        : field_(std::move(field)), compute_(std::move(compute)) {}
    [[nodiscard]] std::string name() const override { return compute_ ? "derive" : "cast"; }
    [[nodiscard]] bool has_state() const override { return static_cast<bool>(compute_); }

    Schema open(const Schema& input) override {
        index_ = compute_ ? input.find(field_.name).value_or(input.size()) : input.index_of(field_.name);
        std::vector<Field> fields = input.fields();
        fields.resize(std::max(fields.size(), index_ + 1));
        const std::optional<Geometry> geometry = fields[index_].geometry;
        fields[index_] = field_;
        if (field_.type == Type(Kind::bytes)) fields[index_].geometry = geometry;
        return output_ = Schema(std::move(fields), input.match());
    }

    void process(const Batch& batch, Output& out) override {
        ColumnBuilder values(field_.type);
        std::vector<std::uint32_t> kept;
        const auto compute = [&](std::uint32_t row) {
            if (compute_) {
                values.append(compute_(batch.row(row)));
            } else if (batch.column(index_).is_absent(row)) {
                values.append_absent();
            } else {
                values.append(value_to_cast(batch.column(index_), row, field_.type));
            }
            kept.push_back(row);
        };
        for_each_row(batch, out, compute, field_.name);
        const Batch good = keep_rows(batch, kept);
        std::vector<Column> columns = good.columns();
        columns.resize(output_.size());
        columns[index_] =
            index_ < good.columns().size() ? values.finish().absent_as_in(good.column(index_)) : values.finish();
        out.emit(good.with_columns(output_, std::move(columns)));
    }

private:
    Field field_;
    std::function<Value(const Row&)> compute_;
    std::size_t index_ = 0;
    Schema output_;
};

class ToTarget final : public Operator {
public:
    explicit ToTarget(std::function<std::string(const Row&)> target) : target_(std::move(target)) {}
    [[nodiscard]] std::string name() const override { return "to_target"; }

    void process(const Batch& batch, Output& out) override {
        std::map<std::string, std::vector<std::uint32_t>> rows;
        for_each_row(batch, out, [&](std::uint32_t row) { rows[target_(batch.row(row))].push_back(row); });
        for (const auto& [target, its_rows] : rows) out.emit(keep_rows(batch, its_rows).with_target(target));
    }

private:
    std::function<std::string(const Row&)> target_;
};

}  // namespace

OperatorFactory filter(std::function<bool(const Row&)> keep) {
    if (!keep) throw Error(ErrorCode::usage, "filter() needs a function");
    return factory_of<Filter>(std::move(keep));
}

OperatorFactory derive(Field field, std::function<Value(const Row&)> compute) {
    if (!compute) throw Error(ErrorCode::usage, "derive() needs a function");
    return factory_of<Derive>(std::move(field), std::move(compute));
}

OperatorFactory cast(std::string field, Type type) {
    return factory_of<Derive>(Field{.name = std::move(field), .type = type}, std::function<Value(const Row&)>());
}

OperatorFactory to_target(std::function<std::string(const Row&)> target) {
    if (!target) throw Error(ErrorCode::usage, "to_target() needs a function");
    return factory_of<ToTarget>(std::move(target));
}

}  // namespace headrace
