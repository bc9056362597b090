// Converts between a request and the command's flags, which have the same names as the request's fields.
#pragma once

#include <absl/strings/string_view.h>

#include <string>

#include "wheelfarm/v1/request.pb.h"

namespace wheelfarm {

// Returns the flags, quoted for a shell. Patches, trees and machines appear under the names that the user gave them.
std::string RequestFlags(const v1::Request& request);

// Sets, or appends to, the field for a flag such as "bazel-flag". Returns false if there is no such string field.
bool SetTextField(absl::string_view flag, const std::string& value, v1::Request& request);

}  // namespace wheelfarm
