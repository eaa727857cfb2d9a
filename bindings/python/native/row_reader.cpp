#include "row_reader.hpp"

#include <bit>
#include <cmath>

namespace binding {
namespace {

using namespace headrace;

constexpr std::size_t batch_rows = 4096;
constexpr std::size_t batch_cells = 65'536;
constexpr std::size_t batch_bytes = std::size_t{1} << 20;
constexpr std::size_t most_fields = 10'000;

}  // namespace

RowReader::RowReader(const std::optional<std::vector<std::string>>& columns, bool strict)
    : names_given_(columns.has_value()), strict_(strict) {
    for (const std::string& name : columns.value_or(std::vector<std::string>())) {
        fields_by_name_.emplace(name, width_++);
        given_names_.add(readable(name));
        names_.push_back({.name = name});
    }
}

std::optional<std::size_t> RowReader::field_named(py::handle key, std::size_t likely) {
    if (!PyUnicode_Check(key.ptr())) throw BadValue("the keys of a row must be strings");
    py::object keep;
    const std::string_view name = utf8_of(key, keep);
    if (likely < names_.size() && names_[likely].name == name) return likely;
    if (const auto known = fields_by_name_.find(name); known != fields_by_name_.end()) return known->second;
    if (strict_) throw BadValue("the key is not in `schema`", std::string(name));
    if (names_given_) return std::nullopt;
    if (names_.size() == most_fields)
        throw BadValue("the rows have more than " + std::to_string(most_fields) + " different keys");
    fields_by_name_.emplace(name, names_.size());
    names_.push_back({.name = std::string(name)});
    return names_.size() - 1;
}

void RowReader::note_zone(py::handle instant, std::size_t field) {
    Zones& zones = zones_[field];
    if (zones.common && zones.common->empty()) return;
    const std::string& name = zone_name(instant, zones.last);
    if (zones.common != name) zones.common = zones.common ? "" : name;
}

void RowReader::read_cell(py::handle value, std::size_t field, Draft& draft) {
    const auto name = [&] { return field < names_.size() ? names_[field].name : "c" + std::to_string(field + 1); };
    try {
        const auto held = py::reinterpret_borrow<py::object>(value);
        Cell& cell = draft.cells.emplace_back(cell_of(held, draft.bytes));
        if (cell.kind == Kind::timestamptz) note_zone(held, field);
        const bool is_number = cell.kind == Kind::float64 && cell.shape == Cell::Shape::plain;
        if (nan_is_null_ && is_number && std::isnan(std::bit_cast<double>(cell.bits))) cell = {};
        cell.field = static_cast<std::uint32_t>(field);
    } catch (const BadValue& bad) {
        throw BadValue(bad.what(), name());
    } catch (const py::error_already_set& raised) {
        if (!raised.matches(imported("headrace._errors", "BadValue"))) throw;
        throw BadValue(py::str(raised.value()), name());
    }
}

void RowReader::read(py::handle row, Draft& draft) {
    draft.keyed = PyDict_CheckExact(row.ptr());
    if (!draft.keyed && !PyTuple_CheckExact(row.ptr()) && !PyList_CheckExact(row.ptr())) {
        const py::object plain = call(imported("headrace._values", "simplify_row"), row, given_names_);
        if (plain.is_none())
            throw BadValue(std::string("a row must be a tuple, a list or a dict, not ") + Py_TYPE(row.ptr())->tp_name);
        return read(plain, draft);
    }
    if (!names_given_ && keyed_.value_or(draft.keyed) != draft.keyed)
        throw BadValue("rows with names and rows without can be mixed only if `columns` is given");
    keyed_ = draft.keyed;
    if (draft.keyed) {
        for (const auto [key, value] : py::reinterpret_borrow<py::dict>(row)) {
            if (const auto field = field_named(key, draft.cells.size())) read_cell(value, *field, draft);
        }
        if (draft.cells.empty() && PyDict_Size(row.ptr()) > 0) throw BadValue("none of the row's keys is in `columns`");
        return;
    }
    if (PySequence_Fast_GET_SIZE(row.ptr()) == 0) throw BadValue("the row is empty");
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(row.ptr()); ++i)
        read_cell(PySequence_Fast_GET_ITEM(row.ptr(), i), static_cast<std::size_t>(i), draft);
}

bool RowReader::add(py::handle row, Draft& draft) {
    draft.cells.clear();
    draft.bytes.clear();
    try {
        read(row, draft);
        for (Cell& cell : draft.cells) {
            if (cell.has_bytes()) cell.bits += static_cast<std::int64_t>(rows_.bytes.size());
        }
        rows_.cells.insert(rows_.cells.end(), draft.cells.begin(), draft.cells.end());
        rows_.bytes += draft.bytes;
        rows_.records.push_back({.end = rows_.cells.size(), .number = rows_.size(), .keyed = draft.keyed});
    } catch (const BadValue& bad) {
        auto raw = call(imported("headrace._values", "raw_text"), row).cast<std::string>();
        // What Python prints is no row of any format. It stays a bad row until someone has rewritten it as JSON.
        rows_.rejects.push_back({.line = rows_.size(),
                                 .column = bad.column(),
                                 .error = bad.what(),
                                 .raw = std::move(raw),
                                 .reading = R"({"format":"jsonl"})"});
    }
    return halted_ || rows_.size() >= batch_rows || rows_.cells.size() >= batch_cells ||
           rows_.bytes.size() >= batch_bytes;
}

bool RowReader::append(py::handle row) {
    Draft draft;
    draft.cells.reserve(std::max(width_, names_.size()));
    return add(row, draft);
}

bool RowReader::extend(const py::iterator& rows) {
    Draft draft;
    while (PyObject* next = surviving_exit([&] { return PyIter_Next(rows.ptr()); })) {
        if (add(py::reinterpret_steal<py::object>(next), draft)) return true;
    }
    if (PyErr_Occurred() != nullptr) throw py::error_already_set();
    return false;
}

Chunk RowReader::take(const std::string& input, std::uint64_t first_line) {
    LooseRows rows = std::exchange(rows_, {});
    rows_.cells.reserve(rows.cells.size());
    rows_.bytes.reserve(std::min(rows.bytes.size(), 2 * batch_bytes));
    const bool named = names_given_ || keyed_.value_or(true);
    if (!named && width_ == 0) {
        width_ = usual_width(rows);
        for (std::size_t i = 1; i <= width_; ++i) names_.push_back({.name = "c" + std::to_string(i)});
    }
    std::vector<Field> fields = names_;
    for (auto& [field, zones] : zones_) {
        const std::string zone = std::exchange(zones.common, std::nullopt).value_or("");
        if (field < fields.size()) fields[field].zone = zone;
    }
    const Schema names(std::move(fields), named ? Match::by_name : Match::by_position);
    const std::size_t width = width_;
    const NoGil others_may_run;
    return to_chunk(std::move(rows), names, width, {.input = input, .first_line = first_line});
}

}  // namespace binding
