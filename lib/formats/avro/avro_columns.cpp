#include "formats/avro/avro_columns.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "headrace/arrow.hpp"
#include "headrace/arrow_abi.hpp"

namespace headrace::avro {
namespace {

using Form = AvroType::Form;

bool is_decimal(const AvroType& type) {
    return type.logical == "decimal" && (type.form == Form::bytes || type.form == Form::fixed);
}

/// Of the values of a type that has one width, else 0.
std::size_t width_of(const AvroType& type) {
    if (is_decimal(type)) return type.precision > 38 ? 32 : 16;
    if (type.form == Form::int32 || type.form == Form::float32) return 4;
    return type.form == Form::int64 || type.form == Form::float64 ? 8 : 0;
}

std::string arrow_format(const AvroType& type) {
    static const std::map<std::pair<Form, std::string>, std::string> formats{
        {{Form::int32, "date"}, "tdD"},
        {{Form::int32, "time-millis"}, "ttm"},
        {{Form::int64, "time-micros"}, "ttu"},
        {{Form::int64, "timestamp-millis"}, "tsm:UTC"},
        {{Form::int64, "timestamp-micros"}, "tsu:UTC"},
        {{Form::int64, "timestamp-nanos"}, "tsn:UTC"},
        {{Form::int64, "local-timestamp-millis"}, "tsm:"},
        {{Form::int64, "local-timestamp-micros"}, "tsu:"},
        {{Form::int64, "local-timestamp-nanos"}, "tsn:"}};
    // In the order of Form.
    static constexpr std::array plain{"n", "b", "i", "l", "f", "g", "z", "u", "z", "u", "+l", "+m", "+s", "+s"};
    if (is_decimal(type)) return fmt::format("d:{},{},{}", type.precision, type.scale, 8 * width_of(type));
    const auto special = formats.find({type.form, type.logical});
    return special != formats.end() ? special->second : plain.at(static_cast<std::size_t>(type.form));
}

void put_bit(std::string& bits, std::size_t index, bool set) {
    if (index % 8 == 0) bits += '\0';
    if (set) bits.back() = static_cast<char>(bits.back() | 1 << (index % 8));
}

const AvroType& key_type() {
    static const AvroType type{.form = Form::string};
    return type;
}

const AvroType& struct_type() {
    static const AvroType type{.form = Form::record};
    return type;
}

}  // namespace

/// One Arrow array.
class AvroColumns::Node {
public:
    Node(std::string name, const AvroType& declared)
        : name_(std::move(name)),
          declared_(&declared),
          type_(&declared.without_null()),
          format_(arrow_format(*type_)),
          width_(width_of(*type_)) {
        if (type_->form == Form::map) {
            Node& entries = add("entries", struct_type());
            entries.add("key", key_type());
            entries.add("value", type_->item());
        } else if (type_->form != Form::enumeration) {
            // Parquet files have a union of several types as such a struct.
            for (const AvroType::Member& part : type_->members) {
                if (type_->form != Form::choice) {
                    add(part.name, *part.type);
                } else if (part.type->form != Form::null) {
                    add(fmt::format("member{}", children_.size()), *part.type);
                }
            }
        }
    }

    Node& add(std::string name, const AvroType& type) {
        return *children_.emplace_back(std::make_unique<Node>(std::move(name), type));
    }
    [[nodiscard]] Node& child(std::size_t index) const { return *children_[index]; }
    [[nodiscard]] std::size_t size() const { return size_; }

    void read(Cursor& datum) {
        datum.count_value();
        if (declared_ != type_ && declared_->members[declared_->choose(datum)].type->form == Form::null)
            return append_null(datum);
        switch (type_->form) {
            case Form::null: return append_null(datum);
            case Form::choice: return read_choice(datum);
            case Form::boolean: put_bit(values_, size_, datum.byte() != 0); break;
            case Form::int32:
            case Form::int64: {
                const std::int64_t number = datum.zigzag();
                if (width_ == 4 && !std::in_range<std::int32_t>(number)) throw Damaged("an int is out of range");
                values_.append(reinterpret_cast<const char*>(&number), width_);
                break;
            }
            case Form::float32:
            case Form::float64: values_ += datum.take(width_); break;
            case Form::bytes:
            case Form::string: put_bytes(datum.counted()); break;
            case Form::fixed: put_bytes(datum.take(type_->size)); break;
            case Form::enumeration: put_bytes(type_->members[type_->choose(datum)].name); break;
            case Form::array:
            case Form::map: datum.each_item([&] { child(0).read(datum); }); break;
            case Form::record:
                for (const auto& field : children_) field->read(datum);
        }
        end_row(true);
    }

    void end_row(bool valid) {
        put_bit(validity_, size_++, valid);
        nulls_ += valid ? 0 : 1;
        if (!has_offsets()) return;
        const std::size_t end = children_.empty() ? values_.size() : child(0).size();
        if (!std::in_range<std::int32_t>(end)) throw Damaged("a column of one block has more than 2 GiB");
        offsets_.push_back(static_cast<std::int32_t>(end));
    }

