#include "common/spec/requirement.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include "common/wheel/wheel_file.h"

namespace wheelfarm {

std::optional<std::string> CanonicalRequirement(absl::string_view text) {
  static const RE2 kUrl(R"((?:([A-Za-z0-9][\w.-]*)\s*@\s*)?((?:git\+)?https?://[\w.:-]+/[!-~]*))");
  static const RE2 kNamed(
      R"(([A-Za-z0-9][\w.-]*)\s*(\[[\w,. -]*\])?\s*((?:(?:[=!~<>]=|[<>]|===)\s*[\w.*+!-]+\s*,?\s*)*)(?:;\s*([ -~]+))?)");
  static const RE2 kFile(R"((?i)\.(whl|zip|gz|txt)$)");
  const std::string line(absl::StripAsciiWhitespace(text));
  std::string name;
  if (std::string url; RE2::FullMatch(line, kUrl, &name, &url)) {
    return name.empty() ? url : absl::StrCat(NormalPackageName(name), " @ ", url);
  }
  std::string extras;
  std::string limits;
  std::string marker;
  if (!RE2::FullMatch(line, kNamed, &name, &extras, &limits, &marker) || RE2::PartialMatch(name, kFile))
    return std::nullopt;
  std::vector<std::string> sorted =
      absl::StrSplit(absl::StrReplaceAll(limits, {{" ", ""}, {"\t", ""}}), ',', absl::SkipEmpty());
  absl::c_sort(sorted, std::greater<>());
  return absl::StrCat(NormalPackageName(name), absl::StrReplaceAll(extras, {{" ", ""}}), absl::StrJoin(sorted, ","),
                      marker.empty() ? "" : "; ", marker);
}

std::string RequirementName(const std::string& requirement) {
  static const RE2 kName(R"(^([\w.-]+)(?:$|[ \[<>=!~;])|[#&]egg=([\w.-]+))");
  std::string name;
  std::string egg;
  RE2::PartialMatch(requirement, kName, &name, &egg);
  return NormalPackageName(name + egg);
}

std::optional<GitRequirement> GitRequirement::Parse(const std::string& requirement) {
  static const RE2 kGit(R"(((?:\S+ @ )?git\+)(https?://[^@#]+)(?:@([^#]+))?(#.*)?)");
  GitRequirement parts;
  if (!RE2::FullMatch(requirement, kGit, &parts.before, &parts.url, &parts.ref, &parts.after)) return std::nullopt;
  return parts;
}

std::string GitRequirement::ToString() const { return absl::StrCat(before, url, ref.empty() ? "" : "@", ref, after); }

}  // namespace wheelfarm
