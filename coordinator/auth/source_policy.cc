#include "coordinator/auth/source_policy.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/spec/identity.h"
#include "common/spec/requirement.h"

namespace wheelfarm {
namespace {

bool Covers(absl::string_view listed, absl::string_view url) {
  // A server would take these to lead out of the listed path.
  static const RE2 kEscape(R"((?i)\.\.|%2e|%2f|%5c|\\)");
  if (listed == "*") return true;
  for (const char* end : {"*", "/", ".git"}) absl::ConsumeSuffix(&listed, end);
  if (!absl::StartsWithIgnoreCase(url, listed)) return false;
  const absl::string_view rest = url.substr(listed.size());
  return rest.empty() || rest == ".git" || (rest.front() == '/' && !RE2::PartialMatch(std::string(rest), kEscape));
}

// Returns the URLs that the user chose, as opposed to the catalog.
std::vector<std::string> UrlsIn(const v1::Spec& spec) {
  static const RE2 kFile(R"((https?://[^#]+))");
  std::vector<std::string> urls;
  if (spec.source().has_git() && spec.source().git().tag().empty()) urls.push_back(spec.source().git().url());
  for (const std::string& requirement : spec.pip()) {
    if (const std::optional<GitRequirement> git = GitRequirement::Parse(requirement)) {
      urls.push_back(git->url);
    } else if (std::string url; RE2::PartialMatch(requirement, kFile, &url)) {
      urls.push_back(url);
    }
  }
  return urls;
}

}  // namespace

absl::Status SourcePolicy::CheckMayBuild(const Caller& caller, const v1::Spec& spec) const {
  if (caller.is_administrator()) return absl::OkStatus();
  if (HasUploadedCode(spec) || !spec.bazel_flags().empty() || !spec.pip().empty()) {
    RETURN_IF_ERROR(CheckMaySendCode(caller));
  }
  for (const std::string& url : UrlsIn(spec)) {
    if (absl::c_any_of(sources, [&](const std::string& listed) { return Covers(listed, url); })) continue;
    return absl::PermissionDeniedError(
        absl::StrCat("this farm builds the catalog's releases, and from ", PrintableLine(url, 300),
                     " only once an administrator adds that to `sources` in the coordinator's config"));
  }
  return absl::OkStatus();
}

absl::Status SourcePolicy::CheckMaySendCode(const Caller& caller) const {
  if (caller.is_administrator() || absl::c_linear_search(patchers, "*") || absl::c_linear_search(patchers, caller.name))
    return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat(
      caller.name,
      " may not send patches, trees, wheels, Bazel flags or pip requirements; an administrator can add that "
      "name to `patchers` in the coordinator's config"));
}

}  // namespace wheelfarm
