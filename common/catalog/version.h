// Compares dotted versions. They are always text, never numbers, because 2.10 is not 2.1.
#pragma once

#include <absl/strings/string_view.h>

#include <optional>
#include <string>
#include <vector>

namespace wheelfarm {

// Returns a negative number, zero or a positive number. Only the parts that both versions have are compared, so "4"
// equals "4.2.3".
int CompareVersions(absl::string_view left, absl::string_view right);

inline bool VersionAtLeast(absl::string_view version, absl::string_view minimum) {
  return CompareVersions(version, minimum) >= 0;
}

// Returns whether `version` equals `prefix` or extends it with more parts. An empty version matches nothing.
bool VersionMatches(absl::string_view version, absl::string_view prefix);

// Returns the newer of two complete versions, so "2.3.4" is newer than "2.3". An empty version is the oldest.
std::string NewerVersion(const std::string& left, const std::string& right);

// Returns the first `parts` parts of a version: ("2.8.1", 2) gives "2.8".
std::string VersionPrefix(absl::string_view version, int parts);

// Sorts the versions in ascending order, and removes duplicates.
void SortVersions(std::vector<std::string>& versions);

// Reorders versions so that `wanted` and the newer ones come first, followed by the older ones from newest to oldest.
std::vector<std::string> NearestFirst(std::vector<std::string> ascending, absl::string_view wanted);

// A range such as ">=1.13,<2.4", or "2.8" for that series. A bound compares only the parts that it names, so "<=2.3"
// contains 2.3.4.
class VersionRange {
 public:
  // Returns nothing for malformed text. Empty text gives a range with no bounds.
  static std::optional<VersionRange> Parse(absl::string_view text);

  bool has_bounds() const { return !bounds_.empty(); }

  // Returns whether everything that `version` may stand for is inside: "8" is in ">=8", but not in ">=8.8" or "<8.8".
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
