#include <map>
#include <utility>

#include "base/require.hpp"
#include "base/strings.hpp"
#include "data/batch/cells.hpp"
#include "engine/operators/factory.hpp"
#include "headrace/operators.hpp"

namespace headrace {
namespace {

class AsChanges final : public Operator {
public:
    explicit AsChanges(std::string field) : field_(std::move(field)) {}
    [[nodiscard]] std::string name() const override { return "as_changes"; }
    [[nodiscard]] bool has_state() const override { return false; }

    Schema open(const Schema& input) override {
        index_ = input.index_of(field_);
        require(input.size() > 1, "a change needs a field besides its operation");
        return output_ = Schema(without_field(input.fields()), input.match());
    }

    void process(const Batch& batch, Output& out) override {
        using enum Operation;
        static const std::map<std::string, Operation> words{{"insert", insert}, {"i", insert},      {"c", insert},
                                                            {"r", insert},      {"update", update}, {"u", update},
                                                            {"delete", remove}, {"d", remove}};
        const Column& column = batch.column(index_);
        Changes changes;
        std::vector<std::uint32_t> kept;
        for (std::uint32_t row = 0; row < batch.size(); ++row) {
            const std::string word = column.is_null(row) ? "" : cell_text(column, row);
            if (const auto found = words.find(ascii_lower(trim(word))); found != words.end()) {
                changes.operations.push_back(found->second);
                kept.push_back(row);
            } else {
                out.reject(batch.reject(row, in_quotes(word) + " is not insert, update or delete", field_));
            }
        }
        const Batch rows = batch.with_columns(output_, without_field(batch.columns()));
        out.emit((kept.size() == rows.size() ? rows : rows.take(kept)).with_changes(std::move(changes)));
    }

private:
    template <class Item>
    [[nodiscard]] std::vector<Item> without_field(std::vector<Item> items) const {
        items.erase(items.begin() + static_cast<std::ptrdiff_t>(index_));
        return items;
    }

    std::string field_;
    std::size_t index_ = 0;
    Schema output_;
};

}  // namespace

OperatorFactory as_changes(std::string field) {
    return factory_of<AsChanges>(std::move(field));
}

}  // namespace headrace
