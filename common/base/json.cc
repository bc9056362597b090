#include "common/base/json.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/type_resolver_util.h>

#include <memory>

namespace wheelfarm {

namespace pb = google::protobuf;

namespace {

std::string Print(const pb::Message& message, const pb::util::JsonPrintOptions& options) {
  // Otherwise a map's keys would come in another order at each run.
  std::string bytes;
  {
    pb::io::StringOutputStream stream(&bytes);
    pb::io::CodedOutputStream coded(&stream);
    coded.SetSerializationDeterministic(true);
    message.SerializeToCodedStream(&coded);
  }
  static const std::unique_ptr<pb::util::TypeResolver> kTypes(
      pb::util::NewTypeResolverForDescriptorPool("type.googleapis.com", pb::DescriptorPool::generated_pool()));
  std::string json;
  // Only a field of type Any can make it fail.
  pb::util::BinaryToJsonString(kTypes.get(), "type.googleapis.com/" + message.GetTypeName(), bytes, &json, options);
  return options.add_whitespace ? json : json + "\n";
}

}  // namespace

std::string Json(const google::protobuf::Message& message, bool indented) {
  pb::util::JsonPrintOptions options;
  options.add_whitespace = indented;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  return Print(message, options);
}

std::string StandardJson(const google::protobuf::Message& message) {
  pb::util::JsonPrintOptions options;
  options.add_whitespace = true;
  return Print(message, options);
}

}  // namespace wheelfarm
