#include "values.hpp"

#include <datetime.h>

#include <array>
#include <bit>
#include <charconv>
#include <chrono>
#include <cmath>

#include "clocks.hpp"

namespace binding {
namespace {

using namespace headrace;
using std::chrono::microseconds;

constexpr std::int64_t micros_per_day = 86'400'000'000;
constexpr std::size_t most_row_bytes = std::size_t{1} << 30;

// They are never released, since the interpreter may be gone by then.
struct {
    py::handle decimal, uuid, simplify, to_json, from_json, decimal_or_text, loose_utf8, zone_name, in_zone,
        native_floats, wkb;
} python;

Cell with_bytes(Kind kind, std::string_view value, std::string& bytes) {
    if (bytes.size() + value.size() > most_row_bytes) throw BadValue("a row cannot have more than 1 GiB");
    const Cell cell{.kind = kind,
                    .length = static_cast<std::int32_t>(value.size()),
                    .bits = static_cast<std::int64_t>(bytes.size())};
    bytes += value;
    return cell;
}

Cell with_text(Kind kind, py::handle text, std::string& bytes) {
    py::object keep;
    return with_bytes(kind, utf8_of(text, keep), bytes);
}

std::string_view view_of(py::handle bytes) {
    return {PyBytes_AS_STRING(bytes.ptr()), static_cast<std::size_t>(PyBytes_GET_SIZE(bytes.ptr()))};
}

/// Copies a NumPy array of floats that has one dimension, with no Python object for each number.
std::optional<Cell> floats_of(py::handle array, std::string& bytes) {
    Py_buffer view{};
    if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) {
        PyErr_Clear();
        return std::nullopt;
    }
    const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&view, PyBuffer_Release);
    const std::string_view format = view.format;
    if (view.ndim != 1 || (format != "f" && format != "d")) return std::nullopt;
    Cell cell = with_bytes(format == "f" ? Kind::float32 : Kind::float64,
                           {static_cast<const char*>(view.buf), static_cast<std::size_t>(view.len)}, bytes);
    cell.shape = Cell::Shape::list;
    return cell;
}

/// The JSON of a list that has only finite floats, as embeddings do. Python writes the same, ten times slower.
std::optional<std::string> json_of_floats(PyObject* list) {
    std::string json = "[";
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(list); ++i) {
        PyObject* item = PyList_GET_ITEM(list, i);
        if (!PyFloat_CheckExact(item) || !std::isfinite(PyFloat_AS_DOUBLE(item))) return std::nullopt;
        const double number = PyFloat_AS_DOUBLE(item);
        const bool is_fixed = number == 0 || (std::abs(number) >= 1e-4 && std::abs(number) < 1e16);
        std::array<char, 32> text{};
        if (i > 0) json += ',';
        json.append(text.data(), std::to_chars(text.data(), text.data() + text.size(), number,
                                               is_fixed ? std::chars_format::fixed : std::chars_format::scientific)
                                     .ptr);
        if (is_fixed && number == std::trunc(number)) json += ".0";
    }
    return json + ']';
}

std::int64_t days_of(PyObject* date) {
    const std::chrono::year_month_day day(std::chrono::year(PyDateTime_GET_YEAR(date)),
                                          std::chrono::month(PyDateTime_GET_MONTH(date)),
                                          std::chrono::day(PyDateTime_GET_DAY(date)));
    return Date(day).time_since_epoch().count();
}

std::int64_t micros_of(std::int64_t hours, std::int64_t minutes, std::int64_t seconds, std::int64_t micros) {
    return (((hours * 3600) + (minutes * 60) + seconds) * 1'000'000) + micros;
}

std::int64_t micros_of(PyObject* span) {
    std::int64_t micros = 0;
    if (__builtin_mul_overflow(PyDateTime_DELTA_GET_DAYS(span), micros_per_day, &micros) ||
        __builtin_add_overflow(
            micros, micros_of(0, 0, PyDateTime_DELTA_GET_SECONDS(span), PyDateTime_DELTA_GET_MICROSECONDS(span)),
            &micros))
        throw BadValue("the timedelta is out of range");
    return micros;
}

Cell moment_of(PyObject* value) {
    const std::int64_t wall = (days_of(value) * micros_per_day) +
                              micros_of(PyDateTime_DATE_GET_HOUR(value), PyDateTime_DATE_GET_MINUTE(value),
                                        PyDateTime_DATE_GET_SECOND(value), PyDateTime_DATE_GET_MICROSECOND(value));
    PyObject* zone = PyDateTime_DATE_GET_TZINFO(value);
    if (zone == Py_None) return {.kind = Kind::timestamp, .bits = wall};
    if (zone == PyDateTime_TimeZone_UTC) return {.kind = Kind::timestamptz, .length = only_utc, .bits = wall};
    const py::object offset = call(py::getattr(value, "utcoffset"));
    if (offset.is_none()) return {.kind = Kind::timestamp, .bits = wall};
    const std::int64_t east = micros_of(offset.ptr());
    // London in winter has a clock of its own, though it shows the same as UTC.
    const bool utc = east == 0 && call(py::getattr(value, "tzname")).equal(py::str("UTC"));
    return {.kind = Kind::timestamptz,
            .length = utc ? only_utc : static_cast<std::int32_t>(east / 1'000'000),
            .bits = wall - east};
}

