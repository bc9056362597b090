#include "common/catalog/version.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <algorithm>
#include <vector>

namespace wheelfarm {
namespace {

constexpr int kMaxPart = 100'000'000;

// Removes the first part from `version` and returns it. A suffix such as "rc1" is ignored.
int ConsumePart(absl::string_view& version) {
  int number = 0;
  const char* next = version.begin();
  for (; next != version.end() && *next >= '0' && *next <= '9' && number < kMaxPart; ++next)
    number = number * 10 + (*next - '0');
  while (next != version.end() && *next++ != '.') {
  }
  version = absl::string_view(next, version.end() - next);
  return number;
}

}  // namespace

int CompareVersions(absl::string_view left, absl::string_view right) {
  while (!left.empty() && !right.empty()) {
    const int a = ConsumePart(left);
    const int b = ConsumePart(right);
    if (a != b) return a < b ? -1 : 1;
  }
  return 0;
}

bool VersionMatches(absl::string_view version, absl::string_view prefix) {
  return !version.empty() &&
         (prefix.empty() || version == prefix || absl::StartsWith(version, absl::StrCat(prefix, ".")));
}

std::string NewerVersion(const std::string& left, const std::string& right) {
  const int order = left.empty() || right.empty() ? 0 : CompareVersions(left, right);
  return order > 0 || (order == 0 && left.size() >= right.size()) ? left : right;
}

std::string VersionPrefix(absl::string_view version, int parts) {
  std::vector<absl::string_view> all = absl::StrSplit(version, '.');
  all.resize(std::min<std::size_t>(all.size(), parts));
  return absl::StrJoin(all, ".");
}

void SortVersions(std::vector<std::string>& versions) {
  absl::c_stable_sort(versions, [](const auto& a, const auto& b) { return CompareVersions(a, b) < 0; });
  versions.erase(std::unique(versions.begin(), versions.end()), versions.end());
}

std::vector<std::string> NearestFirst(std::vector<std::string> ascending, absl::string_view wanted) {
  const auto newer =
      absl::c_find_if(ascending, [&](const std::string& version) { return VersionAtLeast(version, wanted); });
  std::reverse(ascending.begin(), newer);
  std::rotate(ascending.begin(), newer, ascending.end());
  return ascending;
}

std::optional<VersionRange> VersionRange::Parse(absl::string_view text) {
  static const RE2 kBound(R"(\s*(<=|>=|<|>|==|)\s*(\d{1,5}(?:\.\d{1,5}){0,3})\s*)");
  VersionRange range;
  for (const absl::string_view part : absl::StrSplit(text, ',', absl::SkipEmpty())) {
    std::string sign;
    std::string version;
    if (!RE2::FullMatch(std::string(part), kBound, &sign, &version)) return std::nullopt;
    range.bounds_.push_back({.version = version,
                             .below = absl::StartsWith(sign, "<"),
                             .equal = sign != "<" && sign != ">",
                             .above = absl::StartsWith(sign, ">")});
  }
  return range;
}

bool VersionRange::Contains(absl::string_view version) const {
  return !version.empty() && absl::c_all_of(bounds_, [&](const Bound& bound) {
    const int order = CompareVersions(version, bound.version);
    if (order != 0) return order < 0 ? bound.below : bound.above;
    return bound.equal && absl::c_count(version, '.') >= absl::c_count(bound.version, '.');
  });
}

}  // namespace wheelfarm
