// Avro messages. Logical types are spelt out, except those of Kafka Connect, which stay as its JSON has them.

#include <fmt/format.h>

#include "formats/avro/avro_schema.hpp"
#include "headrace/kafka/fault.hpp"
#include "headrace/value.hpp"
#include "kafka/registry/writer_schema.hpp"
#include "kafka/values/scalars.hpp"

namespace headrace::kafka {
namespace {

using avro::AvroType;
using Form = AvroType::Form;

/// As many as a numeric can be declared with.
constexpr int most_avro_digits = 1000;

enum class Meaning { none, decimal, date, time, instant, wall_clock, uuid, duration };

/// A type, with what is needed for each of its values worked out once.
struct AvroPlan {
    const AvroType* type = nullptr;
    Form form = Form::null;
    Meaning meaning = Meaning::none;
    int decimals = 0;  ///< Of a second.
    JsonBuilder::Name name{""};
    std::vector<AvroPlan> members{};
};

std::string_view note_of(const AvroType& type, const char* name) {
    const auto found = type.connect.find(name);
    return found != type.connect.end() ? found->second : std::string_view();
}

Meaning meaning_of(const AvroType& type) {
    const std::string& logical = type.logical;
    const bool is_count = type.form == Form::int32 || type.form == Form::int64;
    if (logical == "decimal" && (type.form == Form::bytes || type.form == Form::fixed)) return Meaning::decimal;
    if (logical == "uuid" && (type.form == Form::string || type.size == 16)) return Meaning::uuid;
    if (logical == "duration" && type.size == 12) return Meaning::duration;
    if (!is_count || !note_of(type, "connect.name").empty()) return Meaning::none;
    if (logical == "date") return Meaning::date;
    if (logical.starts_with("time-")) return Meaning::time;
    if (logical.starts_with("timestamp-")) return Meaning::instant;
    return logical.starts_with("local-timestamp-") ? Meaning::wall_clock : Meaning::none;
}

AvroPlan plan_for(const AvroType& type, std::string_view name = {}) {
    AvroPlan plan{.type = &type,
                  .form = type.form,
                  .meaning = meaning_of(type),
                  .decimals = type.logical.ends_with("millis") ? 3 : (type.logical.ends_with("nanos") ? 9 : 6),
                  .name = JsonBuilder::Name(name)};
    for (const AvroType::Member& member : type.members) {
        if (member.type) plan.members.push_back(plan_for(*member.type, member.name));
    }
    return plan;
}

/// Turns one datum into JSON.
class AvroDatum {
public:
    AvroDatum(std::string_view bytes, JsonBuilder& out) : cursor_(bytes), out_(&out) {}

    [[nodiscard]] bool at_end() const { return cursor_.at_end(); }

    void read(const AvroPlan& plan) {
        cursor_.count_value();
        switch (plan.form) {
            case Form::null: return out_->null();
            case Form::boolean: return out_->boolean(cursor_.byte() != 0);
            case Form::int32:
            case Form::int64: return read_count(plan);
            case Form::float32: return out_->real(cursor_.little_endian<float>());
            case Form::float64: return out_->real(cursor_.little_endian<double>());
            case Form::string: return out_->string(cursor_.counted());
            case Form::bytes: return add_bytes(plan, cursor_.counted());
            case Form::fixed: return add_bytes(plan, cursor_.take(plan.type->size));
            case Form::enumeration: return out_->string(plan.type->members[plan.type->choose(cursor_)].name);
            case Form::choice: return read(plan.members[plan.type->choose(cursor_)]);
            default: return read_nested(plan);
        }
    }

private:
    void read_nested(const AvroPlan& plan) {
        const std::size_t opened = out_->open(plan.form == Form::array ? Json::Type::array : Json::Type::object);
        if (plan.form == Form::record) {
            for (const AvroPlan& field : plan.members) {
                out_->member(field.name);
                read(field);
            }
        } else {
            cursor_.each_item([&] {
                if (plan.form == Form::map) out_->member(cursor_.counted());
                read(plan.members.front());
            });
        }
        out_->close(opened);
    }

    void read_count(const AvroPlan& plan) {
        const std::int64_t count = cursor_.zigzag();
        if (plan.meaning == Meaning::none) return out_->integer(count);
        std::string& text = out_->scratch();
        if (plan.meaning == Meaning::date) {
            append_date(text, fmt::format_int(count).c_str());
        } else if (plan.meaning == Meaning::time) {
            append_duration(text, fmt::format_int(count).c_str(), plan.decimals);
        } else {
            append_iso_instant(text, count, plan.decimals, plan.meaning == Meaning::instant);
        }
        out_->string(text);
    }