/// The double with the float's shortest digits, so that a function that passes it on changes nothing in the load.
double as_spelt(float number) {
    std::array<char, 32> text{};
    const char* end = std::to_chars(text.data(), text.data() + text.size(), number, std::chars_format::scientific).ptr;
    double wide = 0;
    std::from_chars(text.data(), end, wide);
    return wide;
}

py::object moment_at(std::int64_t micros, Kind kind) {
    const TimestampTz moment{microseconds(micros)};
    const Date day = std::chrono::floor<std::chrono::days>(moment);
    const std::chrono::year_month_day date(day);
    const std::chrono::hh_mm_ss time(moment - day);
    const auto year = static_cast<int>(date.year());
    const auto month = static_cast<int>(static_cast<unsigned>(date.month()));
    const auto of_month = static_cast<int>(static_cast<unsigned>(date.day()));
    const auto part = [](auto count) { return static_cast<int>(count.count()); };
    if (kind == Kind::date) return checked(PyDate_FromDate(year, month, of_month));
    if (kind == Kind::time) {
        return checked(
            PyTime_FromTime(part(time.hours()), part(time.minutes()), part(time.seconds()), part(time.subseconds())));
    }
    return checked(PyDateTimeAPI->DateTime_FromDateAndTime(
        year, month, of_month, part(time.hours()), part(time.minutes()), part(time.seconds()), part(time.subseconds()),
        kind == Kind::timestamptz ? PyDateTime_TimeZone_UTC : Py_None, PyDateTimeAPI->DateTimeType));
}

py::object str_of(std::string_view text) {
    return checked(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape"));
}

py::object object_of(const Column& column, std::size_t row, const std::string& zone) {
    constexpr std::int64_t year_1 = -719'162;
    constexpr std::int64_t year_10000 = 2'932'897;
    if (column.is_null(row)) return py::none();
    if (column.type().list) return list_of(column.list(row), zone);
    const auto text = [&] { return str_of(column.value(row).as<std::string>()); };
    switch (const Kind kind = column.type().kind) {
        case Kind::boolean: return py::bool_(column.boolean(row));
        case Kind::int16:
        case Kind::int32:
        case Kind::int64: return py::int_(column.value(row).as<std::int64_t>());
        case Kind::float32: return py::float_(as_spelt(column.values<float>()[row]));
        case Kind::float64: return py::float_(column.value(row).as<double>());
        case Kind::decimal: return call(python.decimal, text());
        case Kind::uuid: return call(python.uuid, text());
        case Kind::json: return call(python.from_json, text());
        case Kind::bytes: return py::bytes(column.text(row));
        case Kind::date: {
            const std::int64_t days = column.values<std::int32_t>()[row];
            return days >= year_1 && days < year_10000 ? moment_at(days * micros_per_day, kind) : text();
        }
        case Kind::time: {
            const std::int64_t micros = column.values<std::int64_t>()[row];
            return micros >= 0 && micros < micros_per_day ? moment_at(micros, kind) : text();
        }
        case Kind::timestamp:
        case Kind::timestamptz: {
            const std::int64_t micros = column.values<std::int64_t>()[row];
            const bool fits = micros >= year_1 * micros_per_day && micros < year_10000 * micros_per_day;
            return fits ? moment_at(micros, kind) : text();
        }
        case Kind::interval: {
            // A timedelta has no months, and all of its days have 24 hours.
            const Interval span = column.values<Interval>()[row];
            if (span.months != 0 || span.days != 0) return text();
            return checked(PyDelta_FromDSU(static_cast<int>(span.microseconds / micros_per_day),
                                           static_cast<int>(span.microseconds % micros_per_day / 1'000'000),
                                           static_cast<int>(span.microseconds % 1'000'000)));
        }
        default: return str_of(column.text(row));
    }
}

}  // namespace

void prepare_values() {
    PyDateTime_IMPORT;
    if (PyDateTimeAPI == nullptr) throw py::error_already_set();
    python.decimal = imported("decimal", "Decimal").release();
    python.uuid = imported("uuid", "UUID").release();
    python.simplify = imported("headrace._values", "simplify").release();
    python.to_json = imported("headrace._values", "to_json").release();
    python.from_json = imported("headrace._values", "from_json").release();
    python.decimal_or_text = imported("headrace._values", "decimal_or_text").release();
    python.loose_utf8 = imported("headrace._values", "loose_utf8").release();
    python.native_floats = imported("headrace._values", "native_floats").release();
    python.wkb = imported("headrace._values", "Wkb").release();
    python.zone_name = imported("headrace._values", "zone_name").release();
    python.in_zone = imported("headrace._values", "in_zone").release();
}

