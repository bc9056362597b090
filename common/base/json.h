#pragma once

#include <google/protobuf/message.h>

#include <string>

namespace wheelfarm {

// With the protos' field names and every field. One line unless `indented`.
std::string Json(const google::protobuf::Message& message, bool indented = true);

// For formats that others define: with the fields' JSON names, and without those that are unset.
std::string StandardJson(const google::protobuf::Message& message);

}  // namespace wheelfarm
