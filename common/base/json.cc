#include "common/base/json.h"

#include <google/protobuf/util/json_util.h>

namespace wheelfarm {

std::string Json(const google::protobuf::Message& message, bool indented) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = indented;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string json;
  google::protobuf::util::MessageToJsonString(message, &json, options);  // Only a field of type Any can make it fail.
  return indented ? json : json + "\n";
}

}  // namespace wheelfarm
