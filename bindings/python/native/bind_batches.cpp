#include <pybind11/stl.h>

#include <algorithm>
#include <map>

#include "bind.hpp"
#include "clocks.hpp"
#include "records.hpp"
#include "row_reader.hpp"
#include "values.hpp"

namespace binding {
namespace {

using namespace headrace;

template <class Struct>
py::capsule empty_capsule(const char* name) {
    return {new Struct(), name, [](void* pointer) {
                const std::unique_ptr<Struct> held(static_cast<Struct*>(pointer));
                if (held->release != nullptr) held->release(held.get());
            }};
}

py::tuple exported(const Batch& batch) {
    const py::capsule schema = empty_capsule<ArrowSchema>("arrow_schema");
    const py::capsule array = empty_capsule<ArrowArray>("arrow_array");
    auto* types = schema.get_pointer<ArrowSchema>();
    auto* values = array.get_pointer<ArrowArray>();
    {
        const NoGil others_may_run;
        to_arrow(batch, *types, *values);
    }
    return py::make_tuple(schema, array);
}

Type type_named(const std::string& name) {
    std::string known;
    for (int kind = 0; kind <= static_cast<int>(Kind::interval); ++kind) {
        Type type(static_cast<Kind>(kind));
        known += (known.empty() ? "" : ", ") + (type.kind == Kind::decimal ? "decimal(SCALE)" : type.name());
        for (; type.scale <= (type.kind == Kind::decimal ? 38 : 0); ++type.scale) {
            if (type.name() == name) return type;
            if (Type::list_of(type).name() == name) return Type::list_of(type);
        }
    }
    throw Error(ErrorCode::usage, '"' + name + "\" is not a type", "Use " + known + ", or \"list of\" one of them.");
}

Schema schema_of(const std::vector<std::pair<std::string, std::string>>& named_types) {
    std::vector<Field> fields;
    for (const auto& [name, type] : named_types) fields.push_back({name, type_named(type)});
    return Schema(std::move(fields), Match::by_name);
}

/// A field is usually where it was, and searching for each would take quadratic time.
std::optional<std::size_t> find_near(const Schema& schema, const std::string& name, std::size_t likely) {
    return likely < schema.size() && schema[likely].name == name ? likely : schema.find(name);
}

/// Python's values do not say which coordinate system they are in, or that lists have one size.
void inherit_shape(Field& field, const Field& earlier) {
    if (!field.geometry) field.geometry = earlier.geometry;
    if (field.list_size == 0) field.list_size = earlier.list_size;
}

/// What a function makes of a file's rows should map to columns, and create them, as those rows would have.
Schema descended(const Schema& schema, const Schema& parent) {
    std::vector<Field> fields = schema.fields();
    for (std::size_t i = 0; i < fields.size(); ++i) {
        Field& field = fields[i];
        const std::optional<std::size_t> same = find_near(parent, field.name, i);
        if (same && parent[*same].type == field.type && !field.looks_like) field.looks_like = parent[*same].looks_like;
        if (same && parent[*same].type == field.type) inherit_shape(field, parent[*same]);
        // On text, a zone says only that the column may have offsets beside it.
        if (same && parent[*same].type == field.type && field.type == Type(Kind::text)) field.zone = parent[*same].zone;
    }
    const bool same_names = std::ranges::equal(fields, parent.fields(), {}, &Field::name, &Field::name);
    return Schema(std::move(fields), same_names ? parent.match() : schema.match());
}

/// Says what types a new table should have, whatever those of the first rows are.
Schema hinted(const Schema& schema, const Schema& hints) {
    std::vector<Field> fields = schema.fields();
    std::map<std::string_view, Type> types;
    for (const Field& hint : hints.fields()) types.emplace(hint.name, hint.type);
    for (Field& field : fields) {
        if (const auto hint = types.find(field.name); hint != types.end()) field.looks_like = hint->second;
    }
    return Schema(std::move(fields), schema.match());
}

/// Keeps what an operator gives.
class Gathered final : public Output {
public:
    void emit(Batch given) override { batch = std::move(given); }
    void reject(Reject reject) override { rejects.push_back(std::move(reject)); }
    void skip(std::size_t /*rows*/) override {}

