// Prints protobuf messages as JSON.
#pragma once

#include <google/protobuf/message.h>

#include <string>

namespace wheelfarm {

// Prints a message as JSON with the proto's field names, including unset fields. The result is one line unless
// `indented`.
std::string Json(const google::protobuf::Message& message, bool indented = true);

// Prints a message in a format that a standard defines: it uses the fields' JSON names, and omits unset fields.
std::string StandardJson(const google::protobuf::Message& message);

}  // namespace wheelfarm
