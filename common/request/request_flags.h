// A request as the command's flags, which have its fields' names.
#pragma once

#include <absl/strings/string_view.h>

#include <string>

#include "wheelfarm/v1/request.pb.h"

namespace wheelfarm {

// For a shell. Patches, trees and machines appear under the names that they were given.
std::string RequestFlags(const v1::Request& request);

// Sets the field for a flag such as "bazel-flag", or adds to it. False if that is no field of text.
bool SetTextField(absl::string_view flag, const std::string& value, v1::Request& request);

}  // namespace wheelfarm