    Batch batch;
    std::vector<Reject> rejects;
};

/// Gives a batch the order and the types of a schema, and rejects the rows that do not convert.
Chunk conformed(const Batch& batch, const Schema& schema) {
    if (batch.schema().size() != schema.size()) {
        throw Error(ErrorCode::usage, "the rows have " + std::to_string(batch.schema().size()) +
                                          " fields, but the schema has " + std::to_string(schema.size()));
    }
    std::vector<Field> wanted = schema.fields();
    std::vector<Field> fields;
    std::vector<Column> columns;
    for (std::size_t i = 0; i < schema.size(); ++i) {
        const bool in_place = batch.schema().match() == Match::by_position || batch.schema()[i].name == schema[i].name;
        const std::size_t from = in_place ? i : batch.schema().index_of(schema[i].name);
        const Field& given = batch.schema()[from];
        // An operator's batches get the schema that it declared, so the zone has to travel with the values.
        columns.push_back(with_zone(batch.column(from), given.zone));
        fields.push_back({schema[i].name, given.type});
        if (given.type == wanted[i].type) inherit_shape(wanted[i], given);
        if (given.type == wanted[i].type && !given.zone.empty()) wanted[i].zone = given.zone;
    }
    Gathered result;
    result.batch = batch.with_columns(Schema(fields), std::move(columns));
    for (std::size_t i = 0; i < schema.size(); ++i) {
        if (fields[i].type == schema[i].type) continue;
        const std::unique_ptr<Operator> convert = cast(schema[i].name, schema[i].type)();
        convert->open(result.batch.schema());
        convert->process(Batch(result.batch), result);
    }
    Chunk chunk(result.batch.with_columns(Schema(std::move(wanted), schema.match()), result.batch.columns()));
    chunk.rejects = std::move(result.rejects);
    return chunk;
}

Batch empty_batch(const Schema& schema) {
    return BatchBuilder(schema).finish();
}

/// Adds the columns of `extra`, or replaces those of the same names.
Batch joined(const Batch& batch, const Batch& extra) {
    std::vector<Field> fields = batch.schema().fields();
    std::vector<Column> columns = batch.columns();
    for (std::size_t i = 0; i < extra.schema().size(); ++i) {
        const std::size_t at = batch.schema().find(extra.schema()[i].name).value_or(fields.size());
        fields.resize(std::max(fields.size(), at + 1));
        columns.resize(fields.size());
        const Field replaced = std::exchange(fields[at], extra.schema()[i]);
        if (replaced.type == fields[at].type) inherit_shape(fields[at], replaced);
        columns[at] = at < batch.columns().size() ? extra.column(i).absent_as_in(batch.column(at)) : extra.column(i);
    }
    return batch.with_columns(Schema(std::move(fields), batch.schema().match()), std::move(columns));
}

std::optional<std::vector<const char*>> operations_of(const Batch& batch) {
    using enum Operation;
    static const std::map<Operation, const char*> words{{insert, "insert"}, {update, "update"}, {patch, "patch"},
                                                        {move, "move"},     {remove, "delete"}, {truncate, "truncate"}};
    if (batch.changes() == nullptr) return std::nullopt;
    std::vector<const char*> names;
    for (const Operation operation : batch.changes()->operations) names.push_back(words.at(operation));
    return names;
}

void bind_schema(py::module_& module) {
    py::class_<Schema>(module, "Schema")
        .def(py::init(&schema_of))
        .def("__len__", &Schema::size)
        .def("index_of", &Schema::index_of)
        .def("descended_from", &descended)
        .def("hinted", &hinted)
        .def("fields", [](const Schema& schema) {
            py::list fields;
            for (const Field& field : schema.fields())
                fields.append(py::make_tuple(readable(field.name), field.type.name()));
            return fields;
        });
    module.def("import_schema",
               [](const py::capsule& schema) { return from_arrow(unwrap<ArrowSchema>(schema, "arrow_schema")); });
}

void bind_batch(py::module_& module) {
    py::class_<Batch>(module, "Batch")
        .def(py::init(&empty_batch))
        .def("__len__", &Batch::size)
        .def("schema", [](const Batch& batch) { return batch.schema(); })
        .def("target", &Batch::target)
        .def("operations", &operations_of)
        .def("old_key",
             [](const Batch& batch) { return batch.changes() != nullptr ? batch.changes()->old_key : std::nullopt; })
        .def("is_absent", [](const Batch& batch, std::size_t field,
                             std::size_t row) { return batch.columns().at(field).is_absent(row); })
        .def("line", &Batch::line)
        .def("values",
             [](const Batch& batch, std::size_t field) {
                 const Column& column = batch.columns().at(field);
                 const Field& its = batch.schema()[field];
                 return its.looks_like == decimals_as_text ? decimals_of(column) : list_of(column, its.zone);
             })
        .def("reject", [](const Batch& batch, std::size_t row, const std::string& reason,
                          const std::string& column) { return to_python(batch.reject(row, reason, column)); })
        .def("slice", &Batch::slice)
        .def("take", [](const Batch& batch, const std::vector<std::uint32_t>& rows) { return batch.take(rows); })
        .def("joined", &joined)
        .def("conformed", [](const Batch& batch, const Schema& schema) { return to_python(conformed(batch, schema)); })
        .def("with_schema",
             [](const Batch& batch, const Schema& schema) { return batch.with_columns(schema, batch.columns()); })
        .def("with_target", &Batch::with_target)
        .def("with_origin",
             [](const Batch& batch, const std::string& input, std::uint64_t first_line) {
                 return batch.with_provenance({.input = input, .first_line = first_line});
             })
        .def("with_origin_of",
             [](const Batch& batch, const Batch& other) { return batch.with_provenance(other.provenance()); })
        .def("export", &exported);
    module.def("import_batch", [](const py::capsule& schema, const py::capsule& array) {
        const ArrowSchema& types = unwrap<ArrowSchema>(schema, "arrow_schema");
        auto& values = unwrap<ArrowArray>(array, "arrow_array");
        const NoGil others_may_run;
        return from_arrow(types, values);
    });
}

}  // namespace

void bind_batches(py::module_& module) {
    bind_schema(module);
    bind_batch(module);
    py::class_<RowReader>(module, "RowReader")
        .def(py::init<const std::optional<std::vector<std::string>>&, bool>())
        .def("__len__", &RowReader::size)
        .def("append", &RowReader::append)
        .def("extend", &RowReader::extend)
        .def("take_nan_for_null", &RowReader::take_nan_for_null)
        .def("halt", &RowReader::halt)
        .def("take", [](RowReader& reader, const std::string& input, std::uint64_t first_line) {
            return to_python(reader.take(input, first_line));
        });
}

}  // namespace binding
