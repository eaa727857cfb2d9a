#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/field_mapper.hpp"
#include "headrace/schema.hpp"

namespace headrace::pg {

/// The binary forms that the client can write.
enum class Codec {
    none,
    boolean,
    int2,
    int4,
    int8,
    float4,
    float8,
    numeric,
    text,
    label,  ///< An enum's.
    json,
    jsonb,
    bytea,
    uuid,
    date,
    time,
    timestamp,
    timestamptz,
    interval,
    // The library has no Kind for the rest.
    oid,
    timetz,
    inet,
    cidr,
    macaddr,
    macaddr8,
    bits,
    point,
    range,
    composite,
    citext,
    ltree,
    hstore,
    vector,
    halfvec,
    sparsevec,
    geometry,
    geography,
};

inline constexpr std::uint32_t bpchar_oid = 1042;

/// It is a template only because it and ColumnType hold each other.
template <class Of>
struct MemberOf {
    std::string name{};
    std::uint32_t oid = 0;  ///< As declared, so it may be a domain's.
    Of type{};
    bool operator==(const MemberOf&) const = default;
};

struct ColumnType;
using TypeMember = MemberOf<ColumnType>;

/// A column's type, with domains resolved.
struct ColumnType {
    Codec codec = Codec::none;  ///< Of the elements, for an array.
    bool array = false;
    bool domain = false;
    bool time_range = false;  ///< A range or multirange of dates or timestamps.
    std::uint32_t oid = 0;    ///< Of the base type or, for an array, of its elements as declared.
    int modifier = -1;
    std::string base_name{};  ///< As SQL, with no modifier.
    /// An extension's own operator need not be on the search path, and another would then be taken for it.
    std::string equals = "=";
    /// The catalog's typcategory, of the elements for an array: S for strings, such as citext. It may be 0 for a
    /// type that is_basic().
    char category = 0;
    bool zoned_range = false;                       ///< A range or multirange of timestamptz.
    DecimalMark money_mark = DecimalMark::unknown;  ///< For money: that of the session's lc_monetary.
    std::vector<std::string> short_labels{};        ///< For an enum: the labels that could be words for NULL.
    std::vector<TypeMember> members{};              ///< A composite's attributes, or a range's one subtype.

    /// Whether it has one of the library's own kinds, or is an enum. For an array, whether its elements do.
    [[nodiscard]] bool is_basic() const { return codec != Codec::none && codec <= Codec::interval; }
    [[nodiscard]] bool is_vector() const { return is(Codec::vector) || is(Codec::halfvec) || is(Codec::sparsevec); }
    [[nodiscard]] bool is_spatial() const { return is(Codec::geometry) || is(Codec::geography); }
    [[nodiscard]] bool is(Codec scalar) const { return !array && codec == scalar; }
    [[nodiscard]] bool is_integer() const { return is(Codec::int2) || is(Codec::int4) || is(Codec::int8); }
    [[nodiscard]] bool is_fractional() const { return is(Codec::float4) || is(Codec::float8) || is(Codec::numeric); }
    [[nodiscard]] bool is_timestamp() const { return is(Codec::timestamp) || is(Codec::timestamptz); }
    [[nodiscard]] bool is_json() const { return is(Codec::json) || is(Codec::jsonb); }
    /// SQL that compares two values. IS NOT DISTINCT FROM could use no index.
    [[nodiscard]] std::string equal(const std::string& a, const std::string& b, bool nulls_too) const;
    /// SQL that is true if two values are the same in every way, as 1.0 and 1.00 are not. NULL is the same as NULL.
    [[nodiscard]] std::string identical(const std::string& a, const std::string& b) const;
    /// Whether equal values have equal bytes, before and after they are stored. That leaves collations aside.
    [[nodiscard]] bool has_one_spelling() const;
    /// The nearest of the library's own types.
    [[nodiscard]] Type as_type() const;
    /// For an array, the type of its elements.
    [[nodiscard]] ColumnType element() const;
    bool operator==(const ColumnType& other) const;
};

struct TableColumn {
    std::string name{};
    ColumnType type{};
    std::string type_name{};  ///< As declared.
    bool not_null = false;
    bool has_default = false;
    std::string default_sql{};  ///< Empty for an identity.
    bool generated = false;
    bool identity = false;
    bool always_identity = false;
    bool may_insert = false;

