#include "kafka/registry/protobuf_files.hpp"

#include <fmt/format.h>
#include <google/protobuf/any.pb.h>
#include <google/protobuf/compiler/parser.h>
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/duration.pb.h>
#include <google/protobuf/empty.pb.h>
#include <google/protobuf/field_mask.pb.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/timestamp.pb.h>
#include <google/protobuf/wrappers.pb.h>

#include <algorithm>
#include <set>

#include "headrace/kafka/fault.hpp"
#include "headrace/value.hpp"
#include "kafka/values/scalars.hpp"

namespace headrace::kafka {
namespace {

namespace pb = google::protobuf;

/// A registry takes these for known, and lists no reference to them. Only the fields' numbers and types matter.
const std::map<std::string, std::string>& implied_files() {
    static const std::map<std::string, std::string> files{
        {"confluent/meta.proto", R"(syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
            message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
            extend google.protobuf.FieldOptions { Meta field_meta = 1088; })"},
        {"confluent/type/decimal.proto", R"(syntax = "proto3"; package confluent.type;
            message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; })"},
        {"google/type/date.proto", R"(syntax = "proto3"; package google.type;
            message Date { int32 year = 1; int32 month = 2; int32 day = 3; })"},
        {"google/type/timeofday.proto", R"(syntax = "proto3"; package google.type;
            message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; })"},
        {"google/type/money.proto", R"(syntax = "proto3"; package google.type;
            message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; })"},
        {"google/type/latlng.proto", R"(syntax = "proto3"; package google.type;
            message LatLng { double latitude = 1; double longitude = 2; })"}};
    return files;
}

const pb::FileDescriptor* well_known_file(const std::string& name) {
    for (const pb::Descriptor* type :
         {pb::Any::descriptor(), pb::FileDescriptorProto::descriptor(), pb::Duration::descriptor(),
          pb::Empty::descriptor(), pb::FieldMask::descriptor(), pb::Struct::descriptor(), pb::Timestamp::descriptor(),
          pb::Int32Value::descriptor()}) {
        if (type->file()->name() == name) return type->file();
    }
    return nullptr;
}

/// Keeps the first complaint. The library would otherwise print them.
class Complaints final : public pb::io::ErrorCollector, public pb::DescriptorPool::ErrorCollector {
public:
    void RecordError(int line, pb::io::ColumnNumber /*column*/, absl::string_view message) override {
        if (first.empty()) first = fmt::format("line {}: {}", line + 1, std::string(message));
    }
    void RecordError(absl::string_view /*file*/, absl::string_view element, const pb::Message* /*descriptor*/,
                     ErrorLocation /*location*/, absl::string_view message) override {
        if (first.empty()) first = fmt::format("{}: {}", std::string(element), std::string(message));
    }

    std::string first;
};

/// Some clients register a file's descriptor in base64, and not every registry turns that into text.
pb::FileDescriptorProto parsed_file(const std::string& text) {
    pb::FileDescriptorProto file;
    if (text.find_first_of(" ;{\n") == std::string::npos) {
        try {
            if (file.ParseFromString(from_base64(text))) return file;
        } catch (const BadValue&) {  // NOLINT(bugprone-empty-catch): the next line says so
        }
        throw BadMessage(error_class::schema, "it is no Protobuf file");
    }
    Complaints complaints;
    pb::io::ArrayInputStream bytes(text.data(), static_cast<int>(text.size()));
    pb::io::Tokenizer tokens(&bytes, &complaints);
    pb::compiler::Parser parser;
    parser.RecordErrorsTo(&complaints);
    if (!parser.Parse(&tokens, &file)) throw BadMessage(error_class::schema, complaints.first);
    return file;
}

class FileBuilder {
public:
    FileBuilder(const SchemaTexts& texts, pb::DescriptorPool& pool) : texts_(&texts), pool_(&pool) {}

    const pb::FileDescriptor& build(pb::FileDescriptorProto file, const std::string& name) {
        file.set_name(name);
        for (const std::string& imported : file.dependency()) import(imported);
        Complaints complaints;
        const pb::FileDescriptor* built = pool_->BuildFileCollectingErrors(file, &complaints);
        if (built == nullptr) throw BadMessage(error_class::schema, complaints.first);
        return *built;
    }

private:
    /// A file that nobody has may still hold only options, which are of no concern here.
    void import(const std::string& name) {
        if (!begun_.insert(name).second) return;
        const auto reference = std::ranges::find(texts_->reference_names, name);
        if (const pb::FileDescriptor* known = well_known_file(name)) {
            pb::FileDescriptorProto file;
            known->CopyTo(&file);
            build(std::move(file), name);
        } else if (reference != texts_->reference_names.end()) {
            build(parsed_file(texts_->references[std::size_t(reference - texts_->reference_names.begin())]), name);
        } else if (const auto implied = implied_files().find(name); implied != implied_files().end()) {
            build(parsed_file(implied->second), name);
        }
    }

    const SchemaTexts* texts_;
    pb::DescriptorPool* pool_;
    std::set<std::string> begun_;
};

constexpr int field_meta_number = 1088;
constexpr int params_number = 2;

/// The values of the fields with that number, in a message whose type this program does not have.
std::vector<std::string> strings_in(const std::string& message, int number) {
    pb::UnknownFieldSet fields;
    std::vector<std::string> found;
    if (!fields.ParseFromString(message)) return found;
    for (int i = 0; i < fields.field_count(); ++i) {
        const pb::UnknownField& field = fields.field(i);
        if (field.number() == number && field.type() == pb::UnknownField::TYPE_LENGTH_DELIMITED)
            found.emplace_back(field.length_delimited());
    }
    return found;
}

}  // namespace

const pb::FileDescriptor& build_protobuf_file(const SchemaTexts& texts, pb::DescriptorPool& pool) {
    pool.AllowUnknownDependencies();
    return FileBuilder(texts, pool).build(parsed_file(texts.text), "writer's schema");
}

std::string connect_parameter(const pb::FieldDescriptor& field, std::string_view name) {
    for (const std::string& meta : strings_in(field.options().SerializeAsString(), field_meta_number)) {
        for (const std::string& entry : strings_in(meta, params_number)) {
            const std::vector<std::string> keys = strings_in(entry, 1);
            const std::vector<std::string> values = strings_in(entry, 2);
            if (keys.size() == 1 && keys[0] == name && values.size() == 1) return values[0];
        }
    }
    return {};
}

}  // namespace headrace::kafka
