#pragma once

#include <google/protobuf/descriptor.h>

#include <string>
#include <string_view>

#include "kafka/registry/writer_schema.hpp"

namespace headrace::kafka {

/// Builds a .proto file and what it imports in the pool. Throws BadMessage.
[[nodiscard]] const google::protobuf::FileDescriptor& build_protobuf_file(const SchemaTexts& texts,
                                                                          google::protobuf::DescriptorPool& pool);

/// One of the parameters that Confluent's converter gives a field in its option confluent.field_meta, or nothing.
[[nodiscard]] std::string connect_parameter(const google::protobuf::FieldDescriptor& field, std::string_view name);

}  // namespace headrace::kafka