    [[nodiscard]] bool required() const { return not_null && !has_default && !generated; }
    [[nodiscard]] bool from_sequence() const {
        return has_default && (default_sql.empty() || default_sql.starts_with("nextval("));
    }
    bool operator==(const TableColumn&) const = default;
};

/// A unique index or an exclusion constraint: something that makes one row's fate depend on another's.
struct ConflictIndex {
    std::string name{};
    std::vector<std::string> columns{};  ///< Without those that are expressions.
    /// The columns in which two rows that conflict must be equal in the type's own, bytewise way.
    std::vector<std::string> equal_columns{};
    bool nulls_are_equal = false;
    bool is_primary = false;
    bool is_unique = true;  ///< It is valid, and no exclusion constraint.
    bool is_deferrable = false;
    std::vector<std::string> expressions{};  ///< As SQL, like `predicate`.
    std::string predicate{};
    std::vector<std::string> expression_columns{};  ///< Those that the expressions read.
    std::vector<std::string> predicate_columns{};
    std::map<std::string, std::string> collations{};  ///< By column, where it is not the column's own.

    /// What must follow a column's value for it to be compared as the index does.
    [[nodiscard]] std::string collate(const std::string& column) const {
        return collations.contains(column) ? " COLLATE " + collations.at(column) : "";
    }
    /// Whether no two rows can have the same values in its `columns`.
    [[nodiscard]] bool is_plain() const { return is_unique && expressions.empty() && predicate.empty(); }
    bool operator==(const ConflictIndex&) const = default;
};

struct SelfReference {
    std::vector<std::string> from{};
    std::vector<std::string> to{};
    bool operator==(const SelfReference&) const = default;
};

/// What spreads a table's rows over several servers.
enum class Sharding { none, mpp, citus };

/// What decides how rows may be sent to a table. It covers the table's partitions.
struct TableTraits {
    bool needs_insert = false;  ///< A view, rules or row-level security: COPY would refuse, or pass them by.
    bool opaque = false;        ///< A view, or a foreign table or partition, behind which there may be anything.
    bool has_triggers = false;
    bool has_after_triggers = false;   ///< Or statement triggers: both see where a statement ends.
    bool has_before_triggers = false;  ///< For each row, which they may change.
    bool has_scripted_defaults = false;
    bool has_checks = false;
    bool has_foreign_keys = false;
    bool has_late_checks = false;  ///< Foreign keys and deferrable constraints, whose errors name no line.
    bool has_heirs = false;  ///< Other tables inherit from it, so its unique indexes do not cover all of its rows.
    bool is_hypertable = false;
    Sharding sharding = Sharding::none;
    bool is_beside_citus = false;  ///< Its database has that extension, so SQL may run on workers.
    bool one_writer = false;       ///< A transaction that writes to it locks the others out.
    std::vector<ConflictIndex> conflict_indexes{};
    std::vector<SelfReference> self_references{};
    bool operator==(const TableTraits&) const = default;
};

/// The column by which the server stores rows together: a key of many partitions, or the start of a unique index.
struct Locality {
    enum class By { range, list, hash, index };
    By by = By::index;
    std::string column{};
    std::uint32_t partitions = 0;
};

struct Table {
    std::string sql_name{};   ///< Qualified and quoted.
    std::string bare_name{};  ///< As the server's messages have it.
    std::vector<TableColumn> columns{};
    bool partitioned = false;
    bool has_indexes = false;
    bool may_lock = false;  ///< This role may ask for an exclusive lock on it.
    std::string root{};     ///< The oid of the table whose partition it is, or its own.
    TableTraits traits{};
    std::optional<Locality> locality{};
    /// By the name of a constraint or unique index; the partition key's are under the empty name.
    std::map<std::string, std::vector<std::string>> constraint_columns{};
    std::vector<std::string> queries{};  ///< That described it.

    /// The column of that name or, failing that, the only one with its name_key(), or else its loose_name_key().
    [[nodiscard]] const TableColumn* find(std::string_view name) const;
    /// Call once the columns are there.
    void index_columns();

    FieldMapper mapper{};
};

}  // namespace headrace::pg
