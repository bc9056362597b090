// Dotted versions. They are text, never numbers: 2.10 is not 2.1.
#pragma once

#include <absl/strings/string_view.h>

#include <optional>
#include <string>
#include <vector>

namespace wheelfarm {

// Negative, zero or positive. Only the parts that both have are compared, so "4" equals "4.2.3".
int CompareVersions(absl::string_view left, absl::string_view right);

inline bool VersionAtLeast(absl::string_view version, absl::string_view minimum) {
  return CompareVersions(version, minimum) >= 0;
}

// Whether `version` is `prefix` or goes on from it with more parts. An empty version matches nothing.
bool VersionMatches(absl::string_view version, absl::string_view prefix);

// Of two whole versions, so "2.3.4" is newer than "2.3". An empty one is the oldest.
std::string NewerVersion(const std::string& left, const std::string& right);

// The first `parts` parts: ("2.8.1", 2) gives "2.8".
std::string VersionPrefix(absl::string_view version, int parts);

// Ascending, each once.
void SortVersions(std::vector<std::string>& versions);

// `wanted` and those after it, and then the earlier ones backwards.
std::vector<std::string> NearestFirst(std::vector<std::string> ascending, absl::string_view wanted);

// Such as ">=1.13,<2.4", or "2.8" for that series. A bound has only the parts that it names: "<=2.3" holds 2.3.4.
class VersionRange {
 public:
  // Empty text is no limit.
  static std::optional<VersionRange> Parse(absl::string_view text);

  bool limits() const { return !bounds_.empty(); }

  // Whether all that `version` may stand for is inside: "8" is in ">=8", but in neither ">=8.8" nor "<8.8".
  bool Contains(absl::string_view version) const;

 private:
  struct Bound {
    std::string version;
    bool below;
    bool equal;
    bool above;
  };
  std::vector<Bound> bounds_;
};

}  // namespace wheelfarm