std::string_view utf8_of(py::handle text, py::object& keep) {
    if (PyUnicode_IS_ASCII(text.ptr())) {
        return {static_cast<const char*>(PyUnicode_DATA(text.ptr())),
                static_cast<std::size_t>(PyUnicode_GET_LENGTH(text.ptr()))};
    }
    // PyUnicode_AsUTF8() would leave a copy in each of the user's strings.
    keep = py::reinterpret_steal<py::object>(PyUnicode_AsUTF8String(text.ptr()));
    if (!keep) {
        PyErr_Clear();
        keep = call(python.loose_utf8, text);
    }
    return view_of(keep);
}

Cell cell_of(py::handle given, std::string& bytes) {
    // Only exact types count, since subclasses such as pandas' NaT mean something else.
    PyObject* value = given.ptr();
    const auto is = [&](py::handle type) { return py::type::handle_of(given).is(type); };
    if (value == Py_None) return {};
    if (PyFloat_CheckExact(value))
        return {.kind = Kind::float64, .bits = std::bit_cast<std::int64_t>(PyFloat_AS_DOUBLE(value))};
    if (PyUnicode_CheckExact(value)) return with_text(Kind::text, given, bytes);
    if (PyLong_CheckExact(value)) {
        int overflow = 0;
        const std::int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
        if (overflow == 0) return {.kind = Kind::int64, .bits = number};
        return cell_of(call(python.decimal, given), bytes);
    }
    if (PyBool_Check(value)) return {.kind = Kind::boolean, .bits = value == Py_True ? 1 : 0};
    if (PyDateTime_CheckExact(value)) return moment_of(value);
    if (PyDate_CheckExact(value)) return {.kind = Kind::date, .bits = days_of(value)};
    if (PyDelta_CheckExact(value)) return {.kind = Kind::interval, .bits = micros_of(value)};
    if (PyTime_CheckExact(value) && PyDateTime_TIME_GET_TZINFO(value) == Py_None) {
        return {.kind = Kind::time,
                .bits = micros_of(PyDateTime_TIME_GET_HOUR(value), PyDateTime_TIME_GET_MINUTE(value),
                                  PyDateTime_TIME_GET_SECOND(value), PyDateTime_TIME_GET_MICROSECOND(value))};
    }
    if (PyBytes_CheckExact(value)) return with_bytes(Kind::bytes, view_of(given), bytes);
    if (is(python.decimal)) return with_text(Kind::decimal, py::str(given), bytes);
    if (is(python.uuid)) return with_bytes(Kind::uuid, view_of(py::getattr(given, "bytes")), bytes);
    if (const auto json = PyList_CheckExact(value) ? json_of_floats(value) : std::nullopt)
        return with_bytes(Kind::json, *json, bytes);
    if (PyDict_CheckExact(value) || PyList_CheckExact(value))
        return with_text(Kind::json, call(python.to_json, given), bytes);
    if (is(python.wkb)) {
        Cell cell = with_bytes(Kind::bytes, view_of(given), bytes);
        cell.shape = Cell::Shape::geometry;
        return cell;
    }
    if (std::string_view(Py_TYPE(value)->tp_name) == "numpy.ndarray") {
        std::optional<Cell> floats = floats_of(given, bytes);
        if (!floats) floats = floats_of(call(python.native_floats, given), bytes);
        if (floats) return *floats;
    }
    return cell_of(call(python.simplify, given), bytes);
}

py::list decimals_of(const Column& texts) {
    py::list list;
    for (const py::handle text : list_of(texts)) list.append(call(python.decimal_or_text, text));
    return list;
}

const std::string& zone_name(py::handle instant, KnownZone& last) {
    // Other types, such as pyarrow's scalars, have to be asked each time.
    const py::handle tzinfo = PyDateTime_Check(instant.ptr()) ? PyDateTime_DATE_GET_TZINFO(instant.ptr()) : nullptr;
    // A parser makes a new tzinfo for each value, so equal ones count too.
    if (tzinfo && last.tzinfo && tzinfo.equal(last.tzinfo)) return last.name;
    auto name = call(python.zone_name, instant).cast<std::string>();
    last = {.tzinfo = py::reinterpret_borrow<py::object>(tzinfo), .name = std::move(name)};
    return last.name;
}

py::list list_of(const Column& column, const std::string& zone) {
    py::list list(column.size());
    for (std::size_t row = 0; row < column.size(); ++row) list[row] = object_of(column, row, zone);
    if (column.type() != Type(Kind::timestamptz)) return list;
    const Column* clocks = column.layout().items.get();
    const bool named = clocks != nullptr && clocks->type().kind == Kind::text;
    if (named || !zone.empty()) return call(python.in_zone, list, str_of(named ? clocks->text(0) : zone));
    if (clocks == nullptr) return list;
    return call(python.in_zone, list, list_of(clocks->slice(column.layout().bit_offset, column.size())));
}

}  // namespace binding
