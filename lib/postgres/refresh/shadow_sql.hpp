#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "postgres/client/connection.hpp"

namespace headrace::pg {

/// A shadow's name is this, the number of its load, an underscore, and the oid of what it stands for.
inline constexpr std::string_view shadow_prefix = "headrace_new_";
/// The CHECK by which a shadow can become a partition without being read.
inline constexpr std::string_view bound_constraint = "headrace_bound";

/// Writes, from the catalog, the statements that make shadows of some tables and put them in their place.
///
/// A shadow is a copy of a table, or of one of its indexes, sequences or statistics, in the same schema. The calls are
/// listed in the order in which their statements run. Each needs an open transaction.
class ShadowSql {
public:
    using Statements = std::vector<std::string>;

    /// `tables` are oids: the target, and then its partitions, parents first.
    ShadowSql(Connection& connection, std::int32_t load, std::vector<std::string> tables);

    /// The empty tables, joined as the live ones are.
    [[nodiscard]] Statements create() const;
    /// Takes away what default privileges have granted on them.
    [[nodiscard]] Statements revoke_defaults() const;

    struct Index {
        std::string build;       ///< Several can run side by side.
        std::string constraint;  ///< It follows once all are built. Either may be empty.
        bool may_refuse = true;  ///< Some row could make it fail.
    };
    /// The largest first.
    [[nodiscard]] std::vector<Index> indexes() const;
    [[nodiscard]] Statements own_foreign_keys() const;
    [[nodiscard]] Statements analyze() const;
    /// Those of other tables. They stand beside the live ones until the switch.
    [[nodiscard]] Statements incoming_foreign_keys() const;
    /// Parts the shadows of partitions from their parents.
    [[nodiscard]] Statements detach() const;
    /// Identities, comments and the like.
    [[nodiscard]] Statements complete() const;
    [[nodiscard]] Statements grant() const;

    /// The oids of everything that the switch locks.
    [[nodiscard]] std::vector<std::string> locked_relations() const;
    [[nodiscard]] Statements lock() const;
    /// Drops the live tables, and gives the shadows their names and their dependants.
    [[nodiscard]] Statements exchange() const;

private:
    [[nodiscard]] std::vector<Record> ask(std::string_view sql) const;
    [[nodiscard]] Statements list(std::string_view sql) const;

    Connection* connection_;
    std::string prefix_;
    std::vector<std::string> tables_;
};

}  // namespace headrace::pg
