#include "common/spec/version.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <charconv>
#include <vector>

namespace wheelfarm {
namespace {

std::vector<absl::string_view> Parts(absl::string_view version) { return absl::StrSplit(version, '.'); }

// Ignores a suffix such as "rc1".
int LeadingNumber(absl::string_view part) {
  int number = 0;
  std::from_chars(part.data(), part.data() + part.size(), number);
  return number;
}

}  // namespace

int CompareVersions(absl::string_view left, absl::string_view right) {
  const auto left_parts = Parts(left);
  const auto right_parts = Parts(right);
  for (std::size_t i = 0; i < std::min(left_parts.size(), right_parts.size()); ++i) {
    const int a = LeadingNumber(left_parts[i]);
    const int b = LeadingNumber(right_parts[i]);
    if (a != b) return a < b ? -1 : 1;
  }
  return 0;
}

bool VersionMatches(absl::string_view version, absl::string_view prefix) {
  return !version.empty() &&
         (prefix.empty() || version == prefix || absl::StartsWith(version, absl::StrCat(prefix, ".")));
}

std::string VersionPrefix(absl::string_view version, int parts) {
  auto all = Parts(version);
  all.resize(std::min<std::size_t>(all.size(), parts));
  return absl::StrJoin(all, ".");
}

}  // namespace wheelfarm
