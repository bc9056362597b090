#pragma once

#include <absl/strings/string_view.h>

#include <string>
#include <vector>

namespace wheelfarm {

// Returns the choice that `input` is a typo or an abbreviation of, or an empty string if no choice is close.
std::string NearestSpelling(absl::string_view typed, const std::vector<std::string>& choices);

}  // namespace wheelfarm