    void add_bytes(const AvroPlan& plan, std::string_view bytes) {
        if (plan.meaning == Meaning::decimal) return out_->number(decimal_text(bytes, plan.type->scale));
        if (plan.meaning == Meaning::uuid) return out_->string(uuid_text(bytes));
        if (plan.meaning != Meaning::duration) return out_->string(to_base64(bytes));
        avro::Cursor parts(bytes);
        const auto months = parts.little_endian<std::uint32_t>();
        const auto days = parts.little_endian<std::uint32_t>();
        const auto milliseconds = parts.little_endian<std::uint32_t>();
        out_->string(fmt::format("P{}M{}DT{}.{:03}S", months, days, milliseconds / 1000, milliseconds % 1000));
    }

    avro::Cursor cursor_;
    JsonBuilder* out_;
};

Encoding encoding_for(const AvroType& given) {
    static const std::map<Meaning, const char*> spelt{{Meaning::decimal, "numeric"},
                                                      {Meaning::date, "date"},
                                                      {Meaning::time, "time"},
                                                      {Meaning::instant, "timestamptz"},
                                                      {Meaning::wall_clock, "timestamp"},
                                                      {Meaning::uuid, "uuid"},
                                                      {Meaning::duration, "interval"}};
    static const std::map<Form, std::string_view> forms{
        {Form::boolean, "boolean"}, {Form::int32, "int32"},    {Form::int64, "int64"},
        {Form::float32, "float"},   {Form::float64, "double"}, {Form::bytes, "bytes"},
        {Form::fixed, "bytes"},     {Form::string, "string"},  {Form::enumeration, "string"}};
    const AvroType& type = given.without_null();
    if (type.form == Form::array) return list_of(encoding_for(type.item()));
    if (const auto found = spelt.find(meaning_of(type)); found != spelt.end()) return {.sql_type = found->second};
    std::string_view form = note_of(type, "connect.type");
    if (form.empty() && forms.contains(type.form)) form = forms.at(type.form);
    const std::string_view name = note_of(type, "connect.name");
    return encoding_of({form, name.empty() ? type.record_name : name, note_of(type, "scale"), note_of(type, "length")});
}

Encodings encodings_for(const AvroType& given) {
    const AvroType& record = given.without_null();
    Encodings encodings{.name = record.record_name};
    if (record.form != Form::record) return encodings;
    for (const auto& [name, type, usual] : record.members) {
        if (is_image(name) && !encodings.image && type->without_null().form == Form::record)
            encodings.image = std::make_shared<const Encodings>(encodings_for(*type));
        Encoding& encoding = encodings.fields[name] = encoding_for(*type);
        if (!usual) continue;
        try {
            const AvroPlan plan = plan_for(*type);
            JsonBuilder builder;
            builder.start();
            AvroDatum(*usual, builder).read(plan);
            encoding.default_json = (*builder.finish().begin()).raw;
        } catch (const BadValue&) {  // NOLINT(bugprone-empty-catch): it is no value, as "" for a decimal
        }
    }
    return encodings;
}

class AvroSchema final : public WriterSchema {
public:
    explicit AvroSchema(const SchemaTexts& texts)
        : type_(avro::parse_avro_schema(texts.text, {texts.references, most_avro_digits})),
          plan_(plan_for(*type_)),
          encodings_(encodings_for(*type_)) {}

    Decoded read(std::string_view body, JsonBuilder& builder, JsonParser& /*parser*/) const override {
        try {
            builder.start();
            AvroDatum datum(body, builder);
            datum.read(plan_);
            if (!datum.at_end()) throw avro::Damaged("bytes are left over");
            return {&builder.finish(), &encodings_};
        } catch (const avro::Damaged& damaged) {
            throw BadMessage(error_class::schema, fmt::format("it does not fit its Avro schema: {}", damaged.what()));
        } catch (const BadValue& bad) {
            throw BadMessage(error_class::insertion, bad.what());
        }
    }

private:
    AvroType::Pointer type_;
    AvroPlan plan_;
    Encodings encodings_;
};

}  // namespace

std::unique_ptr<WriterSchema> avro_schema(const SchemaTexts& texts) {
    return std::make_unique<AvroSchema>(texts);
}

}  // namespace headrace::kafka
