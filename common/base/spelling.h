#pragma once

#include <absl/strings/string_view.h>

#include <string>
#include <vector>

namespace wheelfarm {

// The choice that `typed` is a slip or a short form of; empty if none is close.
std::string NearestSpelling(absl::string_view typed, const std::vector<std::string>& choices);

}  // namespace wheelfarm
