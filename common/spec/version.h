// Dotted versions. They are text, never numbers: 2.10 is not 2.1.
#pragma once

#include <absl/strings/string_view.h>

#include <string>

namespace wheelfarm {

// Negative, zero or positive. Only the parts that both have are compared, so "4" equals "4.2.3".
int CompareVersions(absl::string_view left, absl::string_view right);

inline bool VersionAtLeast(absl::string_view version, absl::string_view least) {
  return CompareVersions(version, least) >= 0;
}

// Whether `version` is `prefix` or goes on from it with more parts. An empty version matches nothing.
bool VersionMatches(absl::string_view version, absl::string_view prefix);

// The first `parts` parts: ("2.8.1", 2) gives "2.8".
std::string VersionPrefix(absl::string_view version, int parts);

}  // namespace wheelfarm
