// Operators that work on whole columns or batches.

#include <algorithm>
#include <utility>

#include "base/strings.hpp"
#include "engine/operators/factory.hpp"
#include "headrace/operators.hpp"

namespace headrace {
namespace {

class Select final : public Operator {
public:
    explicit Select(std::vector<std::string> fields) : names_(std::move(fields)) {}
    [[nodiscard]] std::string name() const override { return "select"; }
    [[nodiscard]] bool has_state() const override { return false; }

    Schema open(const Schema& input) override {
        if (names_.empty()) throw Error(ErrorCode::usage, "it needs at least one field");
        std::vector<Field> fields;
        indexes_.clear();
        for (const std::string& name : names_) fields.push_back(input[indexes_.emplace_back(input.index_of(name))]);
        return output_ = Schema(std::move(fields), input.match());
    }

    void process(const Batch& batch, Output& out) override {
        std::vector<Column> columns;
        columns.reserve(indexes_.size());
        for (const std::size_t index : indexes_) columns.push_back(batch.column(index));
        out.emit(batch.with_columns(output_, std::move(columns)));
    }

private:
    std::vector<std::string> names_;
    std::vector<std::size_t> indexes_;
    Schema output_;
};

class Rename final : public Operator {
public:
    explicit Rename(std::map<std::string, std::string> names) : names_(std::move(names)) {}
    [[nodiscard]] std::string name() const override { return "rename"; }
    [[nodiscard]] bool has_state() const override { return false; }

    Schema open(const Schema& input) override {
        std::vector<Field> fields = input.fields();
        for (const auto& [from, to] : names_) fields[input.index_of(from)].name = to;
        for (const auto& [from, to] : names_) {
            if (std::ranges::count(fields, to, &Field::name) > 1) {
                throw Error(ErrorCode::usage, "two fields would be named " + in_quotes(to));
            }
        }
        // Names that someone chose mean something, even if the input had none.
        return output_ =
                   Schema(std::move(fields), input.match() == Match::by_position ? Match::automatic : input.match());
    }

    void process(const Batch& batch, Output& out) override {
        const Batch renamed = batch.with_columns(output_, batch.columns());
        Changes changes = batch.changes() != nullptr && batch.changes()->old_key ? *batch.changes() : Changes();
        if (!changes.old_key) return out.emit(renamed);
        // Under its old name, the sink would not find the key that a row had, and would leave that row behind.
        std::vector<Field> key = changes.old_key->schema().fields();
        for (Field& field : key) {
            for (const auto& [from, to] : names_) {
                if (batch.schema().find(field.name) != batch.schema().find(from)) continue;
                field.name = to;
                break;
            }
        }
        changes.old_key =
            changes.old_key->with_columns(Schema(std::move(key), Match::by_name), changes.old_key->columns());
        out.emit(renamed.with_changes(std::move(changes)));
    }

private:
    std::map<std::string, std::string> names_;
    Schema output_;
};

class PartitionBy final : public Operator {
public:
    explicit PartitionBy(std::vector<std::string> fields) : fields_(std::move(fields)) {}
    [[nodiscard]] std::string name() const override { return "partition_by"; }
    [[nodiscard]] bool has_state() const override { return false; }
    [[nodiscard]] std::vector<std::string> partition_key() const override { return fields_; }
    void process(const Batch& batch, Output& out) override { out.emit(batch); }

private:
    std::vector<std::string> fields_;
};

class Stateless final : public Operator {
public:
    explicit Stateless(const OperatorFactory& factory) : inner_(factory()) {}
    [[nodiscard]] std::string name() const override { return inner_->name(); }
    [[nodiscard]] bool has_state() const override { return false; }
    [[nodiscard]] std::vector<std::string> partition_key() const override { return inner_->partition_key(); }
    Schema open(const Schema& input) override { return inner_->open(input); }
    void process(const Batch& batch, Output& out) override { inner_->process(batch, out); }
    void flush(Output& out) override { inner_->flush(out); }

private:
    std::unique_ptr<Operator> inner_;
};

class Transform final : public Operator {
public:
    Transform(std::function<Batch(const Batch&)> function, Schema output)
        : function_(std::move(function)), output_(std::move(output)) {}
    [[nodiscard]] std::string name() const override { return "transform"; }
    Schema open(const Schema& input) override { return output_.empty() ? input : output_; }

    void process(const Batch& batch, Output& out) override {
        Batch result = function_(batch);
        if (result.size() < batch.size()) out.skip(batch.size() - result.size());
        out.emit(std::move(result));
    }

private:
    std::function<Batch(const Batch&)> function_;
    Schema output_;
};

}  // namespace

OperatorFactory select(std::vector<std::string> fields) {
    return factory_of<Select>(std::move(fields));
}

OperatorFactory rename(std::map<std::string, std::string> names) {
    return factory_of<Rename>(std::move(names));
}

OperatorFactory partition_by(std::vector<std::string> fields) {
    if (fields.empty()) throw Error(ErrorCode::usage, "partition_by() needs at least one field");
    return factory_of<PartitionBy>(std::move(fields));
}

OperatorFactory stateless(OperatorFactory factory) {
    if (!factory) throw Error(ErrorCode::usage, "stateless() needs an operator");
    return factory_of<Stateless>(std::move(factory));
}

OperatorFactory transform(std::function<Batch(const Batch&)> function, Schema output) {
    if (!function) throw Error(ErrorCode::usage, "transform() needs a function");
    return factory_of<Transform>(std::move(function), std::move(output));
}

}  // namespace headrace