    /// Fills in `schema` and `array`, which point into this node.
    void describe() {
        for (const auto& part : children_) {
            part->describe();
            schemas_.push_back(&part->schema);
            arrays_.push_back(&part->array);
        }
        if (type_->form != Form::null) buffers_.push_back(nulls_ > 0 ? validity_.data() : nullptr);
        if (has_offsets()) buffers_.push_back(offsets_.data());
        if (format_[0] != '+' && type_->form != Form::null) buffers_.push_back(values_.data());
        schema.format = format_.c_str();
        schema.name = name_.c_str();
        schema.flags = ARROW_FLAG_NULLABLE;
        schema.n_children = array.n_children = std::ssize(children_);
        schema.children = schemas_.data();
        schema.release = [](ArrowSchema* self) { self->release = nullptr; };
        array.length = static_cast<std::int64_t>(size_);
        array.null_count = nulls_;
        array.n_buffers = std::ssize(buffers_);
        array.buffers = buffers_.data();
        array.children = arrays_.data();
        array.release = [](ArrowArray* self) { self->release = nullptr; };
    }

    ArrowSchema schema{};
    ArrowArray array{};

private:
    [[nodiscard]] bool has_offsets() const {
        return width_ == 0 && type_->form >= Form::bytes && type_->form <= Form::map;
    }

    void append_null(Cursor& datum) {
        datum.count_value();
        if (type_->form == Form::boolean) put_bit(values_, size_, false);
        values_.append(width_, '\0');
        for (std::size_t i = 0; !has_offsets() && i < children_.size(); ++i) child(i).append_null(datum);
        end_row(false);
    }

    void read_choice(Cursor& datum) {
        const AvroType* chosen = type_->members[type_->choose(datum)].type.get();
        if (chosen->form == Form::null) return append_null(datum);
        for (bool found = false; const auto& branch : children_) {
            const bool is_it = !found && branch->declared_ == chosen;
            is_it ? branch->read(datum) : branch->append_null(datum);
            found = found || is_it;
        }
        end_row(true);
    }

    void put_bytes(std::string_view bytes) {
        if (width_ == 0) return void(values_ += bytes);
        const char sign = !bytes.empty() && (bytes[0] & 0x80) != 0 ? '\xFF' : '\0';
        while (bytes.size() > width_ && bytes[0] == sign && ((bytes[1] ^ sign) & 0x80) == 0) bytes.remove_prefix(1);
        if (bytes.size() > width_) throw Damaged("a decimal has more digits than its type");
        values_.append(bytes.rbegin(), bytes.rend()).append(width_ - bytes.size(), sign);
    }

    std::string name_;
    const AvroType* declared_;
    const AvroType* type_;
    std::string format_;
    std::size_t width_;
    std::vector<std::unique_ptr<Node>> children_;

    std::size_t size_ = 0;
    std::int64_t nulls_ = 0;
    std::string validity_;
    std::vector<std::int32_t> offsets_{0};
    std::string values_ = [] {
        std::string aligned;
        aligned.reserve(32);  // A short string's own buffer is not aligned for decimals.
        return aligned;
    }();

    std::vector<const void*> buffers_;
    std::vector<ArrowSchema*> schemas_;
    std::vector<ArrowArray*> arrays_;
};

AvroColumns::AvroColumns(const AvroType& record, const std::vector<std::string>& names) : record_(&record) {
    if (record.form != Form::record) throw Damaged("its schema is not a record's");
    for (const AvroType::Member& field : record.members)
        kept_.push_back(std::ranges::find(names, field.name) != names.end());
    (void)finish();
}

AvroColumns::~AvroColumns() = default;

void AvroColumns::append(std::string_view bytes) {
    Cursor datum(bytes);
    append_next(datum);
    if (!datum.at_end()) throw Damaged("a record is longer than its schema says");
}

void AvroColumns::append_next(Cursor& datum) {
    for (std::size_t field = 0, next = 0; field < kept_.size(); ++field)
        kept_[field] ? root_->child(next++).read(datum) : record_->members[field].type->skip(datum);
    root_->end_row(true);
}

std::size_t AvroColumns::size() const {
    return root_->size();
}

Batch AvroColumns::finish() {
    std::unique_ptr<Node> rows = std::exchange(root_, std::make_unique<Node>("", struct_type()));
    for (std::size_t field = 0; field < kept_.size(); ++field) {
        if (kept_[field]) root_->add(record_->members[field].name, *record_->members[field].type);
    }
    if (!rows) return {};
    rows->describe();
    ArrowArray array = rows->array;
    const ArrowSchema schema = rows->schema;
    array.private_data = rows.release();
    array.release = [](ArrowArray* self) {
        self->release = nullptr;
        delete static_cast<Node*>(self->private_data);
    };
    return from_arrow(schema, array);
}

Column defaults_of(const AvroType::Member& field, std::size_t rows) {
    const AvroType record{.form = Form::record, .members = {field}};
    AvroColumns columns(record, {field.name});
    if (field.usual) columns.append(*field.usual);
    Column one = columns.finish().column(0);
    if (!field.usual) {
        ColumnBuilder null(one.type());
        null.append_null();
        one = null.finish();
    }
    return one.take(std::vector<std::uint32_t>(rows, 0));
}

}  // namespace headrace::avro
